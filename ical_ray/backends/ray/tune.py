"""Ray Tune runs the trials of a comparison or a search.

What has been tried is known from the trials' folders alone, so Tune's own state is scratch and is never restored.
"""

import logging
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ray import tune
from ray.tune.search import Searcher

from ical_ray.backends.output import last_line
from ical_ray.backends.placement import Placement, place
from ical_ray.backends.ray.backend import RayBackend
from ical_ray.backends.ray.halving import Halving
from ical_ray.backends.ray.interrupts import interruptible
from ical_ray.backends.ray.nodes import can_grow, keeping_room, live_nodes
from ical_ray.backends.ray.shared_data import ObjectStore
from ical_ray.backends.ray.trial import FAILURES, Order, resources_of, run_trial
from ical_ray.environment import default_variables
from ical_ray.errors import IcalError, TrainingError
from ical_ray.io.paths import locate
from ical_ray.runs.preprocessor import Preprocessor
from ical_ray.runs.resumption import warn_if_it_will_differ
from ical_ray.studies.queue import Trial, TrialQueue

SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",  # a trial's last result has no score
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",
}
WORKERS_ASKED_OF_AN_AUTOSCALER = 8
log = logging.getLogger(__name__)


def run_trials(schedule: TrialQueue, backend: RayBackend) -> None:
    """Run trials until the schedule has no more. It takes one Tune run, but for two cases that each end one.

    A trial needs data that Ray Data has yet to prepare, for which it needs the cores. Or it needs other workers.
    """
    supply, waiting, announced = None, schedule.next(), None
    while waiting:
        supply = supply or ObjectStore(Preprocessor(locate(waiting.resolved.job.storage)), backend)
        wave = _Wave(schedule, supply, backend.is_embedded, waiting)
        schedule.preparing = True
        with keeping_room(wave.placement, wave.scaling):
            supply.share(waiting.resolved, wave.placement.use_gpu)
        schedule.preparing = False
        if wave.placement != announced:
            log.info("Each trial trains on %s, %d at a time", announced := wave.placement, wave.at_once)
        waiting = wave.run() or schedule.next()


class _Wave:
    def __init__(self, schedule: TrialQueue, supply: ObjectStore, embedded: bool, first: Trial) -> None:
        self.schedule, self.supply, self.embedded, self.nodes = schedule, supply, embedded, live_nodes()
        self.placement, self.max_failures = self.place(first), first.resolved.job.train.max_failures
        self.scaling, workers = first.resolved.job.scaling, self.placement.workers
        room, most = max(self.placement.room(self.nodes) // workers, 1), self.scaling.trials_at_once
        if not embedded and can_grow():  # trials that wait for a node are what makes it grow
            room = most or max(room, WORKERS_ASKED_OF_AN_AUTOSCALER // workers)
        self.at_once = min(room, most or room)
        self.error: IcalError | None = None
        self.waiting: Trial | None = first
        self.live: dict[str, Trial] = {}
        self.closed = False

    def place(self, trial: Trial) -> Placement:
        return place(trial.resolved.job.scaling, self.nodes, self.embedded, alone=False, waits=True)

    def run(self) -> Trial | None:
        """Returns the trial that did not fit in, if there is one."""
        try:
            with default_variables(**SETTINGS), keeping_room(self.placement, self.scaling), interruptible():
                self.tune()
        except Exception:
            if not self.error:
                raise
        if self.error:
            raise self.error
        return self.waiting

    @contextmanager
    def noting_errors(self) -> Iterator[None]:
        """Tune wraps what its searcher and callbacks raise in an error of its own."""
        try:
            yield
        except IcalError as error:
            self.error = self.error or error
            raise

    def tune(self) -> None:
        grace = self.schedule.grace
        with tempfile.TemporaryDirectory(prefix="ical-") as scratch:
            tune.Tuner(
                tune.with_resources(run_trial, resources_of(self.placement)),
                tune_config=tune.TuneConfig(
                    search_alg=_Feeder(self),
                    scheduler=Halving(grace, self.schedule.scored()) if grace else None,
                    num_samples=-1,
                    max_concurrent_trials=self.at_once,
                    reuse_actors=True,
                    trial_dirname_creator=lambda trial: trial.trial_id,
                ),
                run_config=tune.RunConfig(
                    name=f"ical-{uuid.uuid4().hex[:8]}",
                    storage_path=scratch,
                    verbose=0,
                    callbacks=[_Listener(self)],
                    failure_config=tune.FailureConfig(max_failures=self.max_failures),
                ),
            ).fit()
        if self.live or not self.closed:  # Tune answers Ctrl-C by returning
            raise KeyboardInterrupt

    def suggest(self, trial_id: str) -> Any:
        self.waiting = trial = self.waiting or self.schedule.next()
        if trial is None and self.live:
            return None  # what comes next may depend on those
        if (
            trial is None
            or self.place(trial) != self.placement
            or self.supply.preprocessor.pending_steps(trial.resolved)
        ):
            self.closed = True
            return Searcher.FINISHED
        self.waiting, self.live[trial_id] = None, trial
        job, rows = (
            self.placement.applied_to(trial.resolved.job),
            self.supply.share(trial.resolved, self.placement.use_gpu),
        )
        warn_if_it_will_differ(trial.run, job, trial.resolved)
        trial.run.begin(job, trial.resolved.describe_data(rows.vector_coverage), trial.about)
        reports = bool(self.schedule.grace) and not trial.with_test_rows
        return {"order": Order(job, trial.run, rows, self.placement, trial.with_test_rows, reports, trial.may_stop)}

    def ended(self, trial_id: str, error: TrainingError | None) -> None:
        with self.noting_errors():
            self.schedule.ended(self.live.pop(trial_id), error)


class _Unsaved:
    """Tune pickles its searcher and callbacks, and the wave holds all the data."""

    def __getstate__(self) -> dict[str, Any]:
        return {}


class _Feeder(_Unsaved, Searcher):
    def __init__(self, wave: _Wave) -> None:
        super().__init__()
        self.wave = wave

    def suggest(self, trial_id: str) -> Any:
        with self.wave.noting_errors():
            return self.wave.suggest(trial_id)

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The listener hears of it, with the error's text."""

    def save(self, checkpoint_path: str) -> None:
        """There is no state but the trials' folders."""


class _Listener(_Unsaved, tune.Callback):
    def __init__(self, wave: _Wave) -> None:
        self.wave = wave

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        failure = trial.last_result["failure"]
        self.wave.ended(trial.trial_id, FAILURES[trial.last_result["kind"]](failure) if failure else None)

    def on_trial_recover(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        log.warning("The worker of %s failed, and is restarted", self.wave.live[trial.trial_id].about["label"])

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        cause = last_line(trial.get_error())
        restarts = f"after {self.wave.max_failures} restarts (train.max_failures)"
        self.wave.ended(trial.trial_id, TrainingError(f"The worker failed, {restarts}: {cause}"))
