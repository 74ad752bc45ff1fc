"""Ray Tune runs the trials of a comparison or a search.

What has been tried is known from the trials' folders alone, so Tune's own state is scratch and is never restored.
"""

import logging
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.search import Searcher

from ical_ray.backends.choice import prepares_on_ray, warn_if_workers_will_not_pay
from ical_ray.backends.deadline import OverdueError, WithDeadline
from ical_ray.backends.local import LocalBackend
from ical_ray.backends.output import last_line
from ical_ray.backends.placement import Placement
from ical_ray.backends.ray.backend import RayBackend
from ical_ray.backends.ray.gpus import avoiding_faulty_nodes
from ical_ray.backends.ray.halving import Halving
from ical_ray.backends.ray.interrupts import interruptible
from ical_ray.backends.ray.nodes import keeping_room, live_nodes
from ical_ray.backends.ray.shared_data import ObjectStore, SharedData
from ical_ray.backends.ray.trial import actor_resources, error_in, run_trial
from ical_ray.backends.trial_placement import TrialPlacer
from ical_ray.environment import default_variables, in_notebook
from ical_ray.errors import IcalError, TrainingError
from ical_ray.io.paths import locate
from ical_ray.pipelines.steps import BlockMapper
from ical_ray.runs.preprocessor import Preprocessor
from ical_ray.runs.resolved_job import ResolvedJob
from ical_ray.runs.resumption import warn_if_it_will_differ
from ical_ray.studies.queue import TrialQueue
from ical_ray.studies.trial import Trial

TUNE_VARIABLES = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",  # a trial's last result has no score
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",
}
WORKERS_ASKED_OF_AN_AUTOSCALER = 8
log = logging.getLogger(__name__)


def run_trials(queue: TrialQueue, backend: RayBackend, placer: TrialPlacer) -> None:
    """Run trials until the queue has no more.

    That takes one Tune experiment, unless a trial needs other workers than those before it, or data that Ray Data has
    yet to preprocess, for which it needs the cores. Such a trial begins a new experiment.
    """
    trial = queue.next()
    if trial is None:
        return
    preprocessor = Preprocessor(locate(trial.job.storage))
    store = ObjectStore(preprocessor, partial(_mapper_for, backend, preprocessor, queue))
    announced_placement = None
    while trial:
        experiment = _Experiment(queue, store, placer, first=trial)
        placement = experiment.placement
        if not _prepare(trial, queue, store, placer.prepares_on_gpu(trial.job)):
            trial = queue.next()
            continue

        if placement != announced_placement:
            log.info("Each trial trains on %s, %d at a time", placement, experiment.trials_at_once)
            warn_if_workers_will_not_pay(queue.resolved_job(trial), placement)
            announced_placement = placement
        experiment.run()
        trial = experiment.waiting or queue.next()


def _mapper_for(backend: RayBackend, preprocessor: Preprocessor, queue: TrialQueue, job: ResolvedJob) -> BlockMapper:
    """Return what preprocesses a job. Ray Data's start would take most of the time of one that `train` runs locally."""
    is_local = backend.is_embedded and not prepares_on_ray(job, preprocessor)
    return WithDeadline(LocalBackend() if is_local else backend, queue.is_overdue)


def _prepare(trial: Trial, queue: TrialQueue, store: ObjectStore, use_gpu: bool) -> bool:
    """Preprocess the trial's data, and return whether the trial can start. If not, the queue is told why."""
    queue.is_preparing = True
    try:
        if not queue.is_overdue():
            store.share(queue.resolved_job(trial), use_gpu)
            return True
    except OverdueError:
        pass
    except IcalError as error:
        queue.record_unprepared(trial, error)
        return False
    finally:
        queue.is_preparing = False
    queue.record_overdue(trial)
    return False


