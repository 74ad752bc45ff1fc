"""An export's folder: where it may be, what it holds, and that it appears whole or not at all."""

import json
import os
import runpy
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from ical_ray.config.keys import absolute
from ical_ray.environment import check_lasts
from ical_ray.errors import JobError
from ical_ray.exports import code
from ical_ray.exports.onnx_predictor import SETTINGS, OnnxPredictor
from ical_ray.pipelines.export_plan import ExportPlan
from ical_ray.runs.decisions import schema_for
from ical_ray.runs.folder import Run
from ical_ray.runs.predictor import Predictor
from ical_ray.tracking.exported import write_mlflow_files
from ical_ray.tracking.packaging import pinned

CODE = "code"
LOADER = "classifier.py"
_PACKAGES = ("numpy", "onnxruntime", "regex")  # that every export imports


def checked_target(folder: str | os.PathLike[str], run: Run) -> Path:
    """Return the folder's absolute path, or refuse a place where an export would harm something."""
    if not os.fspath(folder):
        raise JobError("Name a folder for the export.")
    location = absolute(os.fspath(folder))
    if "://" in location:
        raise JobError(f"{location} is a URI. Export to a local folder's path, and copy that.")
    target = Path(location).resolve()
    check_lasts("The export's folder", str(target))
    if run.folder.local and target.is_relative_to(run.folder.local.resolve()):
        raise JobError(f"{target} is within the run's folder, which an export leaves as it is. Name another folder.")
    with _explaining_errors(target):
        if target.exists() and (not target.is_dir() or any(target.iterdir())):
            raise JobError(f"{target} exists, and an export overwrites nothing. Name a new or an empty folder.")
        if target == Path.cwd() or target.is_mount():
            raise JobError(
                f"{target} is the working directory or a mount, which cannot be swapped for the finished export. "
                "Name a new folder in it."
            )
    return target


@contextmanager
def whole_folder(target: Path) -> Iterator[Path]:
    """Yield an empty folder, which becomes `target` only if the block ends without an error."""
    staged = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}")
    try:
        with _explaining_errors(target):
            staged.mkdir(parents=True)
            if target.exists():  # it may be private, as the model holds embeddings or words of training rows
                shutil.copymode(target, staged)
            yield staged
            for cache in list(staged.rglob("__pycache__")):  # the check's bytecode has this machine's paths
                shutil.rmtree(cache)
            staged.rename(target)  # which fails if a file has come there meanwhile
    finally:
        shutil.rmtree(staged, ignore_errors=True)


def requirements_of(plan: ExportPlan) -> list[str]:
    return [pinned(name) for name in sorted({*_PACKAGES, *plan.requirements})]


def write_all_but_the_graph(folder: Path, predictor: Predictor, plan: ExportPlan, int8: bool) -> None:
    """Write the code, the settings, the runner's files, the pins and MLflow's files."""
    package, sources = code.package_for(plan.runner)
    answers = schema_for(predictor)
    requirements = requirements_of(plan)
    settings = {
        "package": package,
        "int8": int8,
        "modality": predictor.modality,
        "text_columns": predictor.text_columns,
        "columns": answers.names,
        "rule": asdict(predictor.rule) if predictor.rule else None,
        "decider": asdict(predictor.decider),
        "inputs": plan.settings,
    }
    files = {
        LOADER: code.loader_source(),
        SETTINGS: json.dumps(settings, indent=1).encode(),
        "requirements.txt": "".join(f"{pin}\n" for pin in requirements).encode(),
        **plan.files,
        **{f"{CODE}/{package}/{path}": source.encode() for path, source in sources.items()},
    }
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)
    write_mlflow_files(folder, CODE, package, predictor.pipeline.config, answers, requirements)


def load_exported(folder: Path, threads: int) -> OnnxPredictor:
    """Load a folder's model as its users will, through its own `classifier.py`."""
    return runpy.run_path(str(folder / LOADER))["load"](folder, threads=threads)


@contextmanager
def _explaining_errors(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise JobError(f"Cannot write {target}: {error.strerror or error}.") from None
