"""Everything about a job that can be read and checked before Ray starts."""

from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from ical_ray.config.defaults import data_section, resolve, scaling_section
from ical_ray.config.job import Job
from ical_ray.config.keys import Keys, keys_of, without_none
from ical_ray.data import faults, survey
from ical_ray.data.dataset import Dataset
from ical_ray.data.sources import read_dataset
from ical_ray.data.splits import Split, split_rows
from ical_ray.data.text.truncation import TokenLimit
from ical_ray.data.text.vectors import Vectors, load_vectors
from ical_ray.data.warning_log import readers_warnings
from ical_ray.factories import fingerprint_of, use_own_files
from ical_ray.losses.base import Loss
from ical_ray.losses.registry import loss_of
from ical_ray.pipelines.checks import checked_job, idle_keys
from ical_ray.pipelines.draft import Draft, Drafter
from ical_ray.pipelines.steps import prepared_bytes


@dataclass(frozen=True)
class DataWarnings:
    """What may mislead in a job's data."""

    of_reading: list[str]
    of_rows: list[str]  # the classes, the duplicates and the held-out rows
    of_texts: list[str] = field(default_factory=list)  # as the job's model reads them

    def as_list(self) -> list[str]:
        return [*self.of_reading, *self.of_rows, *self.of_texts]


@dataclass(frozen=True)
class ResolvedJob:
    job: Job
    dataset: Dataset
    split: Split
    vectors: Vectors | None
    draft: Draft
    warnings: DataWarnings

    @property
    def loss(self) -> type[Loss]:
        return loss_of(self.job.loss.name, self.dataset.multi_label)

    @property
    def streams(self) -> bool:
        """Whether the workers read the prepared rows from files."""
        return prepared_bytes(self.draft, self.dataset) > self.job.scaling.most_bytes

    @cached_property
    def idle_keys(self) -> set[str]:
        return idle_keys(self.job, self.loss)

    @cached_property
    def essence(self) -> Keys:
        """Equal for resolved_jobs that train alike: `ical` with λ = 0 is `softmax`."""
        keys = keys_of(self.job) | {"loss.name": self.loss}
        return {key: value for key, value in keys.items() if key not in self.idle_keys}

    def with_keys(self, section: str, **values: Any) -> "ResolvedJob":
        """For keys on which nothing else in the resolved depends."""
        changed = getattr(self.job, section).model_copy(update=values)
        return replace(self, job=self.job.model_copy(update={section: changed}))

    def has_rows_of(self, other: "ResolvedJob", split: str) -> bool:
        """Whether the `val` or `test` rows of both have the same inputs and labels."""
        ours, theirs = getattr(self.split, split), getattr(other.split, split)
        return (
            self.dataset.classes == other.dataset.classes
            and np.array_equal(self.dataset.hashes[ours], other.dataset.hashes[theirs])
            and np.array_equal(self.dataset.labels[ours], other.dataset.labels[theirs])
        )

    def describe_data(self) -> dict[str, Any]:
        """All that `Run.begin` stores of the data: its facts, its warnings, and the identities of each split's rows."""
        identities = {name: self.dataset.identities[rows] for name, rows in vars(self.split).items()}
        return self.data_facts() | {"warnings": self.warnings.as_list(), "identities": identities}

    def data_facts(self) -> dict[str, Any]:
        """The fingerprints and split sizes, by which a stored job is known to have had the same data."""
        return {
            "fingerprint": self.dataset.fingerprint,
            "vectors_fingerprint": self.vectors.fingerprint if self.vectors else None,
            "weights_fingerprint": self.draft.weights_fingerprint,
            "proposals_fingerprint": self.draft.proposals_fingerprint,
            "code_fingerprint": fingerprint_of(self.draft.code),
            "rows": {name: len(rows) for name, rows in vars(self.split).items()},
        }


class JobResolver:
    """Plans many jobs, and reads each dataset, vectors file and network once."""

    def __init__(self) -> None:
        use_own_files()
        self.datasets: dict[str, tuple[Dataset, Split, DataWarnings]] = {}
        self.text_warnings: dict[tuple[Any, ...], list[str]] = {}
        self.vectors = cache(load_vectors)
        self.drafter = Drafter()

    def rows(self, keys: Keys) -> tuple[Dataset, Split, DataWarnings]:
        data = data_section(keys)
        if (source := data.model_dump_json(exclude={"max_tokens"})) not in self.datasets:
            with readers_warnings() as of_reading:
                dataset = read_dataset(data, scaling=scaling_section(keys))
                split = split_rows(dataset, data.rules_version)
            self.datasets[source] = (
                dataset,
                split,
                DataWarnings(of_reading, faults.data_warnings(dataset, data, [split])),
            )
        return self.datasets[source]

    def resolve(self, keys: Keys) -> ResolvedJob:
        dataset, split, warnings = self.rows(keys)
        kind = dataset.modality, dataset.multi_label
        job = checked_job(resolve({**dataset.inferred_keys, **without_none(keys)}, *kind), *kind)
        vectors = self.vectors(job.model.vectors) if job.model.vectors else None
        draft = self.drafter.draft(job, dataset, vectors)
        if dataset.modality == "text":
            warnings = replace(warnings, of_texts=self._text_warnings(job, dataset, split, vectors))
        return ResolvedJob(job, dataset, split, vectors, draft, warnings)

    def _text_warnings(self, job: Job, dataset: Dataset, split: Split, vectors: Vectors | None) -> list[str]:
        """Warns of cut texts and of words without vectors. Each takes a pass over the texts, so the result is kept."""
        fetched, max_tokens = self.drafter.fetched.get(job.model.name), job.data.max_tokens
        encoder = fetched.inputs if fetched else None
        key = id(dataset), job.model.name if encoder else None, max_tokens, job.model.vectors
        if key not in self.text_warnings:
            if encoder:
                limit = TokenLimit.of_encoder(encoder.tokenizer, max_tokens, encoder.max_tokens)
            else:
                limit = TokenLimit.of_words(dataset.tokenizer, max_tokens)
            cuts = faults.cut_warnings(dataset, np.arange(len(dataset.labels)), limit)
            coverage = survey.vector_coverage(dataset, split.train, max_tokens, vectors) if vectors else None
            self.text_warnings[key] = cuts + faults.coverage_warnings(coverage)
        return self.text_warnings[key]


def resolve_job(keys: Keys) -> ResolvedJob:
    return JobResolver().resolve(keys)
