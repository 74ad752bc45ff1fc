"""The files of a run, as docs/runs.md describes them. None is a pickle."""

import hashlib
import io
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.numpy

from ical_ray.config.given import parse_job
from ical_ray.config.job import Job
from ical_ray.config.keys import MEANING_OF_ABSENT, Keys, absolute, keys_of
from ical_ray.errors import JobError
from ical_ray.io.paths import Location, locate
from ical_ray.pipelines.model_config import ModelConfig
from ical_ray.runs.stored import COPY_AGAIN, JOB, LOG, REPORT, Stored, new_record

RECORD, HISTORY, PREDICTIONS, RESULT = "run.json", "history.json", "predictions.parquet", "result.json"
MODEL_CONFIG, WEIGHTS, SNAPSHOTS = "model.json", "model.safetensors", "snapshots.safetensors"
HASHES, CHECKSUMS = "hashes.safetensors", "checksums.json"
FILES = (JOB, RECORD, HISTORY, MODEL_CONFIG, WEIGHTS, SNAPSHOTS, PREDICTIONS, HASHES, CHECKSUMS, RESULT, REPORT, LOG)
# The model, and the binary files: those can lose part of their content and still be parsed.
_CHECKSUMMED = (MODEL_CONFIG, WEIGHTS, SNAPSHOTS, PREDICTIONS, HASHES)
STUDY_RECORD, PROPOSALS = "study.json", "proposals"
SCORES_IN_A_ROW_GROUP = 2**18  # Parquet takes several times their size to write or read them
# By `epoch-N` or `kept`: the `class_vectors`, and the classes `predicted` for the validation rows.
Snapshots = dict[str, dict[str, np.ndarray]]


