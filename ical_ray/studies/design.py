"""A comparison's keys → its cells, each with arms that share their rows and seeds."""

import itertools
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from ical_ray.config.defaults import file_name_in
from ical_ray.config.job import Compare, Variants
from ical_ray.config.keys import Keys, check_variable, merged, one_job, section, without_none
from ical_ray.data.faults import data_warnings
from ical_ray.data.splits import Split, fold_rows
from ical_ray.data.warning_log import distinct
from ical_ray.errors import JobError
from ical_ray.pipelines.defaults import check_loss_name
from ical_ray.runs.resolved_job import JobResolver, ResolvedJob
from ical_ray.studies.loss_settings import unset_other_losses_keys, warn_of_unused_keys
from ical_ray.studies.sweeps import keys_of_cell, narrow, sweeps_of
from ical_ray.tasks.registry import task_type_of

DEFAULT_FOLDS = 5  # for data without test rows
DEFAULT_SEEDS = 5  # on a fixed split
_SOURCE_FIELDS = ("name", "path", "val_path", "test_path")
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Arm:
    """One of the jobs that are compared."""

    name: str
    model: str  # the cell's, unless the arm names another
    resolved: ResolvedJob
    splits: list[Split]  # one for each fold
    published: float | None


@dataclass(frozen=True)
class Cell:
    """The arms on one dataset and one model, which make one table."""

    data: str
    model: str
    arms: list[Arm]
    folds: int  # 1 is a fixed split
    seeds: int

    @property
    def baseline(self) -> Arm:
        return self.arms[0]

    def job_of(self, arm: Arm, fold: int, repeat: int) -> ResolvedJob:
        """Return a trial's job. Each fold has other seeds, or one seed's luck would pass for an effect in all."""
        seed = arm.resolved.job.train.seed + fold * self.seeds + repeat
        return replace(arm.resolved.with_keys("train", seed=seed), split=arm.splits[fold])


def design(keys: Keys, resolver: JobResolver) -> list[Cell]:
    """Return a cell for each dataset and model. Every arm's job is resolved, and so checked."""
    compare = _compare_section(keys)
    datasets, models = sweeps_of(compare)
    cells = []
    for data, model in itertools.product(datasets, models):
        with _prefixing_errors(", ".join(name for name in (data, model) if name)):
            cell_keys = without_none(keys_of_cell(keys, datasets[data], models[model]))
            cells.append(_design_cell(data, model, cell_keys, resolver))
    _warn_of_unused_figures(compare, cells)
    return cells


def design_warnings(cells: Sequence[Cell]) -> list[str]:
    """Return the warnings about the arms' data, as their folds hold it out. Among several datasets, each is named."""
    has_several_datasets = len({cell.data for cell in cells}) > 1
    warnings = []
    for cell in cells:
        prefix = f"{cell.data}: " if has_several_datasets else ""
        warnings += [prefix + warning for warning in _cell_warnings(cell)]
    return distinct(warnings)


def _cell_warnings(cell: Cell) -> list[str]:
    warnings = []
    row_warnings: dict[int, list[str]] = {}  # by dataset, which most arms share
    for arm in cell.arms:
        dataset = arm.resolved.dataset
        if id(dataset) not in row_warnings:
            row_warnings[id(dataset)] = data_warnings(dataset, arm.resolved.job.data, arm.splits)
        warnings += replace(arm.resolved.warnings, of_rows=row_warnings[id(dataset)]).as_list()
    return warnings


def _compare_section(keys: Keys) -> Compare:
    return Compare.model_validate(section(keys, "compare"))


@contextmanager
def _prefixing_errors(prefix: str) -> Iterator[None]:
    try:
        yield
    except JobError as error:
        raise JobError(f"{prefix}: {error}" if prefix else str(error)) from None


def _design_cell(data: str, model: str, keys: Keys, resolver: JobResolver) -> Cell:
    compare = _compare_section(keys)
    jobs = _resolve_arms(compare, keys, resolver)
    baseline = next(iter(jobs.values()))

    has_test_rows = len(baseline.dataset.rows_in("test")) > 0
    folds = compare.folds or (1 if has_test_rows else DEFAULT_FOLDS)
    seeds = compare.seeds or (DEFAULT_SEEDS if folds == 1 else 1)
    splits = fold_rows(baseline.dataset, folds, baseline.job.data.rules_version) if folds > 1 else [baseline.split]

    data = data or baseline.job.data.name or file_name_in(baseline.job.data.path or "")
    model = model or baseline.job.model.name
    published_by_model = (compare.published or {}).get(data, {})
    arms = []
    for name, resolved in jobs.items():
        has_baselines_model = resolved.job.model.name == baseline.job.model.name
        arm_model = model if has_baselines_model else resolved.job.model.name
        arm_splits = _paired_splits(name, resolved, baseline, splits)
        published = published_by_model.get(arm_model, {}).get(name)
        arms.append(Arm(name, arm_model, resolved, arm_splits, published))
    return Cell(data, model, arms, folds, seeds)


