"""Everything about a job that can be read and checked before any work starts."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np

from ical_ray.config.defaults import data_section, scaling_section
from ical_ray.config.job import Job
from ical_ray.config.keys import Keys, keys_of, without_none
from ical_ray.data import faults
from ical_ray.data.cross_validation import CrossValidation, cross_validate, cross_validates
from ical_ray.data.dataset import Dataset
from ical_ray.data.sources import read_dataset
from ical_ray.data.splits import Split, check_can_be_scored, split_rows
from ical_ray.data.warning_log import readers_warnings
from ical_ray.errors import JobError
from ical_ray.factories import Code, code_of, fingerprint_of, use_own_files
from ical_ray.losses.base import Loss, Setting
from ical_ray.losses.own import OwnLoss
from ical_ray.losses.registry import loss_of
from ical_ray.pipelines.base import Pipeline
from ical_ray.pipelines.defaults import complete_job
from ical_ray.pipelines.pretrained import Downloads
from ical_ray.pipelines.registry import DataDefaults
from ical_ray.pipelines.spec import PipelineSpec
from ical_ray.pipelines.steps import Step
from ical_ray.runs.folder import DataDescription
from ical_ray.runs.records import DataFacts
from ical_ray.tasks.base import Task
from ical_ray.tasks.registry import task_of, task_type_of

# A pipeline depends on the job's other sections.
_SECTIONS_WITHOUT_EFFECT_ON_A_PIPELINE = {"name", "storage", "tracking", "loss", "train", "abstain", "scaling"}
_STORED_MODEL_KEYS = {"args", "head", "head_scale", "adapter", "standardise", "hidden", "dropout"}
_KEYS_OF_READING = {"name", "vectors", "freeze", "args", "ngrams"}  # of `model`, on which its warnings depend
_FINGERPRINTS = ("vectors_fingerprint", "weights_fingerprint", "proposals_fingerprint")


@dataclass(frozen=True)
class DataWarnings:
    """What may mislead in a job's data."""

    of_reading: list[str]
    of_rows: list[str]  # the classes, the duplicates and the held-out rows
    of_inputs: list[str] = field(default_factory=list)  # as the job's model reads them

    def as_list(self) -> list[str]:
        return [*self.of_reading, *self.of_rows, *self.of_inputs]


@dataclass(frozen=True)
class ResolvedJob:
    """A job with every default filled in, its data read and split, and its pipeline chosen."""

    job: Job
    dataset: Dataset
    split: Split
    spec: PipelineSpec
    pipeline: Pipeline[Any]
    loss: type[Loss]
    code: Code  # of a `py:` backbone and a `py:` loss
    warnings: DataWarnings
    folds: Sequence[Split] = ()  # where the run cross-validates

    @property
    def task(self) -> Task:
        return task_of(self.pipeline.config)

    @property
    def preprocessed_bytes(self) -> int:
        """The size of all that the workers read."""
        steps = self.pipeline.steps(self.job, streamed=True)
        return sum(step.rows(self.dataset) * step.row_bytes(self.dataset) for step in steps)

    @property
    def is_streamed(self) -> bool:
        """Whether the workers read the preprocessed rows from files."""
        return self.preprocessed_bytes > self.job.scaling.most_bytes

    def steps(self) -> list[Step]:
        return self.pipeline.steps(self.job, self.is_streamed)

    @cached_property
    def idle_keys(self) -> set[str]:
        """The keys that change nothing in this job."""
        idle = self.spec.idle_keys(self.job, self.loss.classes_compete)
        return idle | {"train.folds"} if self.job.train.folds > 1 and not self.folds else idle

    @cached_property
    def effective_keys(self) -> Keys:
        """The keys that matter. They are equal for jobs that train alike: `ical` with λ = 0 is `softmax`."""
        keys = keys_of(self.job) | {"loss.name": self.loss}
        return {key: value for key, value in keys.items() if key not in self.idle_keys}

    def with_keys(self, section: str, **values: Any) -> Self:
        """Return it with other values for keys on which neither the data nor the pipeline depends."""
        changed = getattr(self.job, section).model_copy(update=values)
        return replace(self, job=self.job.model_copy(update={section: changed}))

    def has_rows_of(self, other: "ResolvedJob", split: str) -> bool:
        """Whether the `val` or `test` rows of both have the same inputs and labels."""
        rows = getattr(self.split, split)
        other_rows = getattr(other.split, split)
        return (
            self.dataset.classes == other.dataset.classes
            and np.array_equal(self.dataset.hashes[rows], other.dataset.hashes[other_rows])
            and np.array_equal(self.dataset.labels[rows], other.dataset.labels[other_rows])
        )

    def data_facts(self) -> DataFacts:
        facts = {
            "fingerprint": self.dataset.fingerprint,
            **dict.fromkeys(_FINGERPRINTS),
            **self.pipeline.fingerprints(),
            "code_fingerprint": fingerprint_of(self.code),
            "rows": self.split.sizes(),
        }
        return cast(DataFacts, facts)

    def describe_data(self, vector_coverage: dict[str, float] | None) -> DataDescription:
        """Return what the run folder stores of the data. The coverage is known once it has been preprocessed."""
        facts = self.data_facts()
        facts["vector_coverage"] = vector_coverage
        identities = {name: self.dataset.identities[rows] for name, rows in vars(self.split).items()}
        if self.split.tests_by_folds:  # the kept model has no test rows of its own
            identities["test"] = identities["test"][:0]
        return DataDescription(facts, self.warnings.as_list(), identities)


