"""What the folders of runs, comparisons and searches share: a format, and reading that names a damaged file."""

import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from platform import python_version
from typing import Any

import yaml

from ical_ray.config.keys import Keys, nest, without_credentials
from ical_ray.errors import JobError
from ical_ray.runs.storage import Folder
from ical_ray.version import __version__

FORMAT = 2
JOB, LOG, REPORT = "job.yaml", "ray.log", "report.html"
_LIBRARIES = (
    "torch",
    "torchvision",
    "ray",
    "mlflow",
    "numpy",
    "pyarrow",
    "gensim",
    "timm",
    "transformers",
    "optuna",
    "opencv-contrib-python-headless",
)


@cache
def _versions() -> dict[str, str]:
    return {"ical-ray": __version__, "python": python_version()} | {name: version(name) for name in _LIBRARIES}


def new_record() -> dict[str, Any]:
    started = datetime.now(UTC).isoformat(timespec="seconds")
    return {"format": FORMAT, "id": uuid.uuid4().hex, "started": started, "versions": _versions()}


@dataclass(frozen=True)
class Stored:
    folder: Folder

    @property
    def report(self) -> str | None:
        return str(self.folder / REPORT) if self.folder.has(REPORT) else None

    @contextmanager
    def reading(self, name: str) -> Iterator[bytes]:
        """A file's bytes. Whatever goes wrong while they are interpreted is laid to that file."""
        try:
            yield self.folder.read(name)
        except JobError as error:
            raise JobError(f"{self.folder}/{name}: {error}") from None
        except Exception as error:
            cause = "missing" if isinstance(error, FileNotFoundError) else f"damaged ({str(error).splitlines()[0]})"
            raise JobError(
                f"{self.folder}/{name} is {cause}. Copy the whole run folder again, or train anew."
            ) from error

    def json(self, name: str) -> Any:
        with self.reading(name) as content:
            return json.loads(content)

    def versioned(self, name: str) -> dict[str, Any]:
        with self.reading(name) as content:
            document = json.loads(content)
            if document["format"] > FORMAT:
                raise JobError(
                    f"It has format {document['format']}, and this version reads up to {FORMAT}. Upgrade ical-ray."
                )
            return document

    def write_job(self, keys: Keys) -> None:
        text = yaml.safe_dump(nest(without_credentials(keys)), allow_unicode=True, sort_keys=False)
        self.folder.write(JOB, text.encode())