def _resolve_arms(compare: Compare, keys: Keys, resolver: JobResolver) -> dict[str, ResolvedJob]:
    """Return each arm's job by its name, with the baseline first."""
    if (keys.get("train.folds") or 1) > 1:
        log.warning("train.folds has no effect on a comparison, whose folds are compare.folds")
    jobs: dict[str, ResolvedJob] = {}
    for name, overrides in _arm_overrides(compare, keys, resolver).items():
        check_variable(overrides, f"compare.arms.{name}")
        # The baseline is resolved first, so what is wrong with it is most likely wrong with the whole job.
        with _prefixing_errors(f"Arm {name}" if jobs else ""):
            resolved = resolver.resolve(merged(one_job(keys), overrides) | {"train.folds": 1})
        for other_name, other in jobs.items():
            if other.effective_keys == resolved.effective_keys:
                raise JobError(f"The arms {other_name} and {name} are the same job, so they cannot differ. Change one.")
        jobs[name] = resolved
    return jobs


def _arm_overrides(compare: Compare, keys: Keys, resolver: JobResolver) -> Variants:
    if compare.arms is not None and compare.losses is not None:
        raise JobError("compare.losses is short for compare.arms. Set one of the two.")
    arms = _arms_of_losses(compare.losses, keys, resolver) if compare.arms is None else compare.arms
    if len(arms) < 2:
        raise JobError("A comparison needs a baseline and another arm, as in 'compare.losses=[softmax,ical]'.")
    arms = narrow(arms, compare)
    if len(arms) < 2:
        raise JobError(f"Of the arms, compare.only names just {next(iter(arms))}. Name a baseline too, or no arm.")
    return arms


def _arms_of_losses(losses: list[str] | None, keys: Keys, resolver: JobResolver) -> Variants:
    """Return an arm for each loss. By default, the task's usual loss meets the job's, or else ICAL."""
    dataset, _, _ = resolver.read_data(keys)
    task = task_type_of(dataset)
    if losses is None:
        jobs_loss = keys.get("loss.name", task.default_loss)
        rival = "ical" if jobs_loss == task.default_loss else jobs_loss
        losses = [task.default_loss, rival]
    for loss in losses:
        check_loss_name(loss, task, "compare.losses")
        if losses.count(loss) > 1:
            raise JobError(f"compare.losses has {loss} twice, and identical arms cannot differ. Keep one.")
    warn_of_unused_keys(keys, losses, "compare.arms can set it for any.")
    return {loss: {"loss.name": loss} | unset_other_losses_keys(loss, keys) for loss in losses}


def _paired_splits(name: str, resolved: ResolvedJob, baseline: ResolvedJob, splits: list[Split]) -> list[Split]:
    """Return an arm's splits, given the baseline's, or refuse an arm whose test rows would be others."""
    if _has_same_rows(resolved, baseline):
        return splits
    if len(splits) == 1 and resolved.has_rows_of(baseline, "test"):  # it trains on other rows
        return [resolved.split]
    raise JobError(
        f"Arm {name} has other classes or test rows than the baseline, so the two cannot be paired. "
        "Give both one data.test_path, make their inputs two columns of one table, or list the sets under compare.data."
    )


def _has_same_rows(resolved: ResolvedJob, baseline: ResolvedJob) -> bool:
    """Whether both datasets have the same rows. Their inputs may be two columns of the same files."""
    dataset = resolved.dataset
    has_same_files = all(getattr(resolved.job.data, key) == getattr(baseline.job.data, key) for key in _SOURCE_FIELDS)
    return (
        dataset.classes == baseline.dataset.classes
        and np.array_equal(dataset.labels, baseline.dataset.labels)
        and np.array_equal(dataset.given_split, baseline.dataset.given_split)
        and all(np.array_equal(getattr(dataset, name), getattr(baseline.dataset, name)) for name in ("groups", "times"))
        and (has_same_files or np.array_equal(dataset.hashes, baseline.dataset.hashes))
    )


def _warn_of_unused_figures(compare: Compare, cells: list[Cell]) -> None:
    """Warn of published figures that match no arm. They are no error, since a command may narrow a sweep."""
    used = sum(arm.published is not None for cell in cells for arm in cell.arms)
    given = sum(len(arms) for models in (compare.published or {}).values() for arms in models.values())
    if used < given and not compare.only:
        log.warning("%d of the %d figures in compare.published match no data set, model and arm", given - used, given)
