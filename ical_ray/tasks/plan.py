"""Everything about a job that can be read and checked before Ray starts."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from ical_ray.config.defaults import data_section, resolve, scaling_section
from ical_ray.config.job import Job
from ical_ray.config.keys import Keys, keys_of, without_none
from ical_ray.data.corpus import Corpus
from ical_ray.data.sources import read_corpus
from ical_ray.data.splits import Split, split_rows, warn_of_shared_rows
from ical_ray.data.vectors import Vectors, load_vectors
from ical_ray.factories import fingerprint_of, use_own_files
from ical_ray.losses.base import Loss
from ical_ray.losses.table import loss_of
from ical_ray.tasks.checks import checked_job, idle_keys
from ical_ray.tasks.draft import Draft, Drafter
from ical_ray.tasks.steps import prepared_bytes


@dataclass(frozen=True)
class Plan:
    job: Job
    corpus: Corpus
    split: Split
    vectors: Vectors | None
    draft: Draft

    @property
    def loss(self) -> type[Loss]:
        return loss_of(self.job.loss.name, self.corpus.multi_label)

    @property
    def streams(self) -> bool:
        """Whether the workers read the prepared rows from files."""
        return prepared_bytes(self.draft, self.corpus) > self.job.scaling.most_bytes

    @cached_property
    def idle_keys(self) -> set[str]:
        return idle_keys(self.job, self.loss)

    @cached_property
    def essence(self) -> Keys:
        """Equal for plans that train alike: `ical` with λ = 0 is `softmax`."""
        keys = keys_of(self.job) | {"loss.name": self.loss}
        return {key: value for key, value in keys.items() if key not in self.idle_keys}

    def with_keys(self, section: str, **values: Any) -> "Plan":
        """For keys on which nothing else in the plan depends."""
        changed = getattr(self.job, section).model_copy(update=values)
        return replace(self, job=self.job.model_copy(update={section: changed}))

    def has_rows_of(self, other: "Plan", split: str) -> bool:
        """Whether the `val` or `test` rows of both have the same inputs and labels."""
        ours, theirs = getattr(self.split, split), getattr(other.split, split)
        return (
            self.corpus.classes == other.corpus.classes
            and np.array_equal(self.corpus.hashes[ours], other.corpus.hashes[theirs])
            and np.array_equal(self.corpus.labels[ours], other.corpus.labels[theirs])
        )

    def describe_data(self) -> dict[str, Any]:
        return {
            "fingerprint": self.corpus.fingerprint,
            "vectors_fingerprint": self.vectors.fingerprint if self.vectors else None,
            "weights_fingerprint": self.draft.weights_fingerprint,
            "proposals_fingerprint": self.draft.proposals_fingerprint,
            "code_fingerprint": fingerprint_of(self.draft.code),
            "rows": {name: len(rows) for name, rows in vars(self.split).items()},
        }


class Planner:
    """Plans many jobs, and reads each corpus, vectors file and network once."""

    def __init__(self) -> None:
        use_own_files()
        self.corpora: dict[str, tuple[Corpus, Split]] = {}
        self.vectors = cache(load_vectors)
        self.drafter = Drafter()

    def rows(self, keys: Keys) -> tuple[Corpus, Split]:
        data = data_section(keys)
        if (source := data.model_dump_json(exclude={"max_tokens"})) not in self.corpora:
            corpus = read_corpus(data, scaling=scaling_section(keys))
            self.corpora[source] = corpus, split_rows(corpus)
            warn_of_shared_rows(*self.corpora[source])
        return self.corpora[source]

    def plan(self, keys: Keys) -> Plan:
        corpus, split = self.rows(keys)
        kind = corpus.modality, corpus.multi_label
        job = checked_job(resolve({**corpus.inferred_keys, **without_none(keys)}, *kind), *kind)
        vectors = self.vectors(job.model.vectors) if job.model.vectors else None
        return Plan(job, corpus, split, vectors, self.drafter.draft(job, corpus, vectors))


def make_plan(keys: Keys) -> Plan:
    return Planner().plan(keys)
