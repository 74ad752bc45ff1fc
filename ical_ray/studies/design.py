"""A comparison's keys → its cells, each with arms that share their rows and seeds."""

import itertools
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ical_ray.config.defaults import file_name_in
from ical_ray.config.job import Compare, Variants
from ical_ray.config.keys import Keys, as_variants, check_variable, merged, one_job, section, without_none
from ical_ray.data.faults import data_warnings
from ical_ray.data.sources import BUILT_IN
from ical_ray.data.splits import Split, fold_rows
from ical_ray.data.warning_log import distinct
from ical_ray.errors import JobError
from ical_ray.pipelines.defaults import check_loss_name
from ical_ray.runs.resolved_job import JobResolver, ResolvedJob
from ical_ray.studies.loss_settings import warn_of_unused, withheld_from
from ical_ray.tasks.base import Task
from ical_ray.tasks.registry import task_type_of

FOLDS, SEEDS = 5, 5
_SOURCE = ("name", "path", "val_path", "test_path")
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Arm:
    name: str
    model: str  # the cell's, unless the arm names another
    resolved: ResolvedJob
    splits: list[Split]  # one for each fold
    published: float | None


@dataclass(frozen=True)
class Cell:
    """One data set and one model. The first arm is the baseline."""

    data: str
    model: str
    arms: list[Arm]
    folds: int  # 1 is a fixed split
    seeds: int

    def job_of(self, arm: Arm, fold: int, repeat: int) -> ResolvedJob:
        """Each fold has seeds of its own, or the luck of one seed would pass for an effect in all of them."""
        seed = arm.resolved.job.train.seed + fold * self.seeds + repeat
        return replace(arm.resolved.with_keys("train", seed=seed), split=arm.splits[fold])


def design(keys: Keys, resolver: JobResolver) -> list[Cell]:
    compare = _section(keys)
    _check_only(compare)
    sweeps = _sweep(compare.data, "data", _data_called), _sweep(compare.models, "models", _model_called)
    chosen = (_chosen(sweep, compare).items() for sweep in sweeps)
    cells = []
    for (data, data_keys), (model, model_keys) in itertools.product(*chosen):
        with _within(", ".join(filter(None, [data, model]))):
            own = merged(merged(keys, _with_folder(data_keys, keys)), model_keys)
            cells.append(_cell(data, model, without_none(own), resolver))
    _check_published(compare, cells)
    return cells


def design_warnings(cells: Sequence[Cell]) -> list[str]:
    """What may mislead in the arms' data, as their folds hold it out. Among several data sets, each names its own."""
    several = len({cell.data for cell in cells}) > 1
    warnings = []
    for cell in cells:
        of_rows: dict[int, list[str]] = {}  # by dataset, which most arms share
        for arm in cell.arms:
            dataset = arm.resolved.dataset
            if id(dataset) not in of_rows:
                of_rows[id(dataset)] = data_warnings(dataset, arm.resolved.job.data, arm.splits)
            of_arm = replace(arm.resolved.warnings, of_rows=of_rows[id(dataset)]).as_list()
            warnings += [f"{cell.data}: {warning}" if several else warning for warning in of_arm]
    return distinct(warnings)


def _section(keys: Keys) -> Compare:
    return Compare.model_validate(section(keys, "compare"))


@contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except JobError as error:
        raise JobError(f"{place}: {error}" if place else str(error)) from None


def _sweep(given: list[str] | Variants | None, kind: str, called: Callable[[str, Keys], Keys]) -> Variants:
    """A name is that of a data set or model unless its keys choose one, so that no table bears another's name."""
    variants = as_variants(given)
    for name, keys in variants.items():
        check_variable(keys, f"compare.{kind}.{name}", but=("compare.folds", "compare.seeds"))
    return {name: called(name, keys) | keys for name, keys in variants.items()} or {"": {}}


def _chosen(variants: Variants, compare: Compare) -> Variants:
    return {name: keys for name, keys in variants.items() if name in (compare.only or ())} or variants


def _check_only(compare: Compare) -> None:
    known = [name for names in (compare.data, compare.models, compare.arms, compare.losses) for name in names or ()]
    if unknown := [name for name in compare.only or () if name not in known]:
        choice = f"Choose from {', '.join(known)}." if known else "It picks from compare.data, .models and .arms."
        raise JobError(f"compare.only names {unknown[0]}, which is no data set, model or arm of the job. {choice}")


def _data_called(name: str, keys: Keys) -> Keys:
    return {"data.name": None if keys.get("data.path") and name not in BUILT_IN else name}


def _model_called(name: str, keys: Keys) -> Keys:
    return {"model.name": name}


