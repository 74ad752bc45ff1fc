"""The search that needs no space file. The job's pipeline offers the candidates, and this adds the losses."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property

from ical_ray.config.keys import Keys, keys_of
from ical_ray.config.space import Choice, Dimensions, Range
from ical_ray.config.space_file import BUILT_IN
from ical_ray.errors import JobError
from ical_ray.pipelines.candidates import Candidate
from ical_ray.runs.records import TrialInfo
from ical_ray.runs.resolved_job import ResolvedJob
from ical_ray.studies.sampler import proposals
from ical_ray.studies.search import Search, label_of

DEFAULT_MINUTES = 20.0
# Each is tried only with a task and a model that take it.
OTHER_LOSSES: list[Keys] = [{"loss.name": "label-smoothing"}, {"loss.name": "softmax"}, {"loss.name": "asymmetric"}]
LAMBDAS: list[Keys] = [{"loss.lambda": 0.1}, {"loss.lambda": 1.0}]
MARGINS: list[Keys] = [{"loss.name": "lsoftmax", "loss.margin": margin} for margin in (2, 4)]
LAMBDA_RANGE = Range(kind="log_uniform", low=0.01, high=10)


class BuiltInSearch(Search):
    """The job as it is comes first, as the control. No trial changes a key that the user has given.

    Only the control is resolved at the start, so that no other model is downloaded before its turn.
    """

    def __init__(self, keys: Keys) -> None:
        super().__init__(keys, BUILT_IN)
        self.control = self.resolved_jobs[0]
        self.control_keys = keys_of(self.control.job)
        self.offer = self.control.spec.candidates(self.control.job)
        self.space = self.space.model_copy(update={"dimensions": self._free_dimensions()})

    def default_trials(self) -> int | None:
        return None

    @property
    def minutes(self) -> float | None:
        return self.settings.minutes or (None if self.settings.trials else DEFAULT_MINUTES)

    def overrides_of(self, point: Keys) -> Keys:
        """A given λ is fixed, so it joins every loss."""
        return point

    def planned(self) -> list[Candidate]:
        lambdas = LAMBDAS if self._may_add_ical else []
        settings = [*self.offer.settings, *self._other_losses, *lambdas, *self._margins]
        candidates = [Candidate({}), *map(Candidate, settings), *self.offer.costly]
        return [candidate for candidate in candidates if self._keeps_given_keys(candidate.keys)]

    def sampled(self, scored: Sequence[tuple[Keys, float]], number: int) -> Iterator[tuple[Keys, ResolvedJob]]:
        """Yield the sampler's points, on the backbone that leads. A point has only the keys that it changes."""
        backbone = self._leading_backbone(scored)
        for proposal in proposals(self.space, scored, number, self.seed):
            point = backbone | {key: value for key, value in proposal.items() if value != self.control_keys.get(key)}
            with suppress(JobError):  # the dimensions are drawn apart, and not every combination is a job
                yield point, self.resolve(point)

    def info_of(self, name: str, point: Keys, resolved: ResolvedJob) -> TrialInfo:
        return TrialInfo(name=name, label=label_of(point), keys=point)

    def _points_to_check(self) -> list[Keys]:
        return [{}]

    def _leading_backbone(self, scored: Sequence[tuple[Keys, float]]) -> Keys:
        """Return the keys that give the best trial's features. Fine-tuning has none, and costs too much to sample."""
        frozen = [(keys, score) for keys, score in scored if keys["model.freeze"]]
        best_keys, _ = max(frozen, key=lambda trial: trial[1], default=({}, 0.0))
        backbones = [candidate.keys for candidate in self.offer.costly if candidate.feature_passes]
        return next((keys for keys in backbones if keys.items() <= best_keys.items()), {})

    # What the given keys leave open

    def _keeps_given_keys(self, point: Keys) -> bool:
        return all(self.base_keys.get(key, value) == value for key, value in point.items())

    @property
    def _may_add_ical(self) -> bool:
        """Whether λ is open. The term would make another loss of one that the user has named."""
        return "loss.lambda" not in self.base_keys and self.base_keys.get("loss.name", "ical") == "ical"

    @cached_property
    def _other_losses(self) -> list[Keys]:
        return [point for point in OTHER_LOSSES if self._is_possible(point)]

    @cached_property
    def _margins(self) -> list[Keys]:
        return [point for point in MARGINS if self._is_possible(point)]

    def _is_possible(self, point: Keys) -> bool:
        if not self._keeps_given_keys(point):
            return False
        try:
            self.job_of(point)
        except JobError:
            return False
        return True

    def _free_dimensions(self) -> Dimensions:
        """Return the pipeline's dimensions and the loss's, without those whose key is given."""
        losses: dict[str, Dimensions] = {self.control.job.loss.name: {}}
        losses |= {point["loss.name"]: {} for point in self._other_losses}
        if self._may_add_ical:
            losses["ical"] = {"loss.lambda": LAMBDA_RANGE}
        if self._margins and "loss.margin" not in self.base_keys:
            losses["lsoftmax"] = {"loss.margin": Choice(kind="choice", values=[2, 3, 4], branches=[{}, {}, {}])}
        dimensions = {key: value for key, value in self.offer.dimensions.items() if key not in self.base_keys}
        return dimensions | {"loss.name": Choice(kind="choice", values=list(losses), branches=list(losses.values()))}
