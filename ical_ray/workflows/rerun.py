"""Running again: a name stands for one job on one body of data."""

import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from pydantic import TypeAdapter, ValidationError

from ical_ray.audits.folder import Audit
from ical_ray.config.defaults import storage_of
from ical_ray.config.given import JobSource
from ical_ray.config.keys import (
    MEANING_OF_ABSENT,
    Keys,
    absolute,
    is_free_form,
    keys_marked,
    without_credentials,
    without_none,
)
from ical_ray.config.marks import Mark
from ical_ray.config.own_code import check_named, code_named_in
from ical_ray.environment import JOB_DIRECTORY
from ical_ray.errors import JobError
from ical_ray.io.paths import Location, locate
from ical_ray.runs import abstention
from ical_ray.runs.folder import Run
from ical_ray.runs.stored import JOB, LOG, Stored
from ical_ray.studies.folder import Study

MAY_DIFFER = keys_marked(Mark.MAY_DIFFER)  # keys and sections' prefixes, for `key.startswith`
MAY_GROW = ("tune.trials", "tune.minutes")
_DATA_PATHS = keys_marked(Mark.DATA_FILES)
_MODEL_PATHS = keys_marked(Mark.MODEL_FILES)
# What to tell the user if a fingerprint differs from the stored one.
_FINGERPRINT_CHANGES = {
    "fingerprint": "the content of the data ({paths}) has changed",
    "vectors_fingerprint": "model.vectors holds other vectors",
    "weights_fingerprint": "the pretrained weights of model.name have changed",
    "proposals_fingerprint": "the model in hypotheses.model_dir or hypotheses.edge_model is another",
    "code_fingerprint": "the code of a py: model or loss has changed",
}
log = logging.getLogger(__name__)


def implied_by_its_folder(job: JobSource, overrides: Keys) -> Keys:
    """Return what a job file means by the keys that it lacks, if it lies in a folder of format 1 and keeps its data."""
    if not isinstance(job, str | os.PathLike) or any(key in overrides for key in ("data.name", "data.path")):
        return {}
    path = Path(absolute(os.fspath(job)))
    folder = locate(str(path.parent))
    for stored in Study(folder), Run(folder):
        if path.name == JOB and stored.started and stored.record()["format"] == 1:
            log.info("%s is of format 1, and trains by that release's rules and defaults", path)
            return MEANING_OF_ABSENT
    return {}


def earlier_run(given: Keys) -> Run | None:
    """Return the run that already has the given name, if there is one."""
    folder = _earlier_folder(given, "train")
    return Run(folder) if folder else None


def earlier_audit(given: Keys) -> Audit | None:
    """Return the audit that already has the given name, if there is one."""
    folder = _earlier_folder(given, "audit")
    return Audit(folder) if folder else None


def earlier_study(given: Keys, verb: str) -> Study | None:
    """Return the comparison or search that already has the given name, if there is one."""
    folder = _earlier_folder(given, verb)
    return Study(folder) if folder else None


def _earlier_folder(given: Keys, verb: str) -> Location | None:
    """Return the folder in which `verb` began work under this name. Refuse one that holds anything else."""
    if not given.get("name"):
        return None
    folder = locate(storage_of(given)) / given["name"]
    made_by = _verb_that_made(folder)
    if not made_by and set(folder.names()) - {LOG}:
        raise JobError(f"{folder} exists and is not a run. Choose another name.")
    if made_by and made_by != verb:
        raise JobError(f"{folder} was made by `ical {made_by}`, not `ical {verb}`. Choose another name.")
    return folder if made_by else None


def _verb_that_made(folder: Location) -> str | None:
    study = Study(folder)
    if study.started:
        return study.record()["verb"]
    run = Run(folder)
    return run.record().get("verb", "train") if run.started else None


def names_data(given: Keys) -> bool:
    """Whether any key names data. If none does, finished work is shown without its data, which may be elsewhere."""
    return any(key.startswith(("data.", *_MODEL_PATHS, "compare.data")) for key in given)


def check_code_is_named(given: Keys, keys: Keys) -> None:
    """Refuse `py:` code that only the stored job names, since a run's folder may come from anyone."""
    check_named(keys, code_named_in(given), keys.get("name", "The job"))


