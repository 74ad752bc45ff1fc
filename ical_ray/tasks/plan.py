"""Everything about a job that can be read and checked before Ray starts."""

from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from ical_ray.config.defaults import data_section, resolve, scaling_section
from ical_ray.config.job import Job
from ical_ray.config.keys import Keys, keys_of, without_none
from ical_ray.data import faults, survey
from ical_ray.data.corpus import Corpus
from ical_ray.data.sources import read_corpus
from ical_ray.data.splits import Split, split_rows
from ical_ray.data.truncation import TokenLimit
from ical_ray.data.vectors import Vectors, load_vectors
from ical_ray.data.warning_log import readers_warnings
from ical_ray.factories import fingerprint_of, use_own_files
from ical_ray.losses.base import Loss
from ical_ray.losses.table import loss_of
from ical_ray.tasks.checks import checked_job, idle_keys
from ical_ray.tasks.draft import Draft, Drafter
from ical_ray.tasks.steps import prepared_bytes


@dataclass(frozen=True)
class DataWarnings:
    """What may mislead in a job's data."""

    of_reading: list[str]
    of_rows: list[str]  # the classes, the duplicates and the held-out rows
    of_texts: list[str] = field(default_factory=list)  # as the job's model reads them

    def as_list(self) -> list[str]:
        return [*self.of_reading, *self.of_rows, *self.of_texts]


@dataclass(frozen=True)
class Plan:
    job: Job
    corpus: Corpus
    split: Split
    vectors: Vectors | None
    draft: Draft
    warnings: DataWarnings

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
        """All that `Run.begin` stores of the data: its facts, its warnings, and the identities of each split's rows."""
        identities = {name: self.corpus.identities[rows] for name, rows in vars(self.split).items()}
        return self.data_facts() | {"warnings": self.warnings.as_list(), "identities": identities}

    def data_facts(self) -> dict[str, Any]:
        """The fingerprints and split sizes, by which a stored job is known to have had the same data."""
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
        self.corpora: dict[str, tuple[Corpus, Split, DataWarnings]] = {}
        self.text_warnings: dict[tuple[Any, ...], list[str]] = {}
        self.vectors = cache(load_vectors)
        self.drafter = Drafter()

    def rows(self, keys: Keys) -> tuple[Corpus, Split, DataWarnings]:
        data = data_section(keys)
        if (source := data.model_dump_json(exclude={"max_tokens"})) not in self.corpora:
            with readers_warnings() as of_reading:
                corpus = read_corpus(data, scaling=scaling_section(keys))
                split = split_rows(corpus, data.rules_version)
            self.corpora[source] = corpus, split, DataWarnings(of_reading, faults.data_warnings(corpus, data, [split]))
        return self.corpora[source]

    def plan(self, keys: Keys) -> Plan:
        corpus, split, warnings = self.rows(keys)
        kind = corpus.modality, corpus.multi_label
        job = checked_job(resolve({**corpus.inferred_keys, **without_none(keys)}, *kind), *kind)
        vectors = self.vectors(job.model.vectors) if job.model.vectors else None
        draft = self.drafter.draft(job, corpus, vectors)
        if corpus.modality == "text":
            warnings = replace(warnings, of_texts=self._text_warnings(job, corpus, split, vectors))
        return Plan(job, corpus, split, vectors, draft, warnings)

    def _text_warnings(self, job: Job, corpus: Corpus, split: Split, vectors: Vectors | None) -> list[str]:
        """Warns of cut texts and of words without vectors. Each takes a pass over the texts, so the result is kept."""
        fetched, max_tokens = self.drafter.fetched.get(job.model.name), job.data.max_tokens
        encoder = fetched.inputs if fetched else None
        key = id(corpus), job.model.name if encoder else None, max_tokens, job.model.vectors
        if key not in self.text_warnings:
            if encoder:
                limit = TokenLimit.of_encoder(encoder.tokenizer, max_tokens, encoder.max_tokens)
            else:
                limit = TokenLimit.of_words(corpus.tokenizer, max_tokens)
            cuts = faults.cut_warnings(corpus, np.arange(len(corpus.labels)), limit)
            coverage = survey.vector_coverage(corpus, split.train, max_tokens, vectors) if vectors else None
            self.text_warnings[key] = cuts + faults.coverage_warnings(coverage)
        return self.text_warnings[key]


def make_plan(keys: Keys) -> Plan:
    return Planner().plan(keys)
