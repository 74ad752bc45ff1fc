"""`ical train`: job → read → prepare → fit → score → run folder → report → MLflow."""

import logging
from collections.abc import Callable
from contextvars import copy_context
from typing import Any

from ical_ray.config.given import JobSource, Overrides, given_keys, keys_for
from ical_ray.config.job import Job
from ical_ray.config.keys import Keys, keys_of, nest, one_job, without_none
from ical_ray.credentials import scrub
from ical_ray.data.warning_log import announce, announcing_once
from ical_ray.errors import StorageError
from ical_ray.io.paths import locate
from ical_ray.report.of_run import write_run_report
from ical_ray.report.sentences import hypotheses_of
from ical_ray.runs.folder import Run
from ical_ray.runs.progress import Progress
from ical_ray.runs.resolved_job import ResolvedJob, resolve_job
from ical_ray.runs.resumption import warn_if_it_will_differ
from ical_ray.tracking.logger import MlflowLogger
from ical_ray.workflows.claims import claimed
from ical_ray.workflows.rerun import check_code_is_named, check_same_data, earlier_run, names_data, with_stored_keys
from ical_ray.workflows.watch import on_ray, watching

log = logging.getLogger(__name__)


def train(
    job: JobSource, overrides: Overrides, show: Callable[[Progress], None] = lambda progress: None
) -> dict[str, Any]:
    with claimed(given := one_job(keys_for("train", given_keys(job, overrides)))) as claim, announcing_once():
        return _train(given, claim, show)


def _train(given: Keys, claim: Callable[[str], None], show: Callable[[Progress], None]) -> dict[str, Any]:
    keys = given
    if earlier := earlier_run(given):
        keys = with_stored_keys(given, earlier)
    dataset, was_finished = None, bool(earlier and earlier.finished)
    if not was_finished or names_data(given):
        check_code_is_named(given, keys)
        dataset = (resolved := resolve_job(keys)).dataset
        for key in sorted(resolved.idle_keys & without_none(given).keys()):
            log.warning("%s has no effect on this job, given its other keys", key)
        if earlier:
            check_same_data(earlier, keys, [earlier.record()["data"]], [resolved.data_facts()])
    if earlier and earlier.finished:
        log.info("%s has already finished", keys["name"])
        mirror = MlflowLogger(Job.model_validate(nest(keys)), earlier)
    else:
        claim(resolved.job.name)
        mirror = _run_on_ray(resolved, show)

    run = mirror.run
    announce(run.warnings())
    run.checkpoints.remove_all()
    if not run.report:
        try:
            write_run_report(run, dataset)
        except StorageError as error:
            if not was_finished:  # which may be printed from storage that is read-only
                raise
            log.warning("The run has no report. %s", error)
    return run.summary() | {
        "name": mirror.keys["name"],
        "run_dir": run.folder.uri,
        "report": run.report,
        "run_id": mirror.sync("FINISHED"),
        "tracking_uri": scrub(mirror.uri),
        "model_uri": mirror.model_uri,
    }


def _run_on_ray(resolved: ResolvedJob, show: Callable[[Progress], None]) -> MlflowLogger:
    job, storage = resolved.job, locate(resolved.job.storage)
    run = Run(storage / job.name)
    _announce(resolved, run)
    with on_ray(run, mirror := MlflowLogger(job, run)) as embedded:
        from ical_ray.backends.ray.nodes import admit, keeping_room
        from ical_ray.backends.ray.supply import Supply

        (placement,) = admit([job.scaling], storage, embedded, alone=True)
        job = placement.applied_to(job)
        mirror.keys = keys_of(job)
        with keeping_room(placement, job.scaling):
            examples = Supply(storage).examples(resolved, placement.use_gpu)
        warn_if_it_will_differ(run, job, resolved)
        run.begin(job, resolved.describe_data() | {"vector_coverage": examples.vector_coverage})
        log.info("Training on %s", placement)
        with watching(mirror, _follower(run, show)):
            from ical_ray.backends.ray.train import fit

            with keeping_room(placement, job.scaling):
                fit(job, examples, run, placement, ray_outlives_it=not embedded)
    return mirror


def _announce(resolved: ResolvedJob, run: Run) -> None:
    job, split = resolved.job, resolved.split
    penalty = f", λ = {job.loss.ical_lambda:g}" if job.loss.ical_lambda else ""
    log.info(
        "%s %s: %s with %s%s", "Resuming" if run.started else "Run", job.name, job.model.name, job.loss.name, penalty
    )
    sizes = (f"{len(rows):,}" for rows in (resolved.dataset.classes, split.train, split.val, split.test))
    log.info("%s classes; %s training, %s validation and %s test rows", *sizes)
    if job.hypotheses:
        log.info("HCP on %s", hypotheses_of(keys_of(job)))
    announce(resolved.warnings.as_list())


def _follower(run: Run, show: Callable[[Progress], None]) -> Callable[[], object]:
    shown, warned, starts = Progress.read(run), False, 0
    context = copy_context()  # `look` runs in another thread, and shares what has been announced

    def look() -> object:
        nonlocal shown, warned, starts
        if (progress := Progress.read(run)) and progress != shown:
            if not shown or progress.attempt != shown.attempt:
                _announce_start(progress, is_restart=bool(starts))
                starts += 1
            show(shown := progress)
            if progress.warning and not warned:
                context.run(announce, [progress.warning])
                warned = True
        return shown and shown.latest

    return look


def _announce_start(progress: Progress, is_restart: bool) -> None:
    for notice in progress.notices:
        log.warning("%s", notice)
    place = f"step {progress.first_step:,} of {progress.steps:,}"
    if is_restart:
        log.warning("A worker failed. Training has restarted from %s", place)
    elif progress.first_step:
        log.info("Going on from %s", place)
