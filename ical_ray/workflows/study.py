"""The steps that `compare` and `tune` share: opening the folder, running the trials, and handing over the findings."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from ical_ray.backends.trial_placement import TrialPlacer, scalings_of
from ical_ray.config.defaults import fresh_name, storage_of
from ical_ray.config.keys import Keys, keys_of, without_credentials, without_none
from ical_ray.credentials import scrub
from ical_ray.data.warning_log import announce, announcing_once
from ical_ray.io.paths import locate
from ical_ray.runs.records import Places
from ical_ray.runs.resolved_job import ResolvedJob
from ical_ray.studies.folder import Study
from ical_ray.studies.held import HeldStudy
from ical_ray.studies.progress import StudyFollower, StudyProgress
from ical_ray.studies.queue import TrialQueue
from ical_ray.studies.records import StudyFacts, Verb
from ical_ray.tracking.logger import StudyLogger
from ical_ray.workflows.claims import claimed
from ical_ray.workflows.rerun import MAY_DIFFER, check_same_data, earlier_study, is_same, refuse, with_stored_study_keys
from ical_ray.workflows.watch import running, watching

Show = Callable[[StudyProgress], None]
log = logging.getLogger(__name__)


@contextmanager
def open_study(given: Keys, verb: Verb) -> Iterator[tuple[Study, Keys]]:
    """Hold the study's name for the block, and give its folder and its keys. A stored study adds to the keys."""
    with claimed(given) as claim, announcing_once():
        earlier = earlier_study(given, verb)
        if earlier:
            keys = with_stored_study_keys(given, earlier)
        else:
            keys = without_none(given)
            keys = {"name": fresh_name(keys, verb), "storage": storage_of(given)} | keys
            claim(keys["name"])
        yield HeldStudy(earlier.folder if earlier else locate(keys["storage"]) / keys["name"]), keys


def gather_facts(resolved_jobs: Sequence[ResolvedJob], settings: Keys) -> StudyFacts:
    """Return the jobs' data and the keys that they all share. `settings` holds the study's keys, such as its folds."""
    jobs = [without_credentials(keys_of(resolved.job)) for resolved in resolved_jobs]
    shared = {key: value for key, value in jobs[0].items() if all(job.get(key) == value for job in jobs)}
    return StudyFacts(data=[resolved.data_facts() for resolved in resolved_jobs], shared=shared | settings)


def check_same_facts(study: Study, keys: Keys, facts: StudyFacts) -> None:
    """Refuse to go on with a stored study whose data has changed, or an unfinished one whose defaults have."""
    if not study.started:
        return
    record = study.record()
    check_same_data(study, keys, record["data"], facts["data"])
    changes = []
    for key, stored in record["shared"].items():
        current = facts["shared"].get(key)
        if not key.startswith(MAY_DIFFER) and not is_same(current, stored):
            changes.append(f"the default of {key} was {stored} and is now {current}")
    if changes and not study.finished:
        refuse(study, changes)


def run_study(
    logger: StudyLogger,
    queue: TrialQueue,
    resolved_jobs: Sequence[ResolvedJob],
    *,
    warnings: list[str],
    begin: Callable[[], None],
    conclude: Callable[[], None],
    show: Show,
) -> None:
    """Run the queue's trials on Ray Tune.

    Args:
        resolved_jobs: the kinds of job among the trials. The cluster must have room for each.
        warnings: about the data.
        begin: claims the folder, once the cluster is known to have that room.
        conclude: writes the findings, after the last trial.
    """
    announce(warnings)
    scalings = [scaling for resolved in resolved_jobs for scaling in scalings_of(resolved.job)]
    if any(scaling.backend == "local" for scaling in scalings):
        log.warning("scaling.backend=local has no effect here: comparisons and searches always run on Ray Tune")
    # Ray is imported late, so that a job that is refused need not wait for it.
    from ical_ray.backends.ray.backend import RayBackend
    from ical_ray.backends.ray.nodes import can_grow, live_nodes

    backend = RayBackend()
    with running(backend, queue.study, logger):
        placement, *_ = backend.admit(scalings, locate(logger.storage), alone=False)
        nodes = live_nodes(tries_gpus=any(scaling.use_gpu is not False for scaling in scalings))
        trials_left = None if queue.total is None else queue.total - queue.done
        placer = TrialPlacer(nodes, not backend.is_embedded and can_grow(), trials_left)
        queue.workers = max(placement.room(nodes), 1)
        queue.use_gpu = placement.use_gpu
        queue.open_channel = backend.open_channel
        begin()
        queue.study.write_warnings(warnings)
        with watching(logger, StudyFollower(queue, show)):
            from ical_ray.backends.ray.tune import run_trials

            try:
                run_trials(queue, backend, placer)
            finally:
                for trial in queue.running:  # one may have finished just before Ctrl-C
                    queue.collect(trial)
            conclude()


def hand_over(logger: StudyLogger) -> tuple[list[str], Places]:
    """Bring MLflow up to date with a concluded study, and return its warnings and where it can be found."""
    study = logger.study
    warnings = study.warnings()
    announce(warnings)
    run_id = logger.sync("FINISHED")
    places = Places(
        name=logger.keys["name"],
        run_dir=study.folder.uri,
        report=study.report,
        run_id=run_id,
        tracking_uri=scrub(logger.uri),
    )
    return warnings, places
