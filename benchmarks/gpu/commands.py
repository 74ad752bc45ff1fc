"""Whole commands on made-up data that is easy to learn, with the default pretrained models."""

import random
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml

import ical_ray
from tests.support import samples

KINDS = ("frozen encoder", "fine-tuned encoder", "image backbone", "HCP")
LEAST_SCORE = 0.7  # where chance is a third
MOST_SUSPECTS = 0.2  # as a share of the rows, all of whose labels are right
# Between the GPU's confidences and the CPU's. HCP rounds its features to 16 bits, where a tie may fall either way.
TOLERANCES = {"HCP": 2e-2}
TOLERANCE = 1e-3


@dataclass(frozen=True)
class Setting:
    folder: Path
    use_gpu: bool

    @property
    def rows(self) -> int:
        return 240 if self.use_gpu else 36

    def require(self, is_good: bool, complaint: str) -> None:
        """A rehearsal's tiny models learn too little to be judged."""
        assert is_good or not self.use_gpu, complaint

    def keys(self, name: str) -> dict[str, Any]:
        """On a GPU, `scaling.use_gpu` is left out, so that the default is what is checked."""
        keys = {"storage": self.folder / "runs", "name": name, "tracking.uri": f"sqlite:///{self.folder}/mlflow.db"}
        return keys if self.use_gpu else keys | {"scaling.use_gpu": False}


def train(backend: str, kind: str, setting: Setting) -> str:
    result = ical_ray.train(_job(kind, setting), setting.keys("run") | {"scaling.backend": backend})
    _check_device(Path(result["run_dir"]), setting.use_gpu)
    metric = "test_map" if kind == "HCP" else "test_accuracy"
    score = dict(result["metrics"])[metric]
    setting.require(score >= LEAST_SCORE, f"{metric} is only {score:.3f}")
    return f"{metric} {score:.3f}"


def predict(backend: str, kind: str, setting: Setting) -> str:
    run = setting.folder / "runs/run"
    inputs = _job(kind, setting)["data.path"]
    if kind == "HCP":
        inputs = inputs / "JPEGImages/00*"
    keys = {"scaling.backend": backend, "scaling.use_gpu": setting.use_gpu}
    found = ical_ray.predict(run, inputs, keys, top_k=3)
    expected = ical_ray.predict(run, inputs, {"scaling.backend": "local", "scaling.use_gpu": False}, top_k=3)
    gap = np.abs(np.subtract(found["top_confidences"].to_pylist(), expected["top_confidences"].to_pylist())).max()
    assert gap <= TOLERANCES.get(kind, TOLERANCE), f"confidences differ from the CPU's by {gap:.1e}"
    return f"{len(found)} rows, within {gap:.1e} of the CPU's"


def audit(backend: str, kind: str, setting: Setting) -> str:
    result = ical_ray.audit(_job(kind, setting), setting.keys("audit") | {"scaling.backend": backend})
    _check_device(Path(result["run_dir"]), setting.use_gpu)
    suspects = len(result["suspects"])
    setting.require(suspects <= MOST_SUSPECTS * setting.rows, f"{suspects} right labels are suspected")
    return f"{suspects} suspects among {setting.rows} right labels"


def compare_small(setting: Setting) -> str:
    job = {"data.name": "digits", "train.epochs": 10 if setting.use_gpu else 1, "compare.folds": 1, "compare.seeds": 2}
    study = Path(ical_ray.compare(job, setting.keys("small"))["run_dir"])
    trials = _finished_trials(study, 4, setting.use_gpu)
    spans = [((trial / "job.yaml").stat().st_mtime, (trial / "result.json").stat().st_mtime) for trial in trials]
    at_once = max(sum(start <= moment < end for start, end in spans) for moment, _ in spans)
    assert at_once > 1, "the trials ran one at a time"
    return f"4 trials, up to {at_once} at once"


def tune_frozen(setting: Setting) -> str:
    keys = setting.keys("frozen") | {"tune.trials": 3}
    space = {"job": _job("frozen encoder", setting), "space": {"train.learning_rate": {"choice": [1e-3, 2e-3, 4e-3]}}}
    result = ical_ray.tune(space, keys)
    _finished_trials(Path(result["run_dir"]), 3, use_gpu=False)
    score = result["metrics"]["test_accuracy"]
    setting.require(score >= LEAST_SCORE, f"test_accuracy is only {score:.3f}")
    return f"3 trials on the CPUs; the winner's test_accuracy {score:.3f}"


def _finished_trials(study: Path, count: int, use_gpu: bool) -> list[Path]:
    trials = [result.parent for result in study.glob("trials/*/result.json")]
    assert len(trials) == count, f"{len(trials)} of {count} trials finished"
    for trial in trials:
        _check_device(trial, use_gpu)
    return trials


def _check_device(run: Path, use_gpu: bool) -> None:
    used = yaml.safe_load((run / "job.yaml").read_text())["scaling"]["use_gpu"]
    assert used == use_gpu, f"it ran with scaling.use_gpu={used}"


def _job(kind: str, setting: Setting) -> dict[str, Any]:
    """Return the keys of a kind of job, and write its data unless that is there."""
    if kind.endswith("encoder"):
        job = {"data.path": samples.write_tickets(setting.folder / "tickets.csv", setting.rows)}
    else:
        job = {"data.path": setting.folder / "images"}
        write = samples.write_scenes if kind == "HCP" else _write_colours
        if not job["data.path"].exists():
            write(job["data.path"], setting.rows)
    if kind == "fine-tuned encoder":
        job |= {"model.freeze": False, "train.epochs": 3, "train.batch_size": 8}
    return job if setting.use_gpu else job | _shrunk(kind, setting.folder)


def _shrunk(kind: str, folder: Path) -> dict[str, Any]:
    keys = {"train.epochs": 1, "train.folds": 2}
    if not kind.endswith("encoder"):
        return keys | {"model.args.size": 28}
    if not (folder / "encoder").exists():
        samples.write_encoder(folder / "encoder")
    return keys | {"model.name": f"hf:{folder / 'encoder'}"}


def _write_colours(folder: Path, rows: int) -> None:
    rng = random.Random(0)
    files = {}
    for row in range(rows):
        colour = [rng.randrange(60) for _ in range(3)]
        colour[row % 3] += 190
        files[f"{('red', 'green', 'blue')[row % 3]}/{row}.png"] = samples.picture(tuple(colour), (80 + row % 9, 60))
    samples.write_files(folder, files)