class _Experiment:
    """One call of `Tuner.fit`, for the trials in a row that need the same workers and whose data is preprocessed."""

    def __init__(self, queue: TrialQueue, store: ObjectStore, placer: TrialPlacer, first: Trial) -> None:
        self.queue = queue
        self.store = store
        self.placer = placer
        self.scaling = first.job.scaling
        self.max_failures = first.job.train.max_failures
        self.placement = self._place(first)
        self.trials_at_once = self._count_trials_at_once()

        self.waiting: Trial | None = first  # taken from the queue, and not yet given to Tune
        self.running: dict[str, Trial] = {}  # by Tune's id
        self.data: dict[str, SharedData] = {}  # of those
        self.is_closed = False  # whether Tune has been told that no more trials will come
        self.is_overdue = False  # whether Tune has been told to stop its trials
        self.error: IcalError | None = None

    def run(self) -> None:
        """Run trials while they fit this experiment. The first that does not is left in `waiting`."""
        try:
            with default_variables(**TUNE_VARIABLES), keeping_room(self.placement, self.scaling), interruptible():
                self._fit()
        except Exception:
            if not self.error:
                raise
        if self.error:
            raise self.error
        for trial in self.running.values():
            self.queue.record_overdue(trial)

    # What Tune calls, through the searcher and the callback

    def suggest(self, trial_id: str) -> dict[str, Any] | str | None:
        """Return the next trial's config, None for Tune to ask again later, or `Searcher.FINISHED`."""
        with self._keeping_errors():
            if self.waiting is None:
                self.waiting = self.queue.next()
            trial = self.waiting
            if trial is None and self.running:
                return None  # what comes next may depend on how those end
            if trial is None or not self._can_run(trial):
                self.is_closed = True
                return Searcher.FINISHED
            self.waiting = None
            self.running[trial_id] = trial
            return {"trial": self._begin(trial_id, trial), "placement": self.placement}

    def record_end(self, trial_id: str, error: TrainingError | None, seconds: float | None = None) -> None:
        self.data.pop(trial_id).release()
        with self._keeping_errors():
            self.queue.record_end(self.running.pop(trial_id), error, seconds)

    def must_stop(self) -> bool:
        """Whether Tune is to end the running trials' actors, even within an epoch, because their time is up."""
        if self.running and self.queue.is_overdue():
            if self.placement.workers == 1:
                self.is_overdue = True
            else:  # Ray Train would keep the cores of a trial whose actor is killed, so these end their epochs
                for trial in self.running.values():
                    trial.channel.tell_to_stop()
        return self.is_overdue

    @contextmanager
    def _keeping_errors(self) -> Iterator[None]:
        """Keep the block's error for `run` to raise, since Tune wraps it in an error of its own."""
        try:
            yield
        except IcalError as error:
            self.error = self.error or error
            raise

    # The steps

    def _place(self, trial: Trial) -> Placement:
        return avoiding_faulty_nodes(self.placer.place(self.queue.resolved_job(trial)))

    def _count_trials_at_once(self) -> int:
        workers = self.placement.workers
        limit = self.scaling.trials_at_once
        room = max(self.placement.room(live_nodes(self.placement.use_gpu)) // workers, 1)
        if self.placer.can_grow:  # trials that wait for a node are what makes the cluster grow
            return limit or max(room, WORKERS_ASKED_OF_AN_AUTOSCALER // workers)
        return min(room, limit) if limit else room

    def _can_run(self, trial: Trial) -> bool:
        if not self.placement.suits(self._place(trial)):
            return False
        return not self.store.preprocessor.pending_steps(self.queue.resolved_job(trial))

    def _begin(self, trial_id: str, trial: Trial) -> Trial:
        """Claim the trial's folder, and return the trial as its actor gets it: with its workers and its data."""
        resolved = self.queue.resolved_job(trial)
        job = self.placement.applied_to(trial.job)
        data = self.store.share(resolved, self.placer.prepares_on_gpu(trial.job))
        self.data[trial_id] = data
        warn_if_it_will_differ(trial.run, job, resolved)
        trial.run.begin(job, resolved.describe_data(data.vector_coverage), trial.info)
        return replace(trial, job=job, data=data)

    def _fit(self) -> None:
        grace = self.queue.grace
        tune_config = tune.TuneConfig(
            search_alg=_QueueSearcher(self),
            scheduler=Halving(grace, self.queue.study.finished_trials()) if grace else None,
            num_samples=-1,
            max_concurrent_trials=self.trials_at_once,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: trial.trial_id,
        )
        trainable = tune.with_resources(run_trial, actor_resources(self.placement))
        with tempfile.TemporaryDirectory(prefix="ical-") as scratch:
            run_config = tune.RunConfig(
                name=f"ical-{uuid.uuid4().hex[:8]}",
                storage_path=scratch,
                verbose=0,
                # Tune's own reporter for notebooks would clear the cell's output.
                progress_reporter=tune.CLIReporter() if in_notebook() else None,
                stop=_DeadlineStopper(self),
                callbacks=[_QueueCallback(self)],
                failure_config=tune.FailureConfig(max_failures=self.max_failures),
            )
            tune.Tuner(trainable, tune_config=tune_config, run_config=run_config).fit()
        has_ended = self.is_overdue or (self.is_closed and not self.running)
        if not has_ended:  # Tune answers Ctrl-C by returning
            raise KeyboardInterrupt


class _PickledEmpty:
    """Tune pickles its searcher and callbacks, and through the experiment they would carry all the data."""

    def __getstate__(self) -> dict[str, Any]:
        return {}


class _QueueSearcher(_PickledEmpty, Searcher):
    """Gives Tune the queue's trials."""

    def __init__(self, experiment: _Experiment) -> None:
        super().__init__()
        self.experiment = experiment

    def suggest(self, trial_id: str) -> Any:
        return self.experiment.suggest(trial_id)

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """Do nothing. The callback hears of it too, and with the error's text."""

    def save(self, checkpoint_path: str) -> None:
        """Do nothing. There is no state but the trials' folders."""


class _DeadlineStopper(_PickledEmpty, tune.Stopper):
    """Ends the experiment when the time for trials is up."""

    def __init__(self, experiment: _Experiment) -> None:
        self.experiment = experiment

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self.experiment.must_stop()


class _QueueCallback(_PickledEmpty, tune.Callback):
    """Tells the queue how each trial ends. Each method's `trial` is Tune's."""

    def __init__(self, experiment: _Experiment) -> None:
        self.experiment = experiment

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self.experiment.record_end(trial.trial_id, error_in(trial.last_result), trial.last_result.get("seconds"))

    def on_trial_recover(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        label = self.experiment.running[trial.trial_id].info["label"]
        log.warning("The worker of %s failed, and is restarted", label)

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        cause = last_line(Path(trial.error_file).read_text())  # `get_error` reads a copy that is made later
        restarts = f"after {self.experiment.max_failures} restarts (train.max_failures)"
        self.experiment.record_end(trial.trial_id, TrainingError(f"The worker failed, {restarts}: {cause}"))
