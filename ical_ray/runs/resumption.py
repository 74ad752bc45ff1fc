"""Whether a run that is resumed can still end as it would have unbroken."""

import logging

from ical_ray.config.job import Job
from ical_ray.config.keys import keys_of, nest
from ical_ray.runs import checkpoints
from ical_ray.runs.folder import Run
from ical_ray.runs.resolved_job import ResolvedJob

_KEYS_THAT_CHANGE_THE_ARITHMETIC = ("scaling.workers", "scaling.use_gpu", "scaling.cpus_per_worker")
log = logging.getLogger(__name__)


def warn_if_it_will_differ(run: Run, job: Job, resolved: ResolvedJob) -> None:
    """Warn of changed keys that move the result. `job` has its workers filled in, and the run has yet to store it."""
    if not run.started or not checkpoints.names_in(run.checkpoints):
        return
    before = run.keys()
    now = keys_of(job)
    changed = [key for key in _KEYS_THAT_CHANGE_THE_ARITHMETIC if before.get(key) != now.get(key)]
    as_stored = resolved.with_keys("scaling", **nest(before)["scaling"])
    was_streamed = "scaling.stream_above_mb" in before and as_stored.is_streamed
    if was_streamed != resolved.is_streamed:
        changed.append("scaling.stream_above_mb")
    if changed:
        changes = " and ".join(f"{key} was {before.get(key, 'unset')} and is now {now[key]}" for key in changed)
        log.warning("%s, so the result in %s will differ from an unbroken run's", changes, run.folder)
