"""The parts of a job that are known before its data is read. `pipelines/defaults.py` completes the rest."""

import re
import secrets
import time
from pathlib import PurePath

from ical_ray.config.job import Data, Scaling
from ical_ray.config.keys import Keys, absolute, section
from ical_ray.credentials import scrub_uri
from ical_ray.environment import default_storage


def data_section(keys: Keys) -> Data:
    return Data.model_validate(section(keys, "data"))


def scaling_section(keys: Keys) -> Scaling:
    return Scaling.model_validate(section(keys, "scaling"))


def storage_of(keys: Keys) -> str:
    return keys.get("storage") or absolute(default_storage())


def file_name_in(location: str) -> str:
    """Return the last part of a path, or of a URI's path, for use in a name."""
    path = scrub_uri(location).partition("?")[0] if "://" in location else location
    return PurePath(path).name


def fresh_name(given: Keys, what: str) -> str:
    """Return a name for a job that has none, from its data, its model or verb, and the time."""
    data = given.get("data.name") or PurePath(file_name_in(given.get("data.path", "run"))).stem
    subject = re.sub(r"\W+", "-", f"{scrub_uri(data)[:24]}-{file_name_in(what)[:20]}").strip("-")
    return f"{subject}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
