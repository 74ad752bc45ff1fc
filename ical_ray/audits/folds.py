"""A job → the folds of its audit, in one of which every row is held out."""

import math
from dataclasses import replace

import numpy as np

from ical_ray.config.defaults import data_section, scaling_section
from ical_ray.config.job import Job
from ical_ray.config.keys import Keys
from ical_ray.data import faults
from ical_ray.data.cross_validation import DEFAULT_FOLDS
from ical_ray.data.dataset import Dataset
from ical_ray.data.sources import read_dataset
from ical_ray.data.split_faults import group_warnings
from ical_ray.data.splits import Split, check_two_classes, deal_folds
from ical_ray.data.warning_log import readers_warnings
from ical_ray.errors import JobError
from ical_ray.runs.resolved_job import DataWarnings, JobResolver, ResolvedJob

LEAST_STEPS = 100  # that a shortened fold still takes


class _AllRowsResolver(JobResolver):
    """Resolves one job, whose rows are all training rows whatever the source says."""

    _data: tuple[Dataset, Split, DataWarnings] | None = None

    def read_data(self, keys: Keys) -> tuple[Dataset, Split, DataWarnings]:
        if self._data is None:
            data = data_section(keys)
            with readers_warnings() as of_reading:
                dataset = _without_splits(read_dataset(data, scaling=scaling_section(keys)))
                check_two_classes(dataset)
            rows = np.arange(len(dataset.labels))
            split = Split(rows, rows, rows)  # each row is both trained on and scored, in some fold
            of_rows = faults.label_warnings(dataset) + group_warnings(dataset, [split])
            self._data = dataset, split, DataWarnings(of_reading, of_rows)
        return self._data


def resolve_audit(keys: Keys) -> ResolvedJob:
    """Return the job with folds over all its rows. Duplicates and groups stay in one fold."""
    resolver = _AllRowsResolver()
    resolved = resolver.resolve(keys)
    dataset, split, warnings = resolver.read_data(keys)
    rows = split.train
    wanted = resolved.job.train.folds
    fold_of = deal_folds(dataset, rows, wanted if wanted > 1 else DEFAULT_FOLDS)
    folds = [_holding_out(dataset, fold_of == fold) for fold in np.unique(fold_of)]
    warnings = replace(warnings, of_inputs=resolved.warnings.of_inputs)
    resolved = replace(resolved, split=Split(rows, rows[:0], rows[:0]), folds=folds, warnings=warnings)
    if not all(len(fold.train) for fold in folds) or not can_be_judged(resolved).any():
        raise JobError("No class has two distinct rows, or rows of two groups, so none can be judged. Label more rows.")
    return resolved


def job_of_a_fold(resolved: ResolvedJob) -> Job:
    """Return the job as each fold trains it.

    On cached features, the folds together pass over each row about as often as `train` does. A head learns the right
    labels before it learns the wrong ones by heart, so that loses little. A job that cross-validates keeps its epochs.
    """
    job = resolved.job
    if not job.model.freeze or job.train.folds > 1:
        return job
    steps_per_epoch = math.ceil(len(resolved.folds[0].train) / job.train.batch_size)
    share = math.ceil(job.train.epochs / (len(resolved.folds) - 1))
    least = math.ceil(LEAST_STEPS / steps_per_epoch)
    epochs = min(max(share, least), job.train.epochs)
    return resolved.with_keys("train", epochs=epochs).job


def can_be_judged(resolved: ResolvedJob) -> np.ndarray:
    """Return, for each row, whether the model that scores it was trained on every class that the row has."""
    task = resolved.task
    labels = resolved.dataset.labels
    is_judged = np.ones(len(labels), dtype=bool)
    for fold in resolved.folds:
        is_untrained = task.class_counts(labels[fold.train]) == 0
        places, classes = task.positives(labels[fold.val])
        is_judged[fold.val[places[is_untrained[classes]]]] = False
    return is_judged


def _holding_out(dataset: Dataset, is_held_out: np.ndarray) -> Split:
    """Return the fold that scores these rows. It trains on no copy of them, whatever its group."""
    held_out = np.flatnonzero(is_held_out)
    has_other_input = ~np.isin(dataset.identities, dataset.identities[held_out])
    return Split(np.flatnonzero(has_other_input), held_out, held_out[:0])


def _without_splits(dataset: Dataset) -> Dataset:
    """Folds that run forward in time would leave the oldest rows unjudged."""
    all_training = np.zeros_like(dataset.given_split)
    return replace(dataset, given_split=all_training, times=None, repeats_may_cross_splits=False)
