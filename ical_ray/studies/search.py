"""A space and a job → the resolved job of any point in the space. A point is a value for each searched key."""

import itertools
import logging
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from ical_ray.config.job import Job, Tune
from ical_ray.config.keys import (
    Keys,
    as_overrides,
    keys_of,
    merged,
    one_job,
    section,
    without_credentials,
    without_none,
)
from ical_ray.config.own_code import check_named, code_named_in
from ical_ray.config.space import Space
from ical_ray.errors import JobError
from ical_ray.pipelines.candidates import Candidate
from ical_ray.pipelines.defaults import complete_job
from ical_ray.runs.records import TrialInfo
from ical_ray.runs.resolved_job import JobResolver, ResolvedJob
from ical_ray.studies.loss_settings import unset_other_losses_keys, warn_of_unused_keys
from ical_ray.studies.sampler import proposals, searched_keys
from ical_ray.tasks.registry import task_type_of

DEFAULT_TRIALS = 20
log = logging.getLogger(__name__)


class Search:
    """Making one checks what can be checked: every choice, the ends of every range, and a grid in full."""

    def __init__(self, keys: Keys, space: Space) -> None:
        self.space = space
        self.resolver = JobResolver(holds_test_rows_out=True)
        self.settings = Tune.model_validate(section(keys, "tune"))
        self.base_keys = without_none(one_job(keys))
        self.seed = self.base_keys.get("train.seed", 0)
        self.named_code = self._find_named_code()

        # Those of the points that are checked before any trial starts. `resolve` holds the others to the first.
        self.resolved_jobs: list[ResolvedJob] = []
        points = self._points_to_check()
        self.shared_keys: Keys = {}
        self.shared_keys["train.folds"] = self._common_folds(points)
        for point in points:
            self.resolved_jobs.append(self.resolve(point))
        self._warn_of_unused_loss_keys(points)

        keep_control = self.settings.keep_control
        self.keeps_control = space.is_built_in if keep_control is None else keep_control
        self.required_trials = self._count_required_trials()

    # How much is tried

    @cached_property
    def trials(self) -> int | None:
        """The most trials, or None if only the time limits them."""
        return self.settings.trials or self.default_trials()

    def default_trials(self) -> int | None:
        if self.space.is_all_grid():
            return self.required_trials
        return None if self.minutes else max(DEFAULT_TRIALS, self.required_trials)

    @property
    def minutes(self) -> float | None:
        return self.settings.minutes

    # What is tried

    @property
    def first(self) -> list[Keys]:
        """The points that run before all others. A control that may be kept has to be a trial."""
        return self.space.first or ([{}] if self.keeps_control else [])

    @cached_property
    def baselines(self) -> dict[str, Keys]:
        """The points that the winner is held against: the `control`, and the job as it is if that is another."""
        points = {"control": self.first[0]} if self.first else {}
        try:
            as_it_is = self.resolve({})
        except JobError:  # the job is whole only with the space's keys
            return points
        if not points:
            return {"control": {}}
        is_control = as_it_is.effective_keys == self.resolve(points["control"]).effective_keys
        return points if is_control else points | {"unchanged_job": {}}

    def planned(self) -> list[Candidate]:
        """Return what is tried, in this order, before the sampler takes over."""
        return [Candidate(point) for point in self.first]

    def sampled(self, scored: Sequence[tuple[Keys, float]], number: int) -> Iterator[tuple[Keys, ResolvedJob]]:
        """Yield points for trial `number` with their jobs, best first. Some may have been tried."""
        # The sampler knows only of the space's own first points, by which it finds its place in a grid.
        number -= len(self.first) - len(self.space.first)
        for point in proposals(self.space, scored, number, self.seed):
            try:
                yield point, self.resolve(point)
            except JobError as error:
                log.warning("Passing over a point. %s", error)

    def overrides_of(self, point: Keys) -> Keys:
        """Return what turns the job into the point's trial. The job's λ, say, must not reach a softmax control."""
        loss = point.get("loss.name")
        unset = unset_other_losses_keys(loss, self.base_keys) if loss else {}
        return unset | point

    def resolve(self, point: Keys) -> ResolvedJob:
        """Return the point's job, or refuse a point whose score could not be ranked with the others'."""
        try:
            resolved = self.resolver.resolve(self._keys_of(point))
        except JobError as error:
            # Until one point has been resolved, the fault may lie in the job itself.
            is_points_fault = bool(self.resolved_jobs) or any(key in str(error) for key in point)
            raise JobError(f"With {label_of(point)}: {error}" if is_points_fault else str(error)) from None
        if self.resolved_jobs and not resolved.has_rows_of(self.resolved_jobs[0], "val"):
            raise JobError(
                f"With {label_of(point)}, the validation rows are others, so the trials' scores cannot be ranked. "
                "Set data.val_path."
            )
        return resolved

    def job_of(self, point: Keys) -> Job:
        """Return the point's keys with their defaults. Unlike `resolve`, this fetches no pretrained weights."""
        keys = self._keys_of(point)
        dataset, _, _ = self.resolver.read_data(keys)
        job, _ = complete_job(self.resolver.with_data_defaults(keys), dataset.modality, task_type_of(dataset))
        return job

    def _keys_of(self, point: Keys) -> Keys:
        return merged(self.base_keys, self.overrides_of(point)) | self.shared_keys

    # Points in trials' folders

    def info_of(self, name: str, point: Keys, resolved: ResolvedJob) -> TrialInfo:
        """Return what a trial's folder keeps of its point, with the defaults that it takes for searched keys.

        Secrets are not stored, so a value that loses one is also noted by its place in the space.
        """
        is_added_control = not point and not self.space.first
        keys = {} if is_added_control else point | searched_keys(self.space, keys_of(resolved.job))
        stored = without_credentials(keys)
        info = TrialInfo(name=name, label=label_of(stored), keys=stored)
        places = {key: self._possible_values(key).index(value) for key, value in keys.items() if value != stored[key]}
        if places:
            info["places"] = places
        return info

    def point_of(self, info: TrialInfo) -> Keys:
        """Return the point that `info_of` stored. A folder may come from anyone, so this refuses unnamed code."""
        point = dict(info["keys"])
        check_named(point, self.named_code, f"Trial {info['name']} of {self.base_keys['name']}")
        for key, place in info.get("places", {}).items():
            point[key] = self._possible_values(key)[place]
        return point

    def _possible_values(self, key: str) -> list[Any]:
        """Return the values that a trial may have. A point that lacks the key takes the job's."""
        return [*self.space.values_of(key), self.base_keys.get(key)]

    # The constructor's steps

    def _find_named_code(self) -> set[str]:
        """Return the `py:` models and losses that the job or the space names."""
        sources = [self.base_keys, *self.space.first, *self.space.corners()]
        return {name for keys in sources for name in code_named_in(keys)}

    def _points_to_check(self) -> list[Keys]:
        space = self.space
        if not space.is_all_grid():
            return [*space.first, *space.corners()]
        in_order = proposals(space, scored=[], number=0, seed=0)
        return [*space.first, *itertools.islice(in_order, len(space.grid()))]

    def _common_folds(self, points: list[Keys]) -> int:
        """Return the folds of all trials, which need the same validation rows: the fewest that any point would take."""
        try:
            return min(self.job_of(point).train.folds for point in points)
        except JobError:  # which `resolve` will meet again, and explain
            return self.base_keys.get("train.folds", 1)

    def _warn_of_unused_loss_keys(self, points: list[Keys]) -> None:
        if all(point.get("loss.name") for point in points):
            losses = list(dict.fromkeys(point["loss.name"] for point in points))
            warn_of_unused_keys(self.base_keys, losses, "The space can set it for any.")

    def _count_required_trials(self) -> int:
        """Return how many trials the space asks for by name, and does not leave to the sampler."""
        space = self.space
        if space.is_all_grid():
            jobs = [*map(self.resolve, self.first), *self.resolved_jobs]
            return len({str(sorted(resolved.effective_keys.items())) for resolved in jobs})
        if space.keys_of_kind("grid"):
            return len(self.first) + len(space.grid())
        return len(self.first)


def label_of(point: Keys) -> str:
    return " ".join(as_overrides(without_credentials(point))) or "the job as it is"
