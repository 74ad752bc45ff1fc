"""Everything about a job that can be read and checked before Ray starts."""

from dataclasses import dataclass
from typing import Any

from ical_ray.config.defaults import data_section, resolve
from ical_ray.config.job import Job
from ical_ray.config.keys import Keys, without_none
from ical_ray.data.corpus import Corpus
from ical_ray.data.sources import read_corpus
from ical_ray.data.splits import Split, split_rows
from ical_ray.data.vectors import Vectors, load_vectors
from ical_ray.tasks.checks import checked_job
from ical_ray.tasks.draft import Draft, draft_model


@dataclass(frozen=True)
class Plan:
    job: Job
    corpus: Corpus
    split: Split
    vectors: Vectors | None
    draft: Draft

    def describe_data(self) -> dict[str, Any]:
        return {
            "fingerprint": self.corpus.fingerprint,
            "vectors_fingerprint": self.vectors.fingerprint if self.vectors else None,
            "weights_fingerprint": self.draft.weights_fingerprint,
            "rows": {name: len(rows) for name, rows in vars(self.split).items()},
        }


def make_plan(keys: Keys) -> Plan:
    corpus = read_corpus(data_section(keys))
    split = split_rows(corpus)
    job = checked_job(resolve({**corpus.inferred_keys, **without_none(keys)}, corpus.modality), corpus.modality)
    vectors = load_vectors(job.model.vectors) if job.model.vectors else None
    return Plan(job, corpus, split, vectors, draft_model(job, corpus, vectors))
