"""The folder of an audit: a run folder without a model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import safetensors.numpy

from ical_ray.audits.records import AuditFindings
from ical_ray.config.job import Job
from ical_ray.config.keys import keys_of
from ical_ray.data.splits import Split
from ical_ray.io.paths import Location
from ical_ray.runs.channel import Files
from ical_ray.runs.folder import RECORD, RESULT, Run
from ical_ray.runs.records import BackendName, DataFacts, RunRecord
from ical_ray.runs.stored import new_record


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
        self.write_json(RECORD, record)
        self.make_checkpoint_folder()

    def finish_fold(self, number: int, logits: np.ndarray) -> None:
        self.write(_logits_name(number), safetensors.numpy.save({"logits": np.ascontiguousarray(logits)}))
        self.checkpoints_of(number).remove_all()

    def write_findings(self, findings: AuditFindings) -> None:
        """Mark the audit as finished."""
        self.write_json(RESULT, findings)

    # Reading

    def checkpoints_of(self, fold: int) -> Location:
        return self.checkpoints / f"fold-{fold}"

    def has_finished_fold(self, number: int) -> bool:
        """Lists the folder, since NFS would remember the absence of a file that was asked for by name."""
        return (self.folder / _logits_name(number)).name in self.checkpoints.names()

    def files_of_folds(self, folds: int) -> Files:
        return {_logits_name(number): self.read(_logits_name(number)) for number in range(folds)}

    def out_of_fold_logits(self, files: Files, folds: Sequence[Split], classes: int) -> np.ndarray:
        """Return every row's logits (N, K) from `files_of_folds`, each from the fold that held it out."""
        logits = np.empty((sum(len(fold.val) for fold in folds), classes), dtype=np.float32)
        for number, fold in enumerate(folds):
            name = _logits_name(number)
            with self.interpreting(name):
                logits[fold.val] = safetensors.numpy.load(files[name])["logits"]
        return logits

    def findings(self) -> AuditFindings:
        return self.json(RESULT)


def _logits_name(fold: int) -> str:
    return f"checkpoints/logits-{fold}.safetensors"
