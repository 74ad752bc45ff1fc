"""Train text and image classifiers, on one machine or on Ray. docs/python.md lists what is public.

Importing this package is instant: each verb imports what it needs when it is called.
"""

from __future__ import annotations

import importlib
import os
import time
from typing import TYPE_CHECKING, Any

from ical_ray.credentials import remember_secrets
from ical_ray.errors import IcalError, JobError, TrainingError
from ical_ray.version import __version__

if TYPE_CHECKING:
    import pyarrow as pa

    from ical_ray.audits.records import AuditResult
    from ical_ray.config.given import JobSource, Overrides
    from ical_ray.config.space_file import SpaceSource
    from ical_ray.estimator.classifier import Classifier
    from ical_ray.exports.records import ExportResult
    from ical_ray.io.frames import ArrowStream
    from ical_ray.runs.predictor import Predictor
    from ical_ray.runs.records import EvaluateResult, InspectResult, ListResult, TrainResult
    from ical_ray.studies.records import CompareResult, TuneResult

__all__ = [
    "Classifier",
    "IcalError",
    "JobError",
    "TrainingError",
    "__version__",
    "audit",
    "compare",
    "evaluate",
    "export",
    "inspect",
    "list_runs",
    "load",
    "losses",
    "predict",
    "train",
    "tune",
]


def inspect(job: JobSource = None, overrides: Overrides = None) -> InspectResult:
    """Read a job's data as training would, and return what `ical inspect --json` prints."""
    from ical_ray.calls import calling
    from ical_ray.workflows.inspect import inspect

    with calling("inspect") as call:
        return call.result(inspect(*call.frames.in_job(job, overrides)))


def train(job: JobSource = None, overrides: Overrides = None) -> TrainResult:
    """Train one model, and return what `ical train --json` prints.

    Args:
        job: a job file's path, or a mapping of its keys, nested or dotted. A DataFrame or an Arrow table may
            stand for `data.path`, `data.val_path` and `data.test_path`.
        overrides: such a mapping, or `key=value` texts. They win over the job.
    """
    from ical_ray.calls import calling
    from ical_ray.workflows.train import train

    with calling("train") as call:
        job, overrides = call.frames.in_job(job, overrides)
        return call.result(train(job, overrides, call.progress.show))


def audit(
    job: JobSource = None, overrides: Overrides = None, output: str | os.PathLike[str] | None = None
) -> AuditResult:
    """Find suspect labels and classes to merge, and return what `ical audit --json` prints.

    The job and the overrides are those of `train`. The suspects are also written to `output`, if that is given.
    """
    from ical_ray.calls import calling
    from ical_ray.workflows.audit import audit

    remember_secrets(output)
    with calling("audit") as call:
        job, overrides = call.frames.in_job(job, overrides)
        return call.result(audit(job, overrides, output, call.progress.show_folds))


def compare(job: JobSource = None, overrides: Overrides = None) -> CompareResult:
    """Train the job's arms on shared rows and seeds, and return what `ical compare --json` prints."""
    from ical_ray.calls import calling
    from ical_ray.workflows.compare import compare

    with calling("compare") as call:
        job, overrides = call.frames.in_job(job, overrides)
        return call.result(compare(job, overrides, call.progress.show_trials))


def tune(space: SpaceSource = None, overrides: Overrides = None) -> TuneResult:
    """Run a hyperparameter search, and return what `ical tune --json` prints.

    Args:
        space: a space file's path, or a mapping of its parts. With None or a mapping of a job's keys, the space is
            the built-in one.
        overrides: a mapping of keys, or `key=value` texts. They win over the job.
    """
    began_at = time.monotonic()
    from ical_ray.calls import calling
    from ical_ray.workflows.tune import tune

    with calling("tune") as call:
        space, overrides = call.frames.in_job(space, overrides)
        return call.result(tune(space, overrides, call.progress.show_trials, began_at))


def evaluate(
    run_dir: str | os.PathLike[str],
    overrides: Overrides = None,
    *,
    against: str | os.PathLike[str] | None = None,
    trust_code: bool = False,
) -> EvaluateResult:
    """Score a run on its own test rows or on `data.path`, and return what `ical evaluate --json` prints.

    With `against`, another run's folder, the result also says whether this run's model is the better one.
    """
    from ical_ray.calls import calling
    from ical_ray.workflows.evaluate import evaluate

    remember_secrets(run_dir, against)
    with calling("evaluate") as call:
        return call.result(evaluate(run_dir, call.frames.in_keys(overrides), trust_code, against))


def predict(
    run_dir: str | os.PathLike[str],
    input: str | os.PathLike[str] | ArrowStream,
    overrides: Overrides = None,
    output: str | os.PathLike[str] | None = None,
    *,
    top_k: int | None = None,
    trust_code: bool = False,
) -> pa.Table:
    """Return the rows of a file or a frame with `ical predict`'s columns added, and write them to `output` if given."""
    from ical_ray.calls import calling
    from ical_ray.workflows.predict import predict

    remember_secrets(input, output)
    with calling("predict") as call:
        source = call.frames.uri_of(input, "input", "frame")
        return predict(run_dir, source, call.frames.in_keys(overrides), output, top_k, trust_code)


def export(
    run_dir: str | os.PathLike[str],
    folder: str | os.PathLike[str],
    overrides: Overrides = None,
    *,
    int8: bool = False,
    trust_code: bool = False,
) -> ExportResult:
    """Write a run's model as a folder that runs without torch, and return what `ical export --json` prints.

    Args:
        overrides: may set `abstain.precision`, and with `int8` the data on which its cost is measured.
    """
    from ical_ray.calls import calling
    from ical_ray.workflows.export import export

    remember_secrets(run_dir, folder)
    with calling("export") as call:
        return call.result(export(run_dir, folder, call.frames.in_keys(overrides), int8, trust_code))


def load(run_dir: str | os.PathLike[str], overrides: Overrides = None, *, trust_code: bool = False) -> Predictor:
    """Return a finished run's model, for inputs in memory.

    Args:
        overrides: may set `abstain.precision`, which wins over the run's, and `scaling.scoring_batch_size`.
            The model runs on the CPU unless they set `scaling.use_gpu=true`.
        trust_code: lets a `py:` model run its stored code.
    """
    from ical_ray.backends.gpus import DEVICE_KEYS, move_predictors
    from ical_ray.config.defaults import scaling_section
    from ical_ray.config.given import only_keys
    from ical_ray.runs import abstention
    from ical_ray.runs.folder import Run
    from ical_ray.runs.predictor import open_predictor

    keys = only_keys(overrides, [abstention.KEY, *DEVICE_KEYS], "load")
    predictor = open_predictor(Run.open_finished(run_dir), trust_code, keys.get(abstention.KEY))
    move_predictors([predictor], scaling_section({"scaling.use_gpu": False} | keys))
    return predictor


def list_runs(overrides: Overrides = None) -> ListResult:
    """Return what `ical list --json` prints: the runs of `storage`, which `overrides` may set, newest first."""
    from ical_ray.calls import calling
    from ical_ray.workflows.list_runs import list_runs

    with calling("list") as call:
        return call.result(list_runs(overrides))


def __getattr__(name: str) -> Any:
    if name == "losses":
        return importlib.import_module("ical_ray.losses")
    if name == "Classifier":
        return importlib.import_module("ical_ray.estimator.classifier").Classifier
    raise AttributeError(f"module 'ical_ray' has no attribute {name!r}")