def with_stored_keys(given: Keys, run: Run) -> Keys:
    """Return the stored job under the given keys, which may differ from it only in where and on what it runs."""
    stored = run.keys()
    given = without_none(given)
    run.record()  # which refuses a newer format
    _check_same_keys(run, given, stored)
    if any(key in given and given[key] != stored.get(key) for key in ("scaling.workers", "scaling.use_gpu")):
        stored.pop("scaling.cpus_per_worker", None)  # it was a share for the old number of workers
    return stored | {"storage": storage_of(given)} | given


def with_stored_study_keys(given: Keys, study: Study) -> Keys:
    """Return the stored study's keys under the given ones, which may add trials or time, or spell out a default.

    A study stores only the keys that it was given, since defaults differ between its trials.
    """
    record = study.record()
    given = without_none(given)
    # A later study knows these keys, and lacks one only where its trials differ in it.
    implied = MEANING_OF_ABSENT if record["format"] == 1 else {}
    stored = implied | record["shared"] | record["keys"]

    for key in MAY_GROW:
        if key in given and given[key] < stored.get(key, 0):
            refuse(study, [f"{key} is {stored[key]:g} there and {given[key]:g} here, and it may only grow"])
    _check_same_keys(study, {key: value for key, value in given.items() if key not in MAY_GROW}, stored)

    changed = {key: value for key, value in given.items() if key.startswith(MAY_DIFFER) or value != stored.get(key)}
    return implied | record["keys"] | {"storage": storage_of(given)} | changed


def store_precision(run: Run, keys: Keys) -> bool:
    """Give a finished run the keys' `abstain.precision`, for `predict` and serving. Return whether it had another."""
    precision = keys.get(abstention.KEY)
    stored = run.keys()
    if precision is None or precision == stored.get(abstention.KEY):
        return False
    run.write_job(stored | {abstention.KEY: precision})
    log.info("The run's %s is now %g", abstention.KEY, precision)
    return True


def is_same(ours: Any, theirs: Any) -> bool:
    """Whether two values of a key are equal. Order counts: the first arm is the baseline, and trials are numbered."""
    # What an earlier release stored may hold fields of a URI that are now dropped.
    ours = _without_job_directory(without_credentials(ours))
    theirs = _without_job_directory(without_credentials(theirs))
    if ours != theirs:
        return False
    return not isinstance(ours, dict) or list(ours) == list(theirs)


def _without_job_directory(value: Any) -> Any:
    """Replace a Ray job's working directory by `.` in every text, since each submission may get another."""
    if isinstance(value, dict):
        return {_without_job_directory(key): _without_job_directory(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_job_directory(item) for item in value]
    return JOB_DIRECTORY.sub(".", value) if isinstance(value, str) else value


def _check_same_keys(earlier: Stored, given: Keys, stored: Keys) -> None:
    stored = without_credentials(stored)
    differences = []
    for key, value in without_credentials(given).items():
        if key.startswith(MAY_DIFFER):
            continue
        stored_value = stored.get(key)
        if not is_same(_typed_like(stored_value, key, value), stored_value):
            differences.append(f"{key} is {stored.get(key, 'unset')} there and {value} here")
    if differences:
        refuse(earlier, differences)


def _typed_like(stored: Any, key: str, value: Any) -> Any:
    """Convert a given value of `model.args` or `loss.args` to the type of the stored one.

    A run stores those as their factory's types, so the False there may have been given as "false".
    """
    if not is_free_form(key):
        return value
    if isinstance(stored, list) and isinstance(value, list) and len(stored) == len(value):
        return [_typed_like(stored_item, key, item) for stored_item, item in zip(stored, value, strict=True)]
    if isinstance(stored, bool | int | float) and isinstance(value, str):
        with suppress(ValidationError):
            return TypeAdapter(type(stored)).validate_python(value)
    return value


def check_same_data(
    earlier: Stored, keys: Keys, stored: Sequence[Mapping[str, Any]], now: Sequence[Mapping[str, Any]]
) -> None:
    """Refuse to resume if any fingerprint has changed. Both sequences hold `ResolvedJob.describe_data` of each job."""
    paths = ", ".join(key for key in _DATA_PATHS if key in keys) or "data.name"
    differences = []
    for name, change in _FINGERPRINT_CHANGES.items():
        if [data.get(name) for data in stored] != [data[name] for data in now]:
            differences.append(change.format(paths=paths))
    if differences:
        refuse(earlier, differences)


def refuse(earlier: Stored, differences: list[str]) -> NoReturn:
    raise JobError(
        f"{earlier.folder} holds another job: {'; '.join(differences)}.\nChoose another name, or restore what differs."
    )
