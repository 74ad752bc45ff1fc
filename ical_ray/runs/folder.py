"""The files of a run, as docs/runs.md describes them. None is a pickle."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar, cast

import numpy as np
import safetensors.numpy

from ical_ray.config.given import parse_job
from ical_ray.config.job import Job
from ical_ray.config.keys import MEANING_OF_ABSENT, Keys, absolute, keys_of
from ical_ray.errors import JobError
from ical_ray.io.paths import Location, json_bytes, locate
from ical_ray.pipelines.model_config import ModelConfig
from ical_ray.pipelines.registry import parse_model_config
from ical_ray.runs import prediction_file
from ical_ray.runs.channel import Files
from ical_ray.runs.records import BackendName, DataFacts, RunRecord, RunResult, TrialInfo
from ical_ray.runs.stored import COPY_AGAIN, FORMAT, JOB, LOG, REPORT, Stored, new_record
from ical_ray.tasks.config import TaskConfig
from ical_ray.tasks.records import EpochRecord

RECORD = "run.json"
HISTORY = "history.json"
MODEL_CONFIG = "model.json"
WEIGHTS = "model.safetensors"
REFERENCE = "reference.safetensors"
PIPELINE_FILES = "proposals"  # a folder, which format 1 named for HCP's use of it
SNAPSHOTS = "snapshots.safetensors"
PREDICTIONS = "predictions.parquet"
HASHES = "hashes.safetensors"
CHECKSUMS = "checksums.json"
RESULT = "result.json"
STUDY_RECORD = "study.json"
# The model, and the binary files: those can lose part of their content and still be parsed.
_CHECKSUMMED = (MODEL_CONFIG, WEIGHTS, REFERENCE, SNAPSHOTS, PREDICTIONS, HASHES)
FILES = (JOB, RECORD, HISTORY, *_CHECKSUMMED, CHECKSUMS, RESULT, REPORT, LOG)
FILES_WRITTEN_AT_ONCE = 8
# By `epoch-N` or `kept`: the `class_vectors`, and the classes `predicted` for the validation rows.
Snapshots = dict[str, dict[str, np.ndarray]]


@dataclass(frozen=True)
class DataDescription:
    """What a run folder stores of its data."""

    facts: DataFacts
    warnings: list[str]
    identities: dict[str, np.ndarray]  # of each split's rows


class Run(Stored):
    """A run folder, at any stage of the run."""

    keeps_model: ClassVar[bool] = True

    @classmethod
    def open_finished(cls, location: str | os.PathLike[str]) -> "Run":
        """Open a folder that holds a model, or say why it holds none."""
        run = cls(locate(absolute(os.fspath(location))))
        verb = run.versioned(STUDY_RECORD)["verb"] if run.has(STUDY_RECORD) else "train"
        if verb == "compare":
            raise JobError(f"{run.folder} holds a comparison, which keeps no model. Train an arm with `ical train`.")
        if run.started and run.record().get("verb") == "audit":
            raise JobError(f"{run.folder} holds an audit, which keeps no model. Train one with `ical train`.")
        if not run.started and verb == "train":
            raise JobError(
                f"{run.folder} is not a run folder: it has no {RECORD}. Give the folder that `ical train` printed."
            )
        is_trial = run.started and "trial" in run.record()
        if not run.finished:
            raise JobError(f"The run in {run.folder} has not finished. Repeat its `ical {verb}` command to resume it.")
        if is_trial and verb == "train" and not run.has(MODEL_CONFIG):
            raise JobError(f"{run.folder} holds a trial, which keeps no model. `ical train` on its {JOB} gives one.")
        return run

    @property
    def started(self) -> bool:
        return self.has(RECORD)

    @property
    def finished(self) -> bool:
        return self.has(RESULT)

    @property
    def has_reference(self) -> bool:
        """Whether the model gives `familiarity`. One of format 1 does not."""
        return REFERENCE in self.checksums()

    @property
    def checkpoints(self) -> Location:
        return self.folder / "checkpoints"

    # Writing

    def begin(
        self, job: Job, data: DataDescription, trial: TrialInfo | None = None, backend: BackendName = "ray"
    ) -> None:
        """Claim the folder, or note a resumed job's new `scaling.*` and `tracking.*`."""
        keys = keys_of(job)
        if trial:
            del keys["name"]  # so that training its job file makes a run of its own
        self.write_job(keys)
        if self.started:
            record = self.record()
        else:
            record = RunRecord(**new_record(), data=data.facts)
            if trial:
                record["trial"] = trial
        if self.keeps_model:
            record["warnings"] = data.warnings
            record["backend"] = backend
            hashes = {split: np.sort(identities) for split, identities in data.identities.items()}
            self.write(HASHES, safetensors.numpy.save(hashes))
        self.write_json(RECORD, record)
        self.remove(CHECKSUMS)  # of an attempt that failed just before its end
        self.make_checkpoint_folder()

    def make_checkpoint_folder(self) -> None:
        """Were a worker to make it, NFS would hide it for a minute from the machines that had looked for it."""
        self.checkpoints.make_folder()

    def write_history(self, history: Sequence[EpochRecord]) -> None:
        self.write_json(HISTORY, history)

    def finish(self, files: Files) -> None:
        """Store what the main worker has delivered, then the checksums, and last the result."""
        contents = {name: content for name, content in files.items() if name != RESULT}
        with ThreadPoolExecutor(FILES_WRITTEN_AT_ONCE) as threads:
            list(threads.map(self.write, contents, contents.values()))
        if self.has(HASHES):
            contents[HASHES] = self.read(HASHES)
        self.write_json(CHECKSUMS, {name: _sha256(contents[name]) for name in _CHECKSUMMED if name in contents})
        self.write(RESULT, files[RESULT])

    # Reading

    def checksums(self) -> dict[str, str]:
        """Return each file's SHA-256. An unfinished run has none, and neither has a folder of format 1."""
        if not self.has(CHECKSUMS):
            return {}
        with self.reading(CHECKSUMS) as content:
            return dict(json.loads(content))

    @contextmanager
    def verified(self, name: str) -> Iterator[bytes]:
        """As `reading`, but it refuses a file that does not match its checksum."""
        content = self.read(name)
        checksums = self.checksums()
        if checksums and checksums.get(name) != _sha256(content):
            raise JobError(f"{self.folder}/{name} is damaged: it does not match its checksum. {COPY_AGAIN}")
        with self.interpreting(name, is_whole=bool(checksums)):
            yield content

    def keys(self) -> Keys:
        """Return the stored job as dotted keys."""
        with self.reading(JOB) as content:
            return MEANING_OF_ABSENT | parse_job(content.decode())

    def record(self) -> RunRecord:
        return cast(RunRecord, self.versioned(RECORD))

    def model_config(self) -> ModelConfig:
        document = self.versioned(MODEL_CONFIG)
        if document["format"] > 1 and not self.checksums():
            raise JobError(f"{self.folder}/{CHECKSUMS} is missing. {COPY_AGAIN}")
        with self.verified(MODEL_CONFIG):
            return parse_model_config(document)

    def history(self) -> list[EpochRecord]:
        return self.json(HISTORY) if self.has(HISTORY) else []

    def result(self) -> RunResult:
        return self.json(RESULT)

    def warnings(self) -> list[str]:
        """Return a finished run's warnings: those about its data, then those about its training."""
        return [*self.record().get("warnings", []), *self.result()["warnings"]]

    def hashes(self) -> dict[str, np.ndarray] | None:
        """Return the sorted `Dataset.identities` of each split's rows. A folder of format 1 has none."""
        if not self.has(HASHES):
            return None
        with self.verified(HASHES) as content:
            return safetensors.numpy.load(content)

    def snapshots(self) -> Snapshots:
        snapshots: Snapshots = {}
        if self.has(SNAPSHOTS):
            with self.verified(SNAPSHOTS) as content:
                for name, array in safetensors.numpy.load(content).items():
                    moment, _, part = name.partition("/")
                    snapshots.setdefault(moment, {})[part] = array
        return snapshots

    def predictions(self, split: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the logits (N, K) of the `val` or `test` rows, and their labels as a `Dataset` holds them."""
        return self._prediction_column(split, "scores"), self._prediction_column(split, "label")

    def rows(self, split: str) -> np.ndarray:
        """Return those rows' numbers in the dataset."""
        return self._prediction_column(split, "row")

    def groups(self, split: str) -> np.ndarray:
        """Return the number of each of those rows' group. In a folder of format 1, each row is a group."""
        return self._prediction_column(split, "group" if self._has_prediction_column("group") else "row")

    def boxes(self, split: str) -> np.ndarray | None:
        """Return each class's best box (N, K, 4) in those rows, if the model locates them."""
        return self._prediction_column(split, "boxes") if self._has_prediction_column("boxes") else None

    def pipeline_files(self) -> dict[str, bytes]:
        return {name: self.read(f"{PIPELINE_FILES}/{name}") for name in (self.folder / PIPELINE_FILES).names()}

    def model_files(self) -> dict[str, bytes]:
        """Return all that a `Predictor` reads, by the path below the folder."""
        files = {f"{PIPELINE_FILES}/{name}": content for name, content in self.pipeline_files().items()}
        for name in (MODEL_CONFIG, WEIGHTS, REFERENCE) if self.has_reference else (MODEL_CONFIG, WEIGHTS):
            with self.verified(name) as content:
                if name == WEIGHTS and not self.checksums():  # in format 1, only parsing finds a file cut short
                    safetensors.deserialize(content)
                files[name] = content
        if self.has(CHECKSUMS):
            files[CHECKSUMS] = self.read(CHECKSUMS)
        return files

    def _has_prediction_column(self, column: str) -> bool:
        with self.verified(PREDICTIONS) as content:
            return column in prediction_file.column_names(content)

    def _prediction_column(self, split: str, column: str) -> np.ndarray:
        with self.verified(PREDICTIONS) as content:
            return prediction_file.read_column(content, split, column)


def files_of_a_model(config: TaskConfig, weights: bytes, pipeline_files: Mapping[str, bytes]) -> Files:
    files = {MODEL_CONFIG: json_bytes({"format": FORMAT} | config.model_dump()), WEIGHTS: weights}
    return files | {f"{PIPELINE_FILES}/{name}": content for name, content in pipeline_files.items()}


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