class JobResolver:
    """Resolves many jobs, and reads each dataset, vectors file and network once. Jobs that agree share a pipeline.

    With `holds_test_rows_out`, a job that cross-validates has test rows all the same, as a search needs.
    """

    def __init__(self, holds_test_rows_out: bool = False) -> None:
        use_own_files()
        self._holds_test_rows_out = holds_test_rows_out
        self._data_defaults: dict[int, DataDefaults] = {}  # by the dataset's identity, as is the next
        self._cross_validations: dict[tuple[int, int], tuple[CrossValidation, list[str]]] = {}
        self._downloads = Downloads()
        self._datasets: dict[str, tuple[Dataset, Split, DataWarnings]] = {}
        self._pipelines: dict[tuple[object, ...], Pipeline[Any]] = {}
        self._input_warnings: dict[tuple[object, ...], list[str]] = {}

    def read_data(self, keys: Keys) -> tuple[Dataset, Split, DataWarnings]:
        data = data_section(keys)
        source = data.model_dump_json(exclude={"max_tokens"})
        if source not in self._datasets:
            with readers_warnings() as of_reading:
                dataset = read_dataset(data, scaling=scaling_section(keys))
                split = split_rows(dataset, data.rules_version)
            of_rows = faults.data_warnings(dataset, data, [split])
            self._datasets[source] = dataset, split, DataWarnings(of_reading, of_rows)
        return self._datasets[source]

    def resolve(self, keys: Keys) -> ResolvedJob:
        dataset, split, warnings = self.read_data(keys)
        task = task_type_of(dataset)
        job, spec = complete_job(self.with_data_defaults(keys), dataset.modality, task)
        folds: Sequence[Split] = ()
        if cross_validates(dataset, job.train.folds):
            cross_validation, of_rows = self._cross_validation(job, dataset, split)
            split = cross_validation.split
            folds = cross_validation.folds
            warnings = replace(warnings, of_rows=of_rows)
        check_can_be_scored(split, dataset)
        loss = loss_of(job.loss.name, task.name)
        pipeline = self._pipeline(job, dataset, spec, loss)
        _try_loss(job, loss, pipeline)

        # These take a pass over the inputs, so a search's trials share them.
        reading = (job.data.model_dump_json(), job.model.model_dump_json(include=_KEYS_OF_READING))
        if reading not in self._input_warnings:
            self._input_warnings[reading] = pipeline.input_warnings(job, dataset, split.train)
        warnings = replace(warnings, of_inputs=self._input_warnings[reading])
        code = pipeline.config.code | code_of(job.loss.name)
        return ResolvedJob(job, dataset, split, spec, pipeline, loss, code, warnings, folds)

    def with_data_defaults(self, keys: Keys) -> Keys:
        """Return the keys over the defaults that depend on their data."""
        dataset, _, _ = self.read_data(keys)
        if id(dataset) not in self._data_defaults:
            self._data_defaults[id(dataset)] = DataDefaults(dataset, task_type_of(dataset).name)
        return self._data_defaults[id(dataset)].under(without_none(keys))

    def _cross_validation(self, job: Job, dataset: Dataset, split: Split) -> tuple[CrossValidation, list[str]]:
        """Return the job's folds, and the warnings about its rows."""
        key = (id(dataset), job.train.folds)
        if key not in self._cross_validations:
            test = split.test if self._holds_test_rows_out else dataset.rows_in("test")
            cross_validation = cross_validate(dataset, job.train.folds, test)
            warnings = faults.data_warnings(dataset, job.data, [cross_validation.split])
            self._cross_validations[key] = cross_validation, warnings
        return self._cross_validations[key]

    def _pipeline(self, job: Job, dataset: Dataset, spec: PipelineSpec, loss: type[Loss]) -> Pipeline[Any]:
        sections = job.model_dump_json(exclude=_SECTIONS_WITHOUT_EFFECT_ON_A_PIPELINE)
        key = (sections, loss.classes_compete, job.train.metric)
        if key not in self._pipelines:
            task = task_type_of(dataset)
            fields = {
                **dict(task.initial_config(dataset, loss.classes_compete, job.data.has_first_rules)),
                **job.model.model_dump(include=_STORED_MODEL_KEYS),
                "metric": job.train.metric,
                "backbone": job.model.name,
                "code": code_of(job.model.name),
                "text_columns": job.data.text_columns,
            }
            self._pipelines[key] = spec.pipeline_type().for_job(job, dataset, fields, self._downloads)
        return self._pipelines[key]


def resolve_job(keys: Keys) -> ResolvedJob:
    return JobResolver().resolve(keys)


def _try_loss(job: Job, loss: type[Loss], pipeline: Pipeline[Any]) -> None:
    """Refuse `loss.args` that do not fit, and a user's loss that would fail in the first step."""
    setting = Setting(
        len(pipeline.config.classes), pipeline.config.hidden or pipeline.width, steps=1, margin=job.loss.margin
    )
    try:
        built = loss(setting, **job.loss.args)
    except ValueError as error:
        raise JobError(f"loss.args do not suit {job.loss.name}: {error}.") from None
    if isinstance(built, OwnLoss):
        built.try_out(pipeline.config.task == "multi-label")
