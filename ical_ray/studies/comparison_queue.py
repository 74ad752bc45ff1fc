"""The order of a comparison's trials."""

import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ical_ray.runs.records import TrialInfo
from ical_ray.runs.resolved_job import ResolvedJob
from ical_ray.studies.design import Arm, Cell
from ical_ray.studies.folder import Study, TrialRun
from ical_ray.studies.queue import TrialQueue
from ical_ray.studies.trial import Trial


@dataclass(frozen=True)
class _PlannedTrial:
    cell: Cell
    arm: Arm
    fold: int  # from 0
    resolved: ResolvedJob
    run: TrialRun


class ComparisonQueue(TrialQueue):
    """Within a cell the arms take turns, so that one that diverges is found early and costs no more."""

    total: int

    def __init__(self, study: Study, cells: Sequence[Cell]) -> None:
        self.has_several_cells = len(cells) > 1
        self.planned: list[_PlannedTrial] = []
        self.pending: deque[_PlannedTrial] = deque()
        numbers = itertools.count(1)
        for cell in cells:
            of_cell = list(_plan_trials(study, cell, numbers))
            self.planned += of_cell
            # Trials that need the same workers run together, since each change of workers restarts Ray Tune.
            self.pending += sorted(of_cell, key=_kind_of_workers)
        super().__init__(study, len(self.planned))

    def runs_of(self, arm: Arm) -> list[TrialRun]:
        """Return the folders of an arm's trials, by fold and then by seed."""
        return [planned.run for planned in self.planned if planned.arm is arm]

    def choose(self) -> Trial | None:
        while self.pending:
            planned = self.pending.popleft()
            if planned.run.settled:
                continue
            if any(run.diverged for run in self.runs_of(planned.arm)):
                self.total -= 1
                continue
            label = self._label(planned)
            info = TrialInfo(name=planned.run.name, label=label, arm=planned.arm.name, fold=planned.fold + 1)
            return self.make_trial(planned.resolved, planned.run, info)
        return None

    def _label(self, planned: _PlannedTrial) -> str:
        parts = []
        if self.has_several_cells:
            parts += [planned.cell.data, planned.cell.model]
        parts.append(planned.arm.name)
        if planned.cell.folds > 1:
            parts.append(f"fold {planned.fold + 1}")
        parts.append(f"seed {planned.resolved.job.train.seed}")
        return ", ".join(parts)


def _kind_of_workers(planned: _PlannedTrial) -> tuple[str, bool, bool]:
    """Return all that a trial's placement depends on. Small trials sort first, or they would follow onto whole GPUs."""
    job = planned.resolved.job
    return job.scaling.model_dump_json(), bool(job.model.freeze), not planned.resolved.pipeline.is_small(job)


def _plan_trials(study: Study, cell: Cell, numbers: Iterator[int]) -> Iterator[_PlannedTrial]:
    """Yield a cell's trials in the order of their numbers, by which a resumed study finds their folders."""
    for fold, repeat, arm in itertools.product(range(cell.folds), range(cell.seeds), cell.arms):
        resolved = cell.job_of(arm, fold, repeat)
        run = study.trial(next(numbers))
        yield _PlannedTrial(cell, arm, fold, resolved, run)
