"""The steps that `compare` and `tune` share: opening the folder, running the trials, and handing over the findings."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ical_ray.config.defaults import fresh_name, storage_of
from ical_ray.config.keys import Keys, keys_of, without_credentials, without_none
from ical_ray.credentials import scrub
from ical_ray.data.warning_log import announce, announcing_once, distinct
from ical_ray.io.paths import locate
from ical_ray.runs.progress import Pace, Progress, StudyProgress
from ical_ray.runs.resolved_job import ResolvedJob
from ical_ray.studies.folder import Study
from ical_ray.studies.queue import TrialQueue
from ical_ray.studies.warnings import store_warnings, stored_warnings
from ical_ray.tracking.logger import StudyLogger
from ical_ray.workflows.claims import claimed
from ical_ray.workflows.rerun import MAY_DIFFER, check_same_data, earlier_study, is_same, refuse, with_stored_study_keys
from ical_ray.workflows.watch import running, watching

Show = Callable[[StudyProgress], None]
log = logging.getLogger(__name__)


@contextmanager
def open_study(given: Keys, verb: str) -> Iterator[tuple[Study, Keys]]:
    with claimed(given) as claim, announcing_once():
        if study := earlier_study(given, verb):
            yield study, with_stored_study_keys(given, study)
            return
        keys = {"name": fresh_name(without_none(given), verb), "storage": storage_of(given)} | without_none(given)
        claim(keys["name"])
        yield Study(locate(keys["storage"]) / keys["name"]), keys


def facts_of(study: Study, keys: Keys, resolved_jobs: Sequence[ResolvedJob], settings: Keys) -> dict[str, Any]:
    """For the record: the data of these resolved_jobs, and the keys that all share. A study that goes on must keep both."""
    jobs = [without_credentials(keys_of(resolved.job)) for resolved in resolved_jobs]
    shared = {key: value for key, value in jobs[0].items() if all(job.get(key) == value for job in jobs)} | settings
    data = [resolved.data_facts() for resolved in resolved_jobs]
    if study.started:
        check_same_data(study, keys, study.record()["data"], data)
        changed = [
            f"the default of {key} was {value} and is now {shared.get(key)}"
            for key, value in study.record()["shared"].items()
            if not key.startswith(MAY_DIFFER) and not is_same(shared.get(key), value)
        ]
        if changed and not study.finished:
            refuse(study, changed)
    return {"data": data, "shared": shared}


def run_study(
    mirror: StudyLogger,
    schedule: TrialQueue,
    resolved_jobs: Sequence[ResolvedJob],
    begin: Callable[[], None],
    conclude: Callable[[], None],
    show: Show,
    warnings: list[str] | None = None,
) -> None:
    """`begin` claims the folder once the cluster is known to hold every one of `resolved_jobs`.

    `warnings` are about the data. Without them, they are those of the resolved_jobs.
    """
    if warnings is None:
        warnings = distinct(warning for resolved in resolved_jobs for warning in resolved.warnings.as_list())
    announce(warnings)
    # A job that is refused need not wait for Ray's import.
    from ical_ray.backends.ray.backend import RayBackend
    from ical_ray.backends.ray.nodes import admit

    backend = RayBackend()
    with running(backend, schedule.study, mirror):
        admit(
            [resolved.job.scaling for resolved in resolved_jobs],
            locate(mirror.storage),
            backend.is_embedded,
            alone=False,
        )
        begin()
        store_warnings(schedule.study, warnings)
        with watching(mirror, _follower(schedule, show)):
            from ical_ray.backends.ray.tune import run_trials

            run_trials(schedule, backend)
            conclude()


def outcome(mirror: StudyLogger) -> dict[str, Any]:
    study = mirror.study
    warnings = stored_warnings(study)
    announce(warnings)
    return study.findings() | {
        "warnings": warnings,
        "name": mirror.keys["name"],
        "run_dir": study.folder.uri,
        "report": study.report,
        "run_id": mirror.sync("FINISHED"),
        "tracking_uri": scrub(mirror.uri),
    }


def _follower(schedule: TrialQueue, show: Show) -> Callable[[], object]:
    pace, said, stepped = Pace(), set[str](), False

    def look() -> object:
        nonlocal stepped
        under_way = [progress for trial in schedule.running if (progress := Progress.read(trial.run))]
        for notice in {notice for progress in under_way for notice in progress.notices} - said:
            log.warning("%s", notice)
            said.add(notice)
        work = min(schedule.done + sum(each.step / each.steps for each in under_way), schedule.trials)
        if stepped := stepped or bool(under_way):
            pace.note(time.monotonic(), work, paused=schedule.preparing)
        left = pace.seconds_for(schedule.trials - work)
        show(StudyProgress(schedule.done, schedule.trials, work / schedule.trials, left))
        return schedule.done, [each.latest for each in under_way]

    return look
