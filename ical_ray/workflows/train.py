"""`ical train`: resolve the job, preprocess, fit, and hand over the run folder, its report and its MLflow run."""

import logging
from collections.abc import Callable
from contextvars import copy_context
from functools import partial

from ical_ray.backends.choice import backend_for_training, warn_if_workers_will_not_pay
from ical_ray.backends.torch_state import default_torch_state
from ical_ray.config.given import JobSource, Overrides, given_keys, keys_for
from ical_ray.config.job import Job
from ical_ray.config.keys import Keys, keys_of, merged, nest, one_job, without_none
from ical_ray.config.registration import RegistryName, take_registry_name
from ical_ray.credentials import scrub
from ical_ray.data.dataset import Dataset
from ical_ray.data.warning_log import announce, announcing_once
from ical_ray.errors import StorageError
from ical_ray.io.paths import locate
from ical_ray.report.of_run import write_run_report
from ical_ray.report.sentences import describe_rows
from ical_ray.runs import checkpoints
from ical_ray.runs.abstention import abstention_on_test_rows
from ical_ray.runs.evaluation_data import unchanged_dataset
from ical_ray.runs.folder import Run
from ical_ray.runs.preprocessor import Preprocessor
from ical_ray.runs.progress import Progress
from ical_ray.runs.receiver import Receiver
from ical_ray.runs.records import TrainResult
from ical_ray.runs.resolved_job import ResolvedJob, resolve_job
from ical_ray.runs.resumption import warn_if_it_will_differ
from ical_ray.runs.summary import summarise_run
from ical_ray.runs.trainer import train_worker
from ical_ray.tracking.logger import MlflowLogger
from ical_ray.workflows.claims import claimed
from ical_ray.workflows.rerun import (
    check_code_is_named,
    check_same_data,
    earlier_run,
    implied_by_its_folder,
    names_data,
    store_precision,
    with_stored_keys,
)
from ical_ray.workflows.watch import running, watching

Show = Callable[[Progress], None]
log = logging.getLogger(__name__)


def train(job: JobSource, overrides: Overrides, show: Show = lambda progress: None) -> TrainResult:
    override_keys = given_keys(None, overrides)
    given = one_job(keys_for("train", merged(given_keys(job), override_keys)))
    given = implied_by_its_folder(job, override_keys) | given
    given, register_as = take_registry_name(given)
    with claimed(given) as claim, announcing_once():
        earlier = earlier_run(given)
        keys = with_stored_keys(given, earlier) if earlier else given
        if earlier and earlier.finished:
            return _repeat(given, keys, earlier, register_as)
        resolved = _resolve(given, keys, earlier)
        claim(resolved.job.name)
        logger = _fit(resolved, show)
        return _hand_over(logger, resolved.dataset, register_as, may_be_read_only=False)


def _resolve(given: Keys, keys: Keys, earlier: Run | None) -> ResolvedJob:
    check_code_is_named(given, keys)
    with default_torch_state():  # it builds the network, and loads its pretrained weights
        resolved = resolve_job(keys)
    for key in sorted(resolved.idle_keys & without_none(given).keys()):
        log.warning("%s has no effect on this job, given its other keys", key)
    if earlier:
        check_same_data(earlier, keys, [earlier.record()["data"]], [resolved.data_facts()])
    return resolved


def _repeat(given: Keys, keys: Keys, run: Run, register_as: RegistryName | None) -> TrainResult:
    """Give a finished run's result again. The data is read, and compared, only if the command names it."""
    dataset = _resolve(given, keys, run).dataset if names_data(given) else None
    log.info("%s has already finished", keys["name"])
    if store_precision(run, keys):
        write_run_report(run, dataset or unchanged_dataset(run))
    return _hand_over(MlflowLogger(Job.model_validate(nest(keys)), run), dataset, register_as, may_be_read_only=True)


