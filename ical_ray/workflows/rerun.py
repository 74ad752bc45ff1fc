"""Running again: a name stands for one job on one body of data."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NoReturn

from pydantic import TypeAdapter, ValidationError

from ical_ray.config.defaults import storage_of
from ical_ray.config.keys import MEANING_OF_ABSENT, Keys, is_free_form, without_credentials, without_none
from ical_ray.config.own_code import check_named, code_named_in
from ical_ray.environment import JOB_DIRECTORY
from ical_ray.errors import JobError
from ical_ray.io.paths import Location, locate
from ical_ray.runs.folder import Run
from ical_ray.runs.stored import LOG, Stored
from ical_ray.studies.folder import Study

# Where the data lies may change, since its fingerprint is compared instead.
_DATA_PATHS = ("data.path", "data.val_path", "data.test_path", "data.image_root")
_MODEL_PATHS = ("model.vectors", "hypotheses.model_dir", "hypotheses.edge_model")
MAY_DIFFER = ("name", "storage", "scaling.", "tracking.", *_MODEL_PATHS, *_DATA_PATHS)


def earlier_run(given: Keys) -> Run | None:
    folder = _earlier_folder(given, "train")
    return Run(folder) if folder else None


def earlier_study(given: Keys, verb: str) -> Study | None:
    folder = _earlier_folder(given, verb)
    return Study(folder) if folder else None


def _earlier_folder(given: Keys, verb: str) -> Location | None:
    if not given.get("name"):
        return None
    folder = locate(storage_of(given)) / given["name"]
    made_by = Study(folder).record()["verb"] if Study(folder).started else "train" if Run(folder).started else None
    if not made_by and set(folder.names()) - {LOG}:
        raise JobError(f"{folder} exists and is not a run. Choose another name.")
    if made_by and made_by != verb:
        raise JobError(f"{folder} was made by `ical {made_by}`, not `ical {verb}`. Choose another name.")
    return folder if made_by else None


def names_data(given: Keys) -> bool:
    """Finished work that is asked for without any such key needs no data: that may be on another machine."""
    return any(key.startswith(("data.", *_MODEL_PATHS, "compare.data")) for key in given)


def check_code_is_named(given: Keys, keys: Keys) -> None:
    """A folder may come from anyone, so its job alone never has code imported."""
    check_named(keys, code_named_in(given), keys.get("name", "The job"))


def with_stored_keys(given: Keys, run: Run) -> Keys:
    """The stored job under the given keys, which may differ from it only in where and on what it runs."""
    stored, given = run.keys(), without_none(given)
    run.record()  # which refuses a newer format
    _check_same_keys(run, given, stored)
    if any(key in given and given[key] != stored.get(key) for key in ("scaling.workers", "scaling.use_gpu")):
        stored.pop("scaling.cpus_per_worker", None)  # it was a share for the old number of workers
    return stored | {"storage": storage_of(given)} | given


def with_stored_study_keys(given: Keys, study: Study) -> Keys:
    """A study stores the keys that it was given, since defaults differ between trials. One may spell out a default."""
    record, given = study.record(), without_none(given)
    implied = {key: value for key, value in MEANING_OF_ABSENT.items() if key not in record["shared"]}
    stored = implied | record["shared"] | record["keys"]
    if (trials := given.get("tune.trials")) and trials < stored["tune.trials"]:
        refuse(study, [f"tune.trials is {stored['tune.trials']} there and {trials} here, and it may only grow"])
    _check_same_keys(study, {key: value for key, value in given.items() if key != "tune.trials"}, stored)
    changed = {key: value for key, value in given.items() if key.startswith(MAY_DIFFER) or value != stored.get(key)}
    return implied | record["keys"] | {"storage": storage_of(given)} | changed


def is_same(ours: Any, theirs: Any) -> bool:
    """Order counts, as the first arm is the baseline and a trial's number follows from it."""
    # What an earlier release stored may hold fields of a URI that are now dropped.
    ours, theirs = _portable(without_credentials(ours)), _portable(without_credentials(theirs))
    return ours == theirs and (not isinstance(ours, dict) or list(ours) == list(theirs))


def _portable(value: Any) -> Any:
    """Each submission of a Ray job may find its files in another directory."""
    if isinstance(value, dict):
        return {_portable(key): _portable(own) for key, own in value.items()}
    if isinstance(value, list):
        return [_portable(own) for own in value]
    return JOB_DIRECTORY.sub(".", value) if isinstance(value, str) else value


def _check_same_keys(earlier: Stored, given: Keys, stored: Keys) -> None:
    stored = without_credentials(stored)
    differences = [
        f"{key} is {stored.get(key, 'unset')} there and {value} here"
        for key, value in without_credentials(given).items()
        if not key.startswith(MAY_DIFFER) and not is_same(_typed_like(stored.get(key), key, value), stored.get(key))
    ]
    if differences:
        refuse(earlier, differences)


def _typed_like(stored: Any, key: str, value: Any) -> Any:
    """A run stores `model.args` and `loss.args` as their factory's types, so the False there was given as "false"."""
    if not is_free_form(key):
        return value
    if isinstance(stored, list) and isinstance(value, list) and len(stored) == len(value):
        return [_typed_like(model, key, item) for model, item in zip(stored, value, strict=True)]
    if isinstance(stored, bool | int | float) and isinstance(value, str):
        with suppress(ValidationError):
            return TypeAdapter(type(stored)).validate_python(value)
    return value


def check_same_data(
    earlier: Stored, keys: Keys, stored: Sequence[dict[str, Any]], now: Sequence[dict[str, Any]]
) -> None:
    """Both hold `ResolvedJob.describe_data` for each job."""
    paths = ", ".join(key for key in _DATA_PATHS if key in keys) or "data.name"
    changes = {
        "fingerprint": f"the content of the data ({paths}) has changed",
        "vectors_fingerprint": "model.vectors holds other vectors",
        "weights_fingerprint": "the pretrained weights of model.name have changed",
        "proposals_fingerprint": "the model in hypotheses.model_dir or hypotheses.edge_model is another",
        "code_fingerprint": "the code of a py: model or loss has changed",
    }
    differences = [
        change
        for name, change in changes.items()
        if [data.get(name) for data in stored] != [data[name] for data in now]
    ]
    if differences:
        refuse(earlier, differences)


def refuse(earlier: Stored, differences: list[str]) -> NoReturn:
    raise JobError(
        f"{earlier.folder} holds another job: {'; '.join(differences)}.\nChoose another name, or restore what differs."
    )
