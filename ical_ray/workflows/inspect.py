"""`ical inspect`: what a job's data holds and what is wrong with it. It imports neither torch nor Ray."""

from typing import Any

from ical_ray.config.defaults import data_section, scaling_section
from ical_ray.config.given import JobSource, Overrides, given_keys
from ical_ray.config.keys import one_job, without_none
from ical_ray.data import faults, survey
from ical_ray.data.cross_validation import cross_validate, cross_validates
from ical_ray.data.dataset import Dataset
from ical_ray.data.readers.row_columns import row_column_names
from ical_ray.data.sources import read_dataset
from ical_ray.data.splits import Split, check_can_be_scored, check_labels_are_known, split_rows
from ical_ray.data.warning_log import readers_warnings
from ical_ray.errors import JobError
from ical_ray.pipelines.registry import DataDefaults, choose_model
from ical_ray.runs.records import InspectResult
from ical_ray.tasks.registry import task_type_of


def inspect(job: JobSource, overrides: Overrides) -> InspectResult:
    given = without_none(one_job(given_keys(job, overrides)))
    data = data_section(given)
    with readers_warnings() as warnings:
        dataset = read_dataset(data, scaling=scaling_section(given))
        check_labels_are_known(dataset)
    task = task_type_of(dataset)
    spec, keys = choose_model(DataDefaults(dataset, task.name).under(given), dataset.modality, task.name)
    folds = keys["train.folds"] if cross_validates(dataset, keys.get("train.folds", 1)) else 1
    held_out: Split | None
    split: Split | None
    try:
        held_out = split_rows(dataset, data.rules_version)
        split = cross_validate(dataset, folds, dataset.rows_in("test")).split if folds > 1 else held_out
        check_can_be_scored(split, dataset)
    except JobError as error:
        held_out = split = None
        warnings.append(f"`ical train` would refuse this. {error}")
    warnings += faults.data_warnings(dataset, data, [split] if split else [])

    rows = survey.rows_in_path(dataset, data)
    inputs = spec.survey(keys, dataset, split.train if split else rows)
    classes = survey.class_rows(dataset, rows)
    repeats = survey.repeats(dataset)
    return InspectResult(
        task=task.name,
        modality=dataset.modality,
        rows=len(rows),
        splits=held_out.sizes() if held_out else None,
        folds=folds,
        groups=survey.group_count(dataset, rows),
        times=survey.time_ranges(dataset, held_out) if held_out else None,
        columns=_columns(dataset) | row_column_names(data),
        classes=classes,
        balance=survey.spread(list(classes.values()) or [0]),
        sizes=survey.sizes(dataset),
        duplicates=len(repeats.duplicates),
        conflicts=len(repeats.conflicts),
        shared_with_train={name: len(shared) for name, shared in repeats.shared_with_train.items()},
        model=keys["model.name"],
        vector_coverage=inputs.vector_coverage,
        warnings=warnings + inputs.warnings,
    )


def _columns(dataset: Dataset) -> dict[str, Any]:
    """Return the columns that were read, by their role: `text`, `label` and so on."""
    keys = {key.removeprefix("data."): name for key, name in dataset.inferred_keys.items()}
    return {key.partition("_")[0]: name for key, name in keys.items() if key.endswith(("_column", "_columns"))}