class Run(Stored):
    keeps_model: ClassVar[bool] = True

    @classmethod
    def open_finished(cls, location: str | os.PathLike[str]) -> "Run":
        run = cls(locate(absolute(os.fspath(location))))
        verb = run.versioned(STUDY_RECORD)["verb"] if (run.folder / STUDY_RECORD).exists() else "train"
        if verb == "compare":
            raise JobError(f"{run.folder} holds a comparison, which keeps no model. Train an arm with `ical train`.")
        if not run.started and verb == "train":
            raise JobError(
                f"{run.folder} is not a run folder: it has no {RECORD}. Give the folder that `ical train` printed."
            )
        record = run.record() if run.started else {}
        if not run.finished:
            raise JobError(f"The run in {run.folder} has not finished. Repeat its `ical {verb}` command to resume it.")
        if "trial" in record and verb == "train" and not (run.folder / MODEL_CONFIG).exists():
            raise JobError(f"{run.folder} holds a trial, which keeps no model. `ical train` on its {JOB} gives one.")
        return run

    @property
    def started(self) -> bool:
        return (self.folder / RECORD).exists()

    @property
    def finished(self) -> bool:
        return (self.folder / RESULT).exists()

    @property
    def checkpoints(self) -> Location:
        return self.folder / "checkpoints"

    @property
    def told_to_stop(self) -> bool:
        return (self.checkpoints / "stop").exists()

    def tell_to_stop(self) -> None:
        """The workers then end after the epoch under way, as if it were the last."""
        (self.checkpoints / "stop").write(b"")

    def begin(self, job: Job, data: dict[str, Any], trial: dict[str, Any] | None = None) -> None:
        """Claim the folder, or note a resumed job's new `scaling.*` and `tracking.*`.

        `data` is `ResolvedJob.describe_data`, with the vectors' coverage. A trial's job file has no name, so that training
        it makes a run of its own.
        """
        self.write_job({key: value for key, value in keys_of(job).items() if not (trial and key == "name")})
        facts = {key: value for key, value in data.items() if key not in ("warnings", "identities")}
        record = self.record() if self.started else new_record() | {"data": facts} | ({"trial": trial} if trial else {})
        if self.keeps_model:
            record["warnings"] = data["warnings"]
            hashes = {split: np.sort(identities) for split, identities in data["identities"].items()}
            (self.folder / HASHES).write(safetensors.numpy.save(hashes))
        (self.folder / RECORD).write_json(record)

    def write_checksums(self) -> None:
        """Notes the checksums of the files as they are now. None of them may be written after this."""
        names = [name for name in _CHECKSUMMED if (self.folder / name).exists()]
        (self.folder / CHECKSUMS).write_json({name: _sha256((self.folder / name).read()) for name in names})

    def checksums(self) -> dict[str, str]:
        """Each file's SHA-256. An unfinished run has none, and neither has a folder of format 1."""
        if not (self.folder / CHECKSUMS).exists():
            return {}
        with self.reading(CHECKSUMS) as content:
            return dict(json.loads(content))

    @contextmanager
    def verified(self, name: str) -> Iterator[bytes]:
        """As `reading`, but it refuses a file that does not match its checksum."""
        content, checksums = self.read(name), self.checksums()
        if checksums and checksums.get(name) != _sha256(content):
            raise JobError(f"{self.folder}/{name} is damaged: it does not match its checksum. {COPY_AGAIN}")
        with self.interpreting(name, is_whole=bool(checksums)):
            yield content

    def keys(self) -> Keys:
        with self.reading(JOB) as content:
            return MEANING_OF_ABSENT | parse_job(content.decode())

    def record(self) -> dict[str, Any]:
        return self.versioned(RECORD)

    def model_config(self) -> ModelConfig:
        document = self.versioned(MODEL_CONFIG)
        if document["format"] > 1 and not self.checksums():
            raise JobError(f"{self.folder}/{CHECKSUMS} is missing. {COPY_AGAIN}")
        with self.verified(MODEL_CONFIG):
            return ModelConfig.model_validate(document)

    def history(self) -> list[dict[str, Any]]:
        return self.json(HISTORY) if (self.folder / HISTORY).exists() else []

    def result(self) -> dict[str, Any]:
        return self.json(RESULT)

    def data_warnings(self) -> list[str]:
        return self.record().get("warnings", [])

    def warnings(self) -> list[str]:
        """A finished run's warnings: those about its data, then those about its training."""
        return [*self.data_warnings(), *self.result()["warnings"]]

    def hashes(self) -> dict[str, np.ndarray] | None:
        """The sorted `Dataset.identities` of the `train`, `val` and `test` rows. A folder of format 1 has none."""
        if not (self.folder / HASHES).exists():
            return None
        with self.verified(HASHES) as content:
            return safetensors.numpy.load(content)

    def snapshots(self) -> Snapshots:
        snapshots: Snapshots = {}
        if (self.folder / SNAPSHOTS).exists():
            with self.verified(SNAPSHOTS) as content:
                for name, array in safetensors.numpy.load(content).items():
                    moment, _, part = name.partition("/")
                    snapshots.setdefault(moment, {})[part] = array
        return snapshots

    def add_snapshot(self, moment: str, **parts: np.ndarray) -> None:
        snapshots = self.snapshots() | {moment: parts}
        arrays = {f"{moment}/{part}": array for moment, named in snapshots.items() for part, array in named.items()}
        (self.folder / SNAPSHOTS).write(safetensors.numpy.save(arrays))

    def write_predictions(
        self,
        split: np.ndarray,
        rows: np.ndarray,
        hashes: np.ndarray,
        labels: np.ndarray,
        logits: np.ndarray,
        boxes: np.ndarray | None = None,
    ) -> None:
        columns = {"split": split, "row": rows, "hash": hashes, "label": labels, "scores": logits, "boxes": boxes}
        table = pa.table({name: _as_lists(array) for name, array in columns.items() if array is not None})
        group_rows = max(SCORES_IN_A_ROW_GROUP // logits.shape[1], 1)
        pq.write_table(table, buffer := io.BytesIO(), group_rows, use_dictionary=["split"])
        (self.folder / PREDICTIONS).write(buffer.getvalue())

    def predictions(self, split: str) -> tuple[np.ndarray, np.ndarray]:
        """The logits (N, K) of the `val` or `test` rows, and their true classes (N,) or label sets (N, K)."""
        return self._predicted(split, "scores"), self._predicted(split, "label")

    def boxes(self, split: str) -> np.ndarray:
        """For HCP, each class's best box (N, K, 4) in those rows."""
        return self._predicted(split, "boxes")

    def summary(self) -> dict[str, Any]:
        """What the JSON of `train` and of `tune` takes from a finished run's folder."""
        return self.result() | {
            "vector_coverage": self.record()["data"]["vector_coverage"],
            "warnings": self.warnings(),
        }

    def proposal_files(self) -> dict[str, bytes]:
        return {name: self.read(f"{PROPOSALS}/{name}") for name in (self.folder / PROPOSALS).names()}

    def model_files(self) -> dict[str, bytes]:
        """All that a `Predictor` reads, by the path below the folder."""
        files = {f"{PROPOSALS}/{name}": content for name, content in self.proposal_files().items()}
        for name in MODEL_CONFIG, WEIGHTS:
            with self.verified(name) as content:
                files[name] = content
        if (self.folder / CHECKSUMS).exists():
            files[CHECKSUMS] = self.read(CHECKSUMS)
        return files

    def rows(self, split: str) -> np.ndarray:
        """Those rows' numbers in the dataset."""
        return self._predicted(split, "row")

    def _predicted(self, split: str, column: str) -> np.ndarray:
        with self.verified(PREDICTIONS) as content:
            file = pq.ParquetFile(pa.BufferReader(content))
            groups = (file.read_row_group(number, ["split", column]) for number in range(file.num_row_groups))
            return np.concatenate(
                [_as_array(group[column].combine_chunks())[group["split"].to_numpy() == split] for group in groups]
            )


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _as_lists(array: np.ndarray) -> pa.Array:
    cells = pa.array(array.ravel())
    for size in reversed(array.shape[1:]):
        cells = pa.FixedSizeListArray.from_arrays(cells, size)
    return cells


def _as_array(cells: pa.Array) -> np.ndarray:
    if not pa.types.is_fixed_size_list(cells.type):
        return cells.to_numpy(zero_copy_only=False)
    inner = _as_array(cells.flatten())
    return inner.reshape(len(cells), cells.type.list_size, *inner.shape[1:])
