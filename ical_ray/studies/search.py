"""A space and a job → the resolved of any point in the space."""

import itertools
import logging
from collections.abc import Iterator, Sequence
from typing import Any

from ical_ray.config.job import Tune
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
from ical_ray.runs.resolved_job import JobResolver, ResolvedJob
from ical_ray.studies.loss_settings import warn_of_unused, withheld_from
from ical_ray.studies.sampler import proposals, searched_keys

TRIALS = 20
log = logging.getLogger(__name__)


class Search:
    """Building one checks what can be checked: every choice, the ends of every range, and a grid in full."""

    def __init__(self, keys: Keys, space: Space) -> None:
        self.space, self.resolver = space, JobResolver()
        self.tune = Tune.model_validate(section(keys, "tune"))
        self.base = without_none(one_job(keys))
        self.seed = self.base.get("train.seed", 0)
        self.code = {name for named in (self.base, *space.first, *space.corners()) for name in code_named_in(named)}

        grid = list(itertools.islice(proposals(space, [], 0, 0), len(space.grid()))) if space.is_all_grid() else []
        self.resolved_jobs: list[ResolvedJob] = []
        for point in (points := [*space.first, *(grid or space.corners())]):
            self.resolved_jobs.append(self.resolve(point))
        if all(point.get("loss.name") for point in points):
            losses = list(dict.fromkeys(point["loss.name"] for point in points))
            warn_of_unused(self.base, losses, "The space can set it for any.")
        # The trials that are not left to the sampler.
        whole_grid = len({str(sorted(resolved.effective_keys.items())) for resolved in self.resolved_jobs})
        self.required = whole_grid if grid else len(space.first) + len(space.grid()) * bool(space.keys_of_kind("grid"))
        self.trials = self.tune.trials or (whole_grid if grid else max(TRIALS, self.required))

    def changes(self, point: Keys) -> Keys:
        """What turns the job into the point's trial. The job's own λ, say, must not reach a softmax control."""
        return (withheld_from(point["loss.name"], self.base) if point.get("loss.name") else {}) | point

    def resolve(self, point: Keys) -> ResolvedJob:
        try:
            resolved = self.resolver.resolve(merged(self.base, self.changes(point)))
        except JobError as error:
            blames_the_point = self.resolved_jobs or any(key in str(error) for key in point)
            raise JobError(f"With {label(point)}: {error}" if blames_the_point else str(error)) from None
        if self.resolved_jobs and not resolved.has_rows_of(self.resolved_jobs[0], "val"):
            raise JobError(
                f"With {label(point)}, the validation rows are others, so the trials' scores cannot be ranked. "
                "Set data.val_path."
            )
        return resolved

    def keys_of(self, point: Keys, resolved: ResolvedJob) -> Keys:
        """The point, with the defaults that it takes for searched keys."""
        return point | searched_keys(self.space, keys_of(resolved.job))

    def record_of(self, point: Keys, resolved: ResolvedJob) -> dict[str, Any]:
        """What a trial's folder keeps of its point. A value that loses a secret is also noted by its place."""
        keys = self.keys_of(point, resolved)
        stored = without_credentials(keys)
        record = {"label": label(stored), "keys": stored}
        places = {key: self._values_of(key).index(value) for key, value in keys.items() if value != stored[key]}
        return record | {"places": places} if places else record

    def point_of(self, record: dict[str, Any]) -> Keys:
        """The reverse of `record_of`, and the only way from a folder to a resolved: it refuses code that is not named."""
        point = dict(record["keys"])
        check_named(point, self.code, f"Trial {record['name']} of {self.base['name']}")
        for key, place in record.get("places", {}).items():
            point[key] = self._values_of(key)[place]
        return point

    def _values_of(self, key: str) -> list[Any]:
        """Those that a trial may have. A point that lacks the key takes the job's."""
        return [*self.space.values_of(key), self.base.get(key)]

    def candidates(self, scored: Sequence[tuple[Keys, float]], number: int) -> Iterator[tuple[Keys, ResolvedJob]]:
        """Points for trial `number`, best first. Some may have been tried."""
        yield from ((point, self.resolve(point)) for point in self.space.first)
        for point in proposals(self.space, scored, number, self.seed):
            try:
                yield point, self.resolve(point)
            except JobError as error:
                log.warning("Passing over a point. %s", error)


def label(point: Keys) -> str:
    return " ".join(as_overrides(without_credentials(point))) or "the job as it is"
