"""`ical evaluate --against`: two finished runs on the rows that neither was trained on."""

import logging
from dataclasses import dataclass

import numpy as np

from ical_ray.config.defaults import data_section
from ical_ray.config.keys import Keys
from ical_ray.data import faults
from ical_ray.errors import JobError, StorageError
from ical_ray.report.of_rivals import names_of, write_rivals_report
from ical_ray.runs.evaluation_data import EvaluationData, read_given_data, read_own_data
from ical_ray.runs.folder import Run
from ical_ray.runs.predictor import Predictor
from ical_ray.runs.records import EvaluateResult
from ical_ray.runs.scored_rows import logits_of_rows, score_rows
from ical_ray.runs.seen_rows import overlap_with
from ical_ray.studies.rivals import Rivals

_INPUT_KEYS = ("data.text_column", "data.text_columns", "data.image_column")
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Side:
    """One run's reading of the data. Both have the same rows, whose inputs may come from other columns."""

    name: str
    run: Run
    data: EvaluationData


def evaluate_against(
    run: Run, predictor: Predictor, other_run: Run, other_predictor: Predictor, keys: Keys, metric: str | None
) -> EvaluateResult:
    """Return the run's evaluation on the rows that both may be scored on, with the verdict as `against`."""
    _check_same_task(predictor, other_predictor)
    classes = sorted({*predictor.classes, *other_predictor.classes})
    ours, theirs = _read_for_both(run, other_run, predictor, keys, classes)
    test_rows = ours.data.test_rows() if keys else np.sort(run.rows("test"))
    is_seen, seen_rows, overlap_warnings = _seen_by_either(ours, theirs, test_rows)
    rows = test_rows[~is_seen]

    scored = score_rows(predictor, ours.data, rows).going_by(metric)
    their_logits = logits_of_rows(other_predictor, theirs.data, rows)
    rivals = Rivals.of(scored, other_predictor.task, their_logits, ours.data.keys, data_section(other_run.keys()))
    against = rivals.judge(other_run.folder.uri)
    if against["shared_classes"] is None:
        raise JobError(
            f"No row to be scored in {ours.data.source} has a class that both models know, so they do different jobs. "
            "If the classes were renamed, set data.label_map from the old names to the new."
        )
    their_warnings = other_predictor.pipeline.evaluation_warnings(theirs.data.dataset, rows)
    warnings = ours.data.warnings + overlap_warnings + scored.warnings
    warnings += [f"{theirs.name}: {text}" for text in their_warnings]
    result = EvaluateResult(
        **scored.evaluation(),
        abstention=scored.abstention(predictor.rule),
        seen_rows=seen_rows,
        against=against,
        warnings=warnings,
        run_dir=run.folder.uri,
    )
    try:
        against["report"] = write_rivals_report(run, result, rivals, ours.data, rows)
    except StorageError as error:
        log.warning("The verdict has no report. %s", error)
    return result


def _check_same_task(ours: Predictor, theirs: Predictor) -> None:
    if ours.modality != theirs.modality:
        raise JobError(f"This run's model reads {ours.modality}s, and that of --against {theirs.modality}s.")
    if ours.task.name != theirs.task.name:
        raise JobError(
            f"This run's model gives {ours.task.description}, and that of --against {theirs.task.description}."
        )


def _read_for_both(
    run: Run, other_run: Run, predictor: Predictor, keys: Keys, classes: list[str]
) -> tuple[_Side, _Side]:
    """Read the labels as our run does, and each model's inputs from the columns that it was trained on."""

    def read(job: Keys) -> EvaluationData:
        data = read_given_data(keys, job, predictor, classes) if keys else read_own_data(job)
        data.check_suits(predictor)
        return data

    name, other_name = names_of(run.folder.uri, other_run.folder.uri)
    job = run.keys()
    if keys and not job.get("data.group_column"):  # a group's rows are alike, whichever run knew of it
        job = job | {"data.group_column": other_run.keys().get("data.group_column")}
    data = read(job)
    if not keys and data.dataset.fingerprint != run.record()["data"]["fingerprint"]:
        raise JobError(
            f"{data.source} has changed since this run was trained on it. Set data.path to the rows to score."
        )
    their_inputs = {key: other_run.keys().get(key) for key in _INPUT_KEYS}
    reads_other_columns = any(their_inputs.values()) and any(job.get(key) != their_inputs[key] for key in _INPUT_KEYS)
    their_data = read(job | their_inputs) if reads_other_columns and not data.keys.name else data
    if not np.array_equal(their_data.dataset.labels, data.dataset.labels):
        raise JobError(
            f"The two models read other columns of {data.source}, and a row has a bad image in only one of them. "
            "Remove such rows, or set data.image_column for both."
        )
    return _Side(name, run, data), _Side(other_name, other_run, their_data)


def _seen_by_either(ours: _Side, theirs: _Side, rows: np.ndarray) -> tuple[np.ndarray, int | None, list[str]]:
    """Return whether either was trained on each row, how many such rows there are if both can tell, and warnings."""
    is_seen = np.zeros(len(rows), dtype=bool)
    is_validated = {}
    warnings = []
    for side in ours, theirs:
        overlap = overlap_with(side.run, side.data.dataset, rows)
        if overlap is None:
            warnings.append(
                f"The folder of {side.name} has no hashes of its training rows, so it cannot tell whether any "
                "are scored here. They would tilt the verdict its way: give only rows that are newer than that run"
            )
            continue
        is_seen |= np.isin(rows, np.union1d(overlap.seen, overlap.shared))
        is_validated[side.name] = np.isin(rows, overlap.validated)
    seen_rows = None if warnings else int(is_seen.sum())

    dataset = ours.data.dataset
    if is_seen.all():
        raise JobError(
            f"All {len(is_seen):,} rows to be scored in {ours.data.source} are training rows of one run or the "
            "other, so a verdict would mean nothing. Set data.path to rows that neither has seen."
        )
    if is_seen.any():
        warnings.append(
            f"{is_seen.sum():,} of {len(is_seen):,} rows are left out, as one model or both were trained on them: "
            f"{faults.places(dataset, rows[is_seen])}"
        )
    for name, is_its_row in is_validated.items():
        validated = rows[is_its_row & ~is_seen]
        if len(validated):
            warnings.append(
                f"{len(validated):,} of the {(~is_seen).sum():,} scored rows are validation rows of {name}. "
                f"They chose its epoch, which may flatter it: {faults.places(dataset, validated)}"
            )
    return is_seen, seen_rows, warnings