def _fit(resolved: ResolvedJob, show: Show) -> MlflowLogger:
    job = resolved.job
    storage = locate(job.storage)
    run = Run(storage / job.name)
    _announce_job(resolved, run)
    logger = MlflowLogger(job, run)
    preprocessor = Preprocessor(storage)
    backend = backend_for_training(resolved, preprocessor)
    with running(backend, run, logger):
        placement = backend.place(job.scaling, storage)
        warn_if_workers_will_not_pay(resolved, placement)
        job = placement.applied_to(job)
        logger.keys = keys_of(job)
        data = preprocessor.train_data(resolved, backend, placement.use_gpu)
        warn_if_it_will_differ(run, job, resolved)
        run.begin(job, resolved.describe_data(data.vector_coverage), backend=backend.name)
        log.info("Training on %s", placement)
        receiver = Receiver(run, backend.open_channel())
        with watching(logger, ProgressFollower(receiver, show)), receiver, backend.keeping_room(placement, job.scaling):
            backend.fit(job, data, run, placement, partial(train_worker, channel=receiver.channel))
    return logger


def _hand_over(
    logger: MlflowLogger, dataset: Dataset | None, register_as: RegistryName | None, may_be_read_only: bool
) -> TrainResult:
    """Tidy a finished run's folder, give it its report, and bring MLflow up to date."""
    run = logger.run
    announce(run.warnings())
    run.checkpoints.remove_all()
    if not run.report:
        try:
            write_run_report(run, dataset)
        except StorageError as error:
            if not may_be_read_only:
                raise
            log.warning("The run has no report. %s", error)
    run_id = logger.sync("FINISHED")
    return TrainResult(
        **summarise_run(run),
        abstention=abstention_on_test_rows(run),
        backend=run.record().get("backend", "ray"),
        name=logger.keys["name"],
        run_dir=run.folder.uri,
        report=run.report,
        run_id=run_id,
        tracking_uri=scrub(logger.uri),
        model_uri=logger.model_uri,
        registered=logger.register(run, register_as),
    )


def _announce_job(resolved: ResolvedJob, run: Run) -> None:
    job = resolved.job
    opening = "Resuming" if run.started else "Run"
    penalty = f", λ = {job.loss.ical_lambda:g}" if job.loss.ical_lambda else ""
    log.info("%s %s: %s with %s%s", opening, job.name, job.model.name, job.loss.name, penalty)
    rows = describe_rows(resolved.split.sizes(), len(resolved.folds), resolved.split.tests_by_folds)
    log.info("%s classes; %s", f"{len(resolved.dataset.classes):,}", rows)
    description = resolved.spec.describe(keys_of(job))
    if description:
        log.info("%s", description)
    announce(resolved.warnings.as_list())


class ProgressFollower:
    """Each call shows the main worker's last report, and returns the epochs that the run folder holds."""

    def __init__(self, receiver: Receiver, show: Show) -> None:
        self.receiver = receiver
        self.show = show
        self.shown: Progress | None = None
        self.has_started = False
        self.is_resumed = bool(checkpoints.names_in(receiver.run.checkpoints))
        self.has_warned = False
        self.context = copy_context()  # the calls come from another thread, which must know what has been announced

    def __call__(self) -> object:
        progress = self.receiver.poll()
        if progress and progress != self.shown:
            if not self.shown or progress.attempt != self.shown.attempt:
                self._announce_start(progress)
            self.shown = progress
            self.show(progress)
            if progress.warning and not self.has_warned:
                self.context.run(announce, [progress.warning])
                self.has_warned = True
        return self.receiver.stored_history

    def _announce_start(self, progress: Progress) -> None:
        for notice in progress.notices:
            log.warning("%s", notice)
        place = f"step {progress.first_step:,} of {progress.steps:,}"
        # The first attempt may have failed between two looks.
        if self.has_started or (progress.first_step and not self.is_resumed):
            log.warning("A worker failed. Training has restarted from %s", place)
        elif progress.first_step:
            log.info("Going on from %s", place)
        self.has_started = True
