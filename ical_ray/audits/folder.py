"""The folder of an audit: a run folder without a model."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass

import numpy as np
import safetensors.numpy

from ical_ray.audits.records import AuditFindings
from ical_ray.config.job import Job
from ical_ray.config.keys import keys_of
from ical_ray.data.splits import Split
from ical_ray.errors import ReadError, StorageError
from ical_ray.io.paths import Location
from ical_ray.runs.folder import RECORD, RESULT, Run
from ical_ray.runs.records import BackendName, DataFacts, RunRecord
from ical_ray.runs.stored import new_record

PROGRESS = "progress.json"


@dataclass(frozen=True)
class AuditProgress:
    fold: int  # that is training, from 1
    folds: int
    share: float  # of all folds' steps
    seconds_left: float | None


class Audit(Run):
    """Until it has finished, `checkpoints/` holds each finished fold's logits, and the next one's checkpoints."""

    keeps_model = False

    # Writing

    def begin_audit(self, job: Job, data: DataFacts, backend: BackendName) -> None:
        """Claim the folder, or note a resumed job's new `scaling.*` and `tracking.*`."""
        self.write_job(keys_of(job))
        record = self.record() if self.started else RunRecord(**new_record(), verb="audit", data=data)
        record["backend"] = backend
        (self.folder / RECORD).write_json(record)

    def write_progress(self, progress: AuditProgress) -> None:
        with suppress(StorageError):  # the fold's end will tell
            (self.checkpoints / PROGRESS).write_json(asdict(progress))

    def finish_fold(self, number: int, logits: np.ndarray) -> None:
        (self.folder / _logits_name(number)).write(safetensors.numpy.save({"logits": np.ascontiguousarray(logits)}))
        self.checkpoints_of(number).remove_all()

    def write_findings(self, findings: AuditFindings) -> None:
        """Mark the audit as finished."""
        (self.folder / RESULT).write_json(findings)

    # Reading

    def checkpoints_of(self, fold: int) -> Location:
        return self.checkpoints / f"fold-{fold}"

    def has_finished_fold(self, number: int) -> bool:
        return self.has(_logits_name(number))

    def progress(self) -> AuditProgress | None:
        try:
            return AuditProgress(**(self.checkpoints / PROGRESS).read_json())
        except (ReadError, ValueError, TypeError):
            return None

    def out_of_fold_logits(self, folds: Sequence[Split], classes: int) -> np.ndarray:
        """Return every row's logits (N, K), each from the fold that held it out."""
        logits = np.empty((sum(len(fold.val) for fold in folds), classes), dtype=np.float32)
        for number, fold in enumerate(folds):
            with self.reading(_logits_name(number)) as content:
                logits[fold.val] = safetensors.numpy.load(content)["logits"]
        return logits

    def findings(self) -> AuditFindings:
        return self.json(RESULT)


def _logits_name(fold: int) -> str:
    return f"checkpoints/logits-{fold}.safetensors"
