"""Which of a search's trials beat the control by more than validation noise.

Each is paired with the control on the validation rows. The best of many equal trials leads by luck, so its interval is
widened for their number (Bonferroni). The first trials of other backbones are few, and the likeliest to gain. They form
a group of their own, so that trying more settings does not raise the bar for them. Each group's lower bounds hold
together with a chance of 97.5%, and so an equal model displaces the control in at most 5% of searches.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ical_ray.metrics.outcomes import Outcomes
from ical_ray.metrics.paired import Verdict, verdict
from ical_ray.metrics.resampling import Groups
from ical_ray.runs.folder import Run
from ical_ray.runs.resolved_job import ResolvedJob
from ical_ray.tasks.base import Task
from ical_ray.tasks.metrics import score_in
from ical_ray.tasks.uncertainty import paired_difference


@dataclass(frozen=True)
class Entrant:
    """A run that has a validation score."""

    name: str
    score: float
    backbone: Hashable
    task: Task
    predictions: Callable[[], tuple[np.ndarray, np.ndarray]]  # the validation rows' logits and labels
    group_ids: np.ndarray  # of those rows
    may_win: bool = True

    @classmethod
    def of(cls, name: str, run: Run, resolved: ResolvedJob, may_win: bool = True) -> "Entrant":
        score = score_in(run.result()["metrics"], "val")
        predictions = partial(run.predictions, "val")
        return cls(name, score, backbone_of(resolved), resolved.task, predictions, run.groups("val"), may_win)

    def outcomes(self) -> Outcomes:
        return self.task.validation_outcomes(*self.predictions())


@dataclass(frozen=True)
class Margin:
    """A trial's validation score minus the control's."""

    name: str  # the trial's
    difference: float
    interval: tuple[float, float] | None

    @property
    def verdict(self) -> Verdict:
        return verdict(self.interval)


def backbone_of(resolved: ResolvedJob) -> Hashable:
    """Return a value that is equal for jobs that train the same network, or a head on it."""
    return resolved.job.model.name, resolved.job.model.freeze


def contenders(control: Entrant, trials: Sequence[Entrant]) -> list[tuple[Entrant, int]]:
    """Return the trials that may displace the control, best first, each with the size of its group.

    `trials` are in the order of their numbers, and do not include the control.
    """
    first_by_backbone = {control.backbone: control}
    others = []
    for trial in trials:
        if first_by_backbone.setdefault(trial.backbone, trial) is not trial:
            others.append(trial)
    _, *new_backbones = first_by_backbone.values()

    found = [(trial, len(new_backbones)) for trial in new_backbones if trial.may_win]
    best_other = max((trial for trial in others if trial.may_win), key=lambda trial: trial.score, default=None)
    if best_other:
        found.append((best_other, len(others)))
    return sorted(found, key=lambda contender: (-contender[0].score, int(contender[0].name)))


def margins(control: Entrant, trials: Sequence[Entrant]) -> list[Margin]:
    """Return each contender's margin over the control, the best contender's first."""
    control_outcomes = control.outcomes()
    groups = Groups(control.group_ids)
    found = []
    for trial, group_size in contenders(control, trials):
        difference = paired_difference(control.task.metric, trial.outcomes(), control_outcomes, groups)
        found.append(Margin(trial.name, difference.mean, difference.interval(group_size)))
    return found


def clear_winner(control: Entrant, trials: Sequence[Entrant]) -> str:
    """Return the name of the best trial that beats the control by more than noise, or else the control's."""
    return next((margin.name for margin in margins(control, trials) if margin.verdict == "better"), control.name)