def _with_folder(swept: Keys, keys: Keys) -> Keys:
    """When built-in sets are swept, the job's `data.path` may hold a folder for each."""
    if not swept.get("data.name") or "data.path" in swept or not keys.get("data.path"):
        return swept
    if swept["data.name"] == "digits":
        return swept | {"data.path": None}
    folder = Path(keys["data.path"], swept["data.name"])
    return swept | {"data.path": str(folder)} if folder.is_dir() else swept


def _cell(data: str, model: str, keys: Keys, resolver: JobResolver) -> Cell:
    compare, resolved_jobs = _section(keys), dict[str, ResolvedJob]()
    for name, own in _arms(compare, keys, resolver).items():
        check_variable(own, f"compare.arms.{name}")
        try:
            resolved = resolver.resolve(merged(one_job(keys), own))
        except JobError as error:
            raise JobError(f"Arm {name}: {error}" if resolved_jobs else str(error)) from None
        if twin := next(
            (other for other in resolved_jobs if resolved_jobs[other].effective_keys == resolved.effective_keys), None
        ):
            raise JobError(f"The arms {twin} and {name} are the same job, so they cannot differ. Change one.")
        resolved_jobs[name] = resolved

    baseline = next(iter(resolved_jobs.values()))
    folds = compare.folds or (1 if len(baseline.dataset.rows_in("test")) else FOLDS)
    splits = fold_rows(baseline.dataset, folds, baseline.job.data.rules_version) if folds > 1 else [baseline.split]
    data = data or baseline.job.data.name or file_name_in(baseline.job.data.path or "")
    model, arms = model or baseline.job.model.name, []
    for name, resolved in resolved_jobs.items():
        its_model = model if resolved.job.model.name == baseline.job.model.name else resolved.job.model.name
        published = (compare.published or {}).get(data, {}).get(its_model, {}).get(name)
        arms.append(Arm(name, its_model, resolved, _splits_for(name, resolved, baseline, splits), published))
    return Cell(data, model, arms, folds, compare.seeds or (SEEDS if folds == 1 else 1))


def _arms(compare: Compare, keys: Keys, resolver: JobResolver) -> Variants:
    if compare.arms is not None and compare.losses is not None:
        raise JobError("compare.losses is short for compare.arms. Set one of the two.")
    if compare.arms is not None:
        arms = compare.arms
    else:
        task = task_type_of(resolver.read_data(keys)[0])
        usual = task.default_loss
        rival = "ical" if keys.get("loss.name", usual) == usual else keys["loss.name"]
        arms = _arms_of_losses([usual, rival] if compare.losses is None else compare.losses, keys, task)
    if len(arms) < 2:
        raise JobError("A comparison needs a baseline and another arm, as in 'compare.losses=[softmax,ical]'.")
    if len(arms := _chosen(arms, compare)) < 2:
        raise JobError(f"Of the arms, compare.only names just {next(iter(arms))}. Name a baseline too, or no arm.")
    return arms


def _arms_of_losses(losses: list[str], keys: Keys, task: type[Task]) -> Variants:
    for loss in losses:
        check_loss_name(loss, task, "compare.losses")
        if losses.count(loss) > 1:
            raise JobError(f"compare.losses has {loss} twice, and identical arms cannot differ. Keep one.")
    warn_of_unused(keys, losses, "compare.arms can set it for any.")
    return {loss: {"loss.name": loss} | withheld_from(loss, keys) for loss in losses}


def _splits_for(name: str, resolved: ResolvedJob, baseline: ResolvedJob, splits: list[Split]) -> list[Split]:
    """An arm may read another column of the same files, or train on other rows for the same fixed test rows."""
    ours, theirs = resolved.dataset, baseline.dataset
    same_files = all(getattr(resolved.job.data, key) == getattr(baseline.job.data, key) for key in _SOURCE)
    if (
        ours.classes == theirs.classes
        and np.array_equal(ours.labels, theirs.labels)
        and np.array_equal(ours.given_split, theirs.given_split)
        and (same_files or np.array_equal(ours.hashes, theirs.hashes))
    ):
        return splits
    if len(splits) == 1 and resolved.has_rows_of(baseline, "test"):
        return [resolved.split]
    raise JobError(
        f"Arm {name} has other classes or test rows than the baseline, so the two cannot be paired. "
        "Give both one data.test_path, make their inputs two columns of one table, or list the sets under compare.data."
    )


def _check_published(compare: Compare, cells: list[Cell]) -> None:
    """A command may narrow a sweep, so figures can be left over. Then at least say so."""
    used = sum(arm.published is not None for cell in cells for arm in cell.arms)
    given = sum(len(arms) for models in (compare.published or {}).values() for arms in models.values())
    if used < given and not compare.only:
        log.warning("%d of the %d figures in compare.published match no data set, model and arm", given - used, given)
