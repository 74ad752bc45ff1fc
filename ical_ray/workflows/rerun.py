"""Running again: a name stands for one job on one body of data."""

from typing import Any

from ical_ray.config.defaults import storage_of
from ical_ray.config.keys import Keys, without_credentials, without_none
from ical_ray.errors import JobError
from ical_ray.runs.folder import LOG, Run
from ical_ray.runs.storage import Folder

# Where the data lies may change, since its fingerprint is compared instead.
_DATA_PATHS = ("data.path", "data.val_path", "data.test_path")
_MAY_DIFFER = ("name", "storage", "scaling.", "tracking.", "model.vectors", *_DATA_PATHS)


def earlier_run(given: Keys) -> Run | None:
    if not given.get("name"):
        return None
    run = Run(Folder(storage_of(given)) / given["name"])
    if not run.started and set(run.folder.names()) - {LOG}:
        raise JobError(f"{run.folder} exists and is not a run. Choose another name.")
    return run if run.started else None


def with_stored_keys(given: Keys, run: Run) -> Keys:
    """The stored job under the given keys, which may differ from it only in where and on what it runs."""
    run.record()
    stored, given = run.keys(), without_none(given)
    shown = without_credentials(given)
    differences = [
        f"{key} is {stored.get(key, 'unset')} there and {value} here"
        for key, value in shown.items()
        if not key.startswith(_MAY_DIFFER) and value != stored.get(key)
    ]
    if differences:
        _refuse(run, differences)
    if any(key.startswith("scaling.") and value != stored.get(key) for key, value in given.items()):
        stored.pop("scaling.cpus_per_worker", None)  # it was a share for the old number of workers
    return stored | {"storage": storage_of(given)} | given


def check_same_data(run: Run, keys: Keys, fingerprints: dict[str, Any]) -> None:
    stored, differences = run.record()["data"], []
    if stored["fingerprint"] != fingerprints["fingerprint"]:
        paths = ", ".join(key for key in _DATA_PATHS if key in keys) or "data.name"
        differences.append(f"the content of the data ({paths}) has changed")
    if stored["vectors_fingerprint"] != fingerprints["vectors_fingerprint"]:
        differences.append("model.vectors holds other vectors")
    if stored.get("weights_fingerprint") != fingerprints["weights_fingerprint"]:
        differences.append("the pretrained weights of model.name have changed")
    if differences:
        _refuse(run, differences)


def _refuse(run: Run, differences: list[str]) -> None:
    raise JobError(
        f"{run.folder} holds another job: {'; '.join(differences)}.\nChoose another name, or restore what differs."
    )
