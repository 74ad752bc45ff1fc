"""Reads labelled data as a finished run would, and chooses the rows that can fairly be scored."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ical_ray.config.defaults import data_section
from ical_ray.config.job import Data
from ical_ray.config.keys import READING, Keys
from ical_ray.data import faults
from ical_ray.data.dataset import Dataset
from ical_ray.data.readers.layouts import holds_annotations
from ical_ray.data.sources import read_dataset
from ical_ray.data.warning_log import readers_warnings
from ical_ray.errors import JobError
from ical_ray.io.frames import locate_data
from ical_ray.runs.folder import Run
from ical_ray.runs.predictor import Predictor
from ical_ray.runs.seen_rows import Overlap, overlap_with
from ical_ray.tasks.registry import task_type_of

# What a label means. Unless these are given, they are the run's.
_OF_LABELS = (
    "data.class_names",
    "data.label_separator",
    "data.missing_labels",
    "data.similar_labels",
    "data.label_map",
)
_COLUMNS = ("data.label_column", "data.label_columns", "data.split_column", "data.group_column", "data.id_column")
DATA_KEYS = ("data.name", "data.path", "data.test_path", "data.rules_version", *_COLUMNS, *_OF_LABELS, *READING)
CANNOT_TELL = (
    "This run's folder has no hashes of its training rows, so it cannot tell whether any are scored here. "
    "They would flatter the score"
)
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class EvaluationData:
    dataset: Dataset
    keys: Data  # by which it was read
    source: str  # its name in messages
    warnings: list[str]  # the readers'

    def test_rows(self) -> np.ndarray:
        """Return the data's test split, or else all its rows."""
        total = len(self.dataset.labels)
        rows = self.dataset.rows_in("test")
        if not len(rows):
            return np.arange(total)
        if len(rows) < total:
            log.info(
                "%s has a test split, so only %s of its %s rows count", self.source, f"{len(rows):,}", f"{total:,}"
            )
        return rows

    def check_suits(self, predictor: Predictor) -> None:
        """Refuse data of another modality or task than the model's."""
        dataset = self.dataset
        if dataset.modality != predictor.modality:
            raise JobError(
                f"This run's model reads {predictor.modality}s, and {self.source} holds {dataset.modality}s."
            )
        task = task_type_of(dataset)
        if task.name != predictor.task.name:
            remedy = predictor.task.table_advice if dataset.inferred_keys else ""
            clash = f"This run's model gives {predictor.task.description}, and {self.source} has {task.description}."
            raise JobError(f"{clash} {remedy}".strip())


def read_given_data(keys: Keys, trained_on: Keys, predictor: Predictor, classes: Sequence[str]) -> EvaluationData:
    """Read the data that the keys name, for a run with the job `trained_on`. A cell that is one of `classes` is that.

    A folder may hold the files of the built-in set that the run was trained on.
    """
    run_data = data_section(trained_on)

    def read_built_in(data: Data, source: str) -> EvaluationData:
        with readers_warnings() as warnings:
            dataset = read_dataset(data, trained_on=run_data)
        label_map = data.label_map or run_data.label_map
        return EvaluationData(dataset, data.model_copy(update={"label_map": label_map}), source, warnings)

    if "data.name" in keys:
        return read_built_in(data_section(keys), keys.get("data.path", f"data.name={keys['data.name']}"))
    path = keys.get("data.test_path") or keys.get("data.path")
    if not path:
        raise JobError(f"{next(iter(keys))} is for other data than the run's own test rows. Set data.path too.")
    if run_data.name and len(keys) == 1 and locate_data(path).files() is not None:
        with suppress(JobError):
            return read_built_in(data_section({"data.name": run_data.name, "data.path": path}), path)
    inherited = {key: trained_on.get(key) for key in _OF_LABELS}
    if holds_annotations(locate_data(path).files() or {}):
        inherited = {"data.label_map": run_data.label_map}
    data = data_section(inherited | keys | {"data.path": path, "data.test_path": None})
    with readers_warnings() as warnings:
        dataset = read_dataset(data, predictor.modality, run_data, classes=list(classes))
    return EvaluationData(dataset, data, path, warnings)


def read_own_data(trained_on: Keys) -> EvaluationData:
    """Read the data of a run's job again, from where it lay then."""
    data = data_section(trained_on)
    try:
        with readers_warnings() as warnings:
            dataset = read_dataset(data)
    except JobError as error:
        raise JobError(f"The run's own data cannot be read again, so set data.path. {error}") from None
    return EvaluationData(dataset, data, data.path or f"data.name={data.name}", warnings)


def unchanged_dataset(run: Run) -> Dataset | None:
    """Return the data that a run was trained on, if it still lies where it did."""
    try:
        dataset = read_own_data(run.keys()).dataset
    except JobError:
        return None
    return dataset if dataset.fingerprint == run.record()["data"]["fingerprint"] else None


def unseen_rows(run: Run, data: EvaluationData) -> tuple[np.ndarray, Overlap | None, list[str]]:
    """Return the data's test rows without those that the run was trained on, how the two overlap, and warnings."""
    rows = data.test_rows()
    overlap = overlap_with(run, data.dataset, rows)
    warnings = data.warnings + overlap_warnings(overlap, data.dataset, len(rows))
    if overlap:
        rows = np.setdiff1d(rows, overlap.seen)
        if not len(rows):
            raise JobError(
                f"All {len(overlap.seen):,} rows to be scored in {data.source} are training rows of this run, so a "
                "score would mean nothing. Give rows that it has not seen, or no data for its own test rows."
            )
    return rows, overlap, warnings


def overlap_warnings(overlap: Overlap | None, dataset: Dataset, total: int) -> list[str]:
    """Return warnings about the rows that a run has met before, among `total` that were to be scored."""
    if overlap is None:
        return [CANNOT_TELL]
    warnings = []
    if len(overlap.seen):
        warnings.append(
            f"{len(overlap.seen):,} of {total:,} rows are left out, as the model was trained on them: "
            f"{faults.places(dataset, overlap.seen)}"
        )
    scored = total - len(overlap.seen)
    if len(overlap.shared):
        warnings.append(faults.shared_warning(dataset, overlap.shared, scored, "test"))
    if len(overlap.validated):
        warnings.append(
            f"{len(overlap.validated):,} of the {scored:,} scored rows are the run's validation rows. They chose its "
            f"epoch, which may flatter the score: {faults.places(dataset, overlap.validated)}"
        )
    return warnings
