"""`ical evaluate`: score a finished run on its own test rows, or on other data."""

import logging
import os
from contextlib import suppress
from dataclasses import dataclass
from typing import cast

import numpy as np

from ical_ray.config.defaults import data_section
from ical_ray.config.given import Overrides, only_keys
from ical_ray.config.keys import READING, Keys
from ical_ray.data import faults
from ical_ray.data.dataset import Dataset
from ical_ray.data.readers.classes import class_numbers
from ical_ray.data.readers.layouts import holds_annotations
from ical_ray.data.sources import read_dataset
from ical_ray.data.warning_log import announce, readers_warnings
from ical_ray.errors import JobError, suggestion
from ical_ray.io.paths import locate
from ical_ray.runs.folder import HASHES, Run
from ical_ray.runs.predictor import Predictor
from ical_ray.runs.records import EvaluateResult
from ical_ray.runs.seen_rows import Overlap, overlap_with
from ical_ray.tasks.base import Task
from ical_ray.tasks.records import Metrics
from ical_ray.tasks.registry import task_type_of

# What a label means. Unless these are given, they are the run's.
_OF_LABELS = (
    "data.class_names",
    "data.label_separator",
    "data.missing_labels",
    "data.similar_labels",
    "data.label_map",
)
_COLUMNS = ("data.label_column", "data.label_columns", "data.split_column", "data.id_column")
KEYS = ("data.name", "data.path", "data.test_path", "data.rules_version", *_COLUMNS, *_OF_LABELS, *READING)
CANNOT_TELL = (
    "This run's folder has no hashes of its training rows, so it cannot tell whether any are scored here. "
    "They would flatter the score"
)
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scored:
    logits: np.ndarray
    labels: np.ndarray
    seen_rows: int | None  # training rows that were left out, if the run can tell
    warnings: list[str]


def evaluate(run_dir: str | os.PathLike[str], overrides: Overrides, trust_code: bool = False) -> EvaluateResult:
    keys = only_keys(overrides, KEYS, "evaluate")
    run = Run.open_finished(run_dir)
    predictor = Predictor(run, trust_code)
    scored = _score_data(run, predictor, keys) if keys else _stored_scores(run)
    announce(scored.warnings)
    evaluation = predictor.task.evaluate(
        predictor.task.outcomes(scored.logits, scored.labels), np.arange(len(scored.labels)), predictor.class_vectors
    )
    result = EvaluateResult(**evaluation, seen_rows=scored.seen_rows, warnings=scored.warnings, run_dir=run.folder.uri)
    stored = run.result()
    if "cross_validation" in stored and not keys:
        # Each fold had thresholds of its own, so the model's would give other figures.
        result["metrics"] = cast(Metrics, {name: dict(stored["metrics"])[name] for name in evaluation["metrics"]})
        result["classes"] = stored["classes"]
        result["cross_validation"] = stored["cross_validation"]
    return result


def _stored_scores(run: Run) -> Scored:
    """The run keeps its test rows' scores, so they need no data, wherever the folder has been moved."""
    logits, labels = run.predictions("test")
    if not run.has(HASHES):
        return Scored(logits, labels, None, [*run.warnings(), CANNOT_TELL])
    return Scored(logits, labels, 0, run.warnings())


def _score_data(run: Run, predictor: Predictor, keys: Keys) -> Scored:
    """Run the model on the data's test split, or else on all its rows, but for those that it was trained on."""
    trained_on = run.keys()
    with readers_warnings() as warnings:
        dataset, source = _read_data(keys, trained_on, predictor)
        _check_same_task(predictor, dataset, source)
    rows = dataset.rows_in("test")
    if not len(rows):
        rows = np.arange(len(dataset.labels))
    elif len(rows) < len(dataset.labels):
        log.info(
            "%s has a test split, so only %s of its %s rows count", source, f"{len(rows):,}", f"{len(dataset.labels):,}"
        )

    overlap = overlap_with(run, dataset, rows)
    warnings += _overlap_warnings(overlap, dataset, len(rows))
    if overlap:
        rows = np.setdiff1d(rows, overlap.seen)
        if not len(rows):
            raise JobError(
                f"All {len(overlap.seen):,} rows to be scored in {source} are training rows of this run, so a score "
                "would mean nothing. Give rows that it has not seen, or no data for its own test rows."
            )
    merges = (trained_on | keys).get("data.similar_labels") == "merge"
    labels = _labels_for_model(predictor.task, dataset, rows, source, merges)
    warnings += faults.score_warnings(dataset, rows) + predictor.pipeline.evaluation_warnings(dataset, rows)
    logits = np.concatenate(list(map(predictor.logits, dataset.batches(rows))))
    return Scored(logits, labels, len(overlap.seen) if overlap else None, warnings)


def _overlap_warnings(overlap: Overlap | None, dataset: Dataset, total: int) -> list[str]:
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


def _read_data(keys: Keys, trained_on: Keys, predictor: Predictor) -> tuple[Dataset, str]:
    """Read the data, and return it with its name for messages. A cell that is one of the model's classes is that.

    A folder may hold the files of the built-in set that the run was trained on.
    """
    run_data = data_section(trained_on)
    if "data.name" in keys:
        return read_dataset(data_section(keys), trained_on=run_data), keys.get(
            "data.path", f"data.name={keys['data.name']}"
        )
    path = keys.get("data.test_path") or keys.get("data.path")
    if not path:
        raise JobError(f"{next(iter(keys))} is for other data than the run's own test rows. Set data.path too.")
    if trained_on.get("data.name") and len(keys) == 1 and locate(path).files() is not None:
        with suppress(JobError):
            return read_dataset(
                data_section({"data.name": trained_on["data.name"], "data.path": path}), trained_on=run_data
            ), path
    inherited = {key: trained_on.get(key) for key in _OF_LABELS}
    if holds_annotations(locate(path).files() or {}):
        inherited = {}
    data = data_section(inherited | keys | {"data.path": path, "data.test_path": None})
    return read_dataset(data, predictor.modality, run_data, classes=predictor.classes), path


def _check_same_task(predictor: Predictor, dataset: Dataset, source: str) -> None:
    if dataset.modality != predictor.modality:
        raise JobError(f"This run's model reads {predictor.modality}s, and {source} holds {dataset.modality}s.")
    task = task_type_of(dataset)
    if task.name != predictor.task.name:
        remedy = predictor.task.table_advice if dataset.inferred_keys else ""
        clash = f"This run's model gives {predictor.task.description}, and {source} has {task.description}."
        raise JobError(f"{clash} {remedy}".strip())


def _labels_for_model(task: Task, dataset: Dataset, rows: np.ndarray, source: str, merges: bool) -> np.ndarray:
    """Return these rows' labels, matched to the model's classes by name."""
    classes = task.config.classes
    labels = dataset.labels[rows]
    model_numbers = np.array(class_numbers(dataset.classes, classes, merges), dtype=np.int64)
    places, data_numbers = task.positives(labels)
    if not len(places):
        raise JobError(f"No row to be scored in {source} has a label. `ical predict` needs none.")
    unknown = np.flatnonzero(model_numbers[data_numbers] < 0)
    if len(unknown):
        name = dataset.classes[data_numbers[unknown[0]]]
        where = dataset.place(rows[places[unknown[0]]]) if dataset.origins else source
        raise JobError(f"{where}: the model was not trained on the label {name!r}. {suggestion(name, classes)}")
    return task.renumbered(labels, model_numbers)
