"""`ical evaluate`: score a finished run on its own test rows, or on other data."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from ical_ray.config.defaults import data_section
from ical_ray.config.given import Overrides, only_keys
from ical_ray.config.job import Data
from ical_ray.data.sources import read_corpus
from ical_ray.errors import JobError, suggestion
from ical_ray.runs.folder import Run
from ical_ray.runs.predictor import Predictor
from ical_ray.tasks import single_label

KEYS = ("data.name", "data.path", "data.test_path", "data.text_column", "data.image_column", "data.label_column")


def evaluate(run_dir: str | os.PathLike[str], overrides: Overrides) -> dict[str, Any]:
    keys = only_keys(overrides, KEYS, "evaluate")
    run = Run.open_finished(run_dir)
    predictor = Predictor(run)
    # The run keeps its test rows' scores, so they need no data, wherever the folder has been moved.
    logits, labels = (
        _score(predictor, data_section(keys), data_section(run.keys())) if keys else run.predictions("test")
    )
    findings = single_label.findings(logits, labels, predictor.class_vectors, predictor.classes)
    return findings | {"run_dir": str(run.folder)}


def _score(predictor: Predictor, data: Data, trained_on: Data) -> tuple[np.ndarray, np.ndarray]:
    if data.test_path and not data.name:
        data = data.model_copy(update={"path": data.test_path, "test_path": None})
    elif data.path and not data.name and Path(data.path).is_dir():
        data = data.model_copy(update={"name": trained_on.name})
    corpus = read_corpus(data, predictor.modality, trained_on)
    if corpus.modality != predictor.modality:
        raise JobError(
            f"This run's model reads {predictor.modality}s, and data.name={data.name} holds {corpus.modality}s."
        )
    rows = corpus.rows_in("test") if len(corpus.rows_in("test")) else np.arange(len(corpus.labels))

    numbers = {name: number for number, name in enumerate(predictor.classes)}
    names = [corpus.classes[label] for label in corpus.labels[rows]]
    if unknown := next((name for name in names if name not in numbers), None):
        raise JobError(
            f"{data.path or data.name}: the model was not trained on the label {unknown!r}, "
            f"first seen in row {names.index(unknown) + 1}. {suggestion(unknown, numbers)}"
        )
    return predictor.logits(corpus.inputs.take(rows).to_pylist()), np.array([numbers[name] for name in names])
