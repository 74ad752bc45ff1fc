"""The order of a comparison's trials."""

import itertools
from collections.abc import Sequence

from ical_ray.studies.design import Cell
from ical_ray.studies.folder import Study, TrialRun
from ical_ray.studies.queue import Trial, TrialQueue


class ComparisonQueue(TrialQueue):
    """Within a cell the arms take turns, so that one that diverges is found early and costs no more."""

    def __init__(self, study: Study, cells: Sequence[Cell]) -> None:
        self.runs: list[list[list[TrialRun]]] = [[[] for _ in cell.arms] for cell in cells]  # by cell, then arm
        self.queue: list[tuple[Trial, list[TrialRun]]] = []
        for cell, runs in zip(cells, self.runs, strict=True):
            queue: list[tuple[Trial, list[TrialRun]]] = []
            for fold, repeat in itertools.product(range(cell.folds), range(cell.seeds)):
                for arm, own in zip(cell.arms, runs, strict=True):
                    own.append(run := study.trial(len(self.queue) + len(queue) + 1))
                    resolved = cell.job_of(arm, fold, repeat)
                    parts = [cell.data, cell.model] * (len(cells) > 1) + [arm.name]
                    parts += [f"fold {fold + 1}"] * (cell.folds > 1) + [f"seed {resolved.job.train.seed}"]
                    about = {"name": run.name, "label": ", ".join(parts), "arm": arm.name, "fold": fold + 1}
                    queue.append((Trial(resolved, run, about), own))
            self.queue += sorted(queue, key=lambda item: item[0].resolved.job.scaling.model_dump_json())
        super().__init__(study, len(self.queue))

    def choose(self) -> Trial | None:
        while self.queue:
            trial, of_its_arm = self.queue.pop(0)
            if self.study.trial(trial.about["name"]).settled:
                continue
            if not any(run.diverged for run in of_its_arm):
                return trial
            self.trials -= 1
        return None
