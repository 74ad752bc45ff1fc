"""What the folders of runs, comparisons and searches share: a format, and reading that names a damaged file."""

import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from platform import python_version
from typing import Any

import yaml

from ical_ray.config.keys import Keys, nest, without_credentials
from ical_ray.errors import JobError, MissingFileError, ReadError
from ical_ray.io.paths import Location, json_bytes
from ical_ray.runs.records import Record
from ical_ray.version import __version__

FORMAT = 2
JOB = "job.yaml"
LOG = "ray.log"  # of either backend
REPORT = "report.html"
COPY_AGAIN = "Copy the whole run folder again, or train anew."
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


def new_record() -> Record:
    started = datetime.now(UTC).isoformat(timespec="seconds")
    return Record(format=FORMAT, id=uuid.uuid4().hex, started=started, versions=_versions())


def missing_library(what: str, error: ImportError) -> JobError:
    return JobError(f"{what} needs a library that cannot be imported ({_first_line(error)}). Install it.")


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


@dataclass(frozen=True)
class Stored:
    """The folder of a run or of a study."""

    folder: Location

    @property
    def report(self) -> str | None:
        return (self.folder / REPORT).uri if self.has(REPORT) else None

    def has(self, name: str) -> bool:
        return (self.folder / name).exists()

    def read(self, name: str) -> bytes:
        """Return a file's bytes, or say why there are none."""
        try:
            return (self.folder / name).read()
        except MissingFileError as error:
            raise JobError(f"{self.folder}/{name} is missing. {COPY_AGAIN}") from error
        except ReadError as error:
            if not isinstance(error.__context__, PermissionError):
                raise
            raise JobError(f"Cannot read {self.folder}/{name}: permission denied. Get the right to read it.") from error

    @contextmanager
    def reading(self, name: str) -> Iterator[bytes]:
        """Give a file's bytes to a block that interprets them."""
        content = self.read(name)
        with self.interpreting(name):
            yield content

    @contextmanager
    def interpreting(self, name: str, is_whole: bool = False) -> Iterator[None]:
        """Name the cause of what goes wrong in the block: this machine, or else the file unless it `is_whole`."""
        path = f"{self.folder}/{name}"
        try:
            yield
        except JobError as error:
            raise JobError(f"{path}: {error}") from None
        except ImportError as error:
            raise missing_library(path, error) from error
        except MemoryError as error:
            raise JobError(f"There is too little memory to load {path}.") from error
        except PermissionError as error:
            raise JobError(f"Loading {path} needs a permission that is denied ({_first_line(error)}).") from error
        except Exception as error:
            if is_whole:
                raise JobError(
                    f"{path} is whole, but cannot be loaded here ({_first_line(error)}). "
                    "Compare the installed libraries with the versions that the run was trained with."
                ) from error
            raise JobError(f"{path} is damaged ({_first_line(error)}). {COPY_AGAIN}") from error

    def json(self, name: str) -> Any:
        """Return a JSON file's value. S3 gives one that is replaced during the read at the old one's length."""
        content = self.read(name)
        while True:
            with suppress(ValueError, RecursionError):
                return json.loads(content)
            earlier_content, content = content, self.read(name)
            if content == earlier_content:
                with self.interpreting(name):
                    return json.loads(content)

    def versioned(self, name: str) -> dict[str, Any]:
        """Return a JSON file that says its format, unless that is newer than this version reads."""
        with self.reading(name) as content:
            document = json.loads(content)
            if document["format"] > FORMAT:
                raise JobError(
                    f"It has format {document['format']}, and this version reads up to {FORMAT}. Upgrade ical-ray."
                )
            return document

    def write_job(self, keys: Keys) -> None:
        text = yaml.safe_dump(nest(without_credentials(keys)), allow_unicode=True, sort_keys=False)
        self.write(JOB, text.encode())

    def write(self, name: str, content: bytes) -> None:
        (self.folder / name).write(content)

    def write_json(self, name: str, value: object) -> None:
        self.write(name, json_bytes(value))

    def remove(self, name: str) -> None:
        (self.folder / name).remove()
