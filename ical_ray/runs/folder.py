"""The files of a run, as docs/runs.md describes them. None is a pickle."""

import io
import json
import os
import platform
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from ical_ray.config.given import parse_job
from ical_ray.config.job import Job
from ical_ray.config.keys import Keys, absolute, keys_of, nest, without_credentials
from ical_ray.errors import JobError
from ical_ray.runs.storage import Folder
from ical_ray.version import __version__

FORMAT = 1
JOB, RECORD, HISTORY, PREDICTIONS, RESULT, LOG = (
    "job.yaml", "run.json", "history.json", "predictions.parquet", "result.json", "ray.log",
)  # fmt: skip
BLUEPRINT, WEIGHTS = "model.json", "model.safetensors"
FILES = (JOB, RECORD, HISTORY, BLUEPRINT, WEIGHTS, PREDICTIONS, RESULT, LOG)
_LIBRARIES = ("torch", "torchvision", "ray", "mlflow", "numpy", "pyarrow", "gensim", "timm")


@dataclass(frozen=True)
class Run:
    folder: Folder

    @classmethod
    def open_finished(cls, location: str | os.PathLike[str]) -> "Run":
        run = cls(Folder(absolute(os.fspath(location))))
        if not run.started:
            raise JobError(
                f"{run.folder} is not a run folder: it has no {RECORD}. Give the folder that `ical train` printed."
            )
        run.record()
        if not run.finished:
            raise JobError(f"The run in {run.folder} has not finished. Repeat its `ical train` command to resume it.")
        return run

    @property
    def started(self) -> bool:
        return self.folder.has(RECORD)

    @property
    def finished(self) -> bool:
        return self.folder.has(RESULT)

    @property
    def checkpoints(self) -> Folder:
        return self.folder / "checkpoints"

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

    def begin(self, job: Job, data: dict[str, Any]) -> None:
        """Claim the folder, or note a resumed job's new `scaling.*` and `tracking.*`."""
        text = yaml.safe_dump(nest(without_credentials(keys_of(job))), allow_unicode=True, sort_keys=False)
        self.folder.write(JOB, text.encode())
        if not self.started:
            versions = {"ical-ray": __version__, "python": platform.python_version()}
            record = {
                "format": FORMAT,
                "id": uuid.uuid4().hex,
                "started": datetime.now(UTC).isoformat(timespec="seconds"),
                "versions": versions | {name: version(name) for name in _LIBRARIES},
                "data": data,
            }
            self.folder.write_json(RECORD, record)

    def keys(self) -> Keys:
        with self.reading(JOB) as content:
            return parse_job(content.decode())

    def record(self) -> dict[str, Any]:
        return self.versioned(RECORD)

    def versioned(self, name: str) -> dict[str, Any]:
        with self.reading(name) as content:
            document = json.loads(content)
            if document["format"] > FORMAT:
                raise JobError(
                    f"It has format {document['format']}, and this version reads up to {FORMAT}. Upgrade ical-ray."
                )
            return document

    def history(self) -> list[dict[str, Any]]:
        return self._json(HISTORY) if self.folder.has(HISTORY) else []

    def result(self) -> dict[str, Any]:
        return self._json(RESULT)

    def _json(self, name: str) -> Any:
        with self.reading(name) as content:
            return json.loads(content)

    def write_predictions(
        self, split: np.ndarray, rows: np.ndarray, hashes: np.ndarray, labels: np.ndarray, logits: np.ndarray
    ) -> None:
        scores = pa.FixedSizeListArray.from_arrays(logits.ravel(), logits.shape[1])
        table = pa.table({"split": split, "row": rows, "hash": hashes, "label": labels, "scores": scores})
        pq.write_table(table, buffer := io.BytesIO())
        self.folder.write(PREDICTIONS, buffer.getvalue())

    def predictions(self, split: str) -> tuple[np.ndarray, np.ndarray]:
        """The logits (N, K) and true classes (N,) of the `val` or `test` rows."""
        with self.reading(PREDICTIONS) as content:
            table = pq.ParquetFile(pa.BufferReader(content)).read()
            table = table.filter(table["split"].to_numpy() == split)
            return np.stack(table["scores"].to_numpy()), table["label"].to_numpy()
