"""`ical list`: what a storage holds. It writes nothing, reads no weights, and imports neither torch nor MLflow."""

import json
import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from typing import Any

from pyarrow import fs

from ical_ray.config.defaults import storage_of
from ical_ray.config.given import Overrides, only_keys
from ical_ray.config.keys import Keys, as_variants, without_credentials
from ical_ray.errors import JobError, ReadError
from ical_ray.io.lease import is_leased
from ical_ray.io.paths import Location, locate
from ical_ray.runs.folder import MODEL_CONFIG, PREDICTIONS, RECORD, RESULT, SNAPSHOTS, STUDY_RECORD, WEIGHTS, Run
from ical_ray.runs.records import ListedRun, ListResult
from ical_ray.runs.stored import COPY_AGAIN, FORMAT, JOB, LOG
from ical_ray.studies.records import FINDINGS
from ical_ray.tasks.metrics import metric_in, score_in

FOLDERS_AT_ONCE = 8  # in a bucket, each takes several requests
# A folder whose record is lost or unreadable is still known by two of these.
_TYPICAL_FILES = {RECORD, STUDY_RECORD, JOB, LOG, PREDICTIONS, SNAPSHOTS}
Files = dict[str, fs.FileInfo]  # what lies directly in a folder, by name
log = logging.getLogger(__name__)


def list_runs(overrides: Overrides) -> ListResult:
    storage = locate(storage_of(only_keys(overrides, ["storage"], "list")))
    entries = _entries_of(storage)
    names = [name for name, entry in entries.items() if entry.type == fs.FileType.Directory and name[0] != "."]
    with ThreadPoolExecutor(FOLDERS_AT_ONCE) as threads:
        found = threads.map(lambda name: _look_at(storage / name, is_leased(name, entries)), names)
        with_times = [pair for pair in found if pair]
    with_times.sort(key=lambda pair: pair[1], reverse=True)
    return ListResult(storage=storage.uri, runs=[listed for listed, _ in with_times])


def _entries_of(folder: Location) -> Files:
    entries = {}
    for entry in folder.entries():
        with suppress(UnicodeDecodeError):  # no name of ours is such
            entries[entry.base_name] = entry
    return entries


def _look_at(folder: Location, is_running: bool) -> tuple[ListedRun, tuple[float, float]] | None:
    """Return a folder's row and the times to sort it by, or None if it is not one of ours."""
    try:
        files = _entries_of(folder)
    except ReadError as error:
        log.warning("%s", error)
        return None
    run = Run(folder)
    record_name = STUDY_RECORD if STUDY_RECORD in files else RECORD
    stored_format = _format_in(folder / record_name) if record_name in files else None
    if not is_running and stored_format is None and len(_TYPICAL_FILES & files.keys()) < 2:
        return None

    listed = _blank_row(folder)
    try:
        listed["size_bytes"] = folder.size()
        _describe(listed, run, record_name, files)
    except JobError as error:
        is_newer = (stored_format or 0) > FORMAT
        listed["state"] = "newer format" if is_newer else "damaged"
        listed["problem"] = str(error)
    if is_running and listed["state"] != "newer format":  # its files come and go while they are read
        listed["state"] = "running"
        listed["problem"] = None

    # A start is stored to the second, so the time of a file settles ties.
    witness = files.get(record_name) or next(iter(files.values()), None)
    written_at = (witness.mtime_ns or 0) / 1e9 if witness else 0.0
    started_at = datetime.fromisoformat(listed["started"]).timestamp() if listed["started"] else written_at
    return listed, (started_at, written_at)


def _format_in(record: Location) -> int | None:
    """Return the format that a record states. Other tools also write a `run.json`."""
    try:
        stored_format = json.loads(record.read())["format"]
    except (ReadError, ValueError, KeyError, TypeError, RecursionError):
        return None
    return stored_format if isinstance(stored_format, int) else None


def _blank_row(folder: Location) -> ListedRun:
    return ListedRun(
        name=folder.name,
        kind=None,
        state="unfinished",
        started=None,
        data=None,
        model=None,
        metric=None,
        score=None,
        finding=None,
        size_bytes=None,
        problem=None,
        run_dir=folder.uri,
    )


def _describe(listed: ListedRun, run: Run, record_name: str, files: Files) -> None:
    """Fill in the row as far as the files can be read. Raises `JobError` at the first that is missing or damaged."""
    record = run.versioned(record_name)
    with run.interpreting(record_name):
        listed["started"] = datetime.fromisoformat(record["started"]).isoformat()
        listed["kind"] = str(record.get("verb", "train"))
        if record_name == RECORD and "trial" in record and not files.keys() & {MODEL_CONFIG, WEIGHTS}:
            listed["kind"] = "trial"  # the storage is a study's `trials/`
        if record_name == STUDY_RECORD:
            _name_data_and_model(listed, record["shared"] | record["keys"])
    if record_name == RECORD or RESULT in files:  # a search's folder is also its winner's
        _name_data_and_model(listed, run.keys())

    is_finished = RESULT in files
    if record_name == STUDY_RECORD:
        is_finished = FINDINGS in files and _read_findings(listed, run, FINDINGS).get("complete", False)
    if listed["kind"] == "audit" and is_finished:
        _read_findings(listed, run, RESULT)
    elif listed["kind"] in ("train", "tune") and (is_finished or RESULT in files):
        _read_score(listed, run)
        _check_has_its_model(run, files)
    if is_finished:
        listed["state"] = "finished"


def _name_data_and_model(listed: ListedRun, keys: Keys) -> None:
    keys = without_credentials(keys)  # an earlier release kept more of a URI
    data = ", ".join(as_variants(keys.get("compare.data"))) or keys.get("data.name") or keys.get("data.path")
    model = ", ".join(as_variants(keys.get("compare.models"))) or keys.get("model.name")
    listed["data"] = str(data) if data else None
    listed["model"] = str(model) if model else None


def _read_findings(listed: ListedRun, run: Run, name: str) -> dict[str, Any]:
    findings = run.json(name)
    with run.interpreting(name):
        listed["finding"] = str(findings["finding"])
    return findings


def _read_score(listed: ListedRun, run: Run) -> None:
    result = run.result()
    with run.interpreting(RESULT):
        score = score_in(result["metrics"], "test")
        if score is not None and not 0 <= score <= 1:
            raise ValueError(f"a score of {score}")
        listed["metric"] = metric_in(result["metrics"]).option
        listed["score"] = score


def _check_has_its_model(run: Run, files: Files) -> None:
    """Refuse a folder that lacks a file of its model. Comparing checksums would mean reading the weights."""
    for name in MODEL_CONFIG, WEIGHTS, *run.checksums():
        if name not in files or not files[name].size:
            raise JobError(f"{run.folder}/{name} is missing or empty. {COPY_AGAIN}")
