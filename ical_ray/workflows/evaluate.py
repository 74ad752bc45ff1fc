"""`ical evaluate`: score a finished run on its own test rows, or on other data."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from ical_ray.config.defaults import data_section
from ical_ray.config.given import Overrides, only_keys
from ical_ray.config.job import Data
from ical_ray.data.corpus import ABSENT, PRESENT, Corpus
from ical_ray.data.sources import read_corpus
from ical_ray.errors import JobError, suggestion
from ical_ray.runs.folder import Run
from ical_ray.runs.predictor import Predictor
from ical_ray.tasks.table import task_of

KEYS = ("data.name", "data.path", "data.test_path", "data.text_column", "data.image_column", "data.label_column")


def evaluate(run_dir: str | os.PathLike[str], overrides: Overrides) -> dict[str, Any]:
    keys = only_keys(overrides, KEYS, "evaluate")
    run = Run.open_finished(run_dir)
    predictor, blueprint = Predictor(run), run.blueprint()
    # The run keeps its test rows' scores, so they need no data, wherever the folder has been moved.
    logits, labels = (
        _score(predictor, bool(blueprint.label_sets), data_section(keys), data_section(run.keys()))
        if keys
        else run.predictions("test")
    )
    findings = task_of(blueprint).findings(logits, labels, predictor.class_vectors)
    return findings | {"run_dir": str(run.folder)}


def _score(predictor: Predictor, multi_label: bool, data: Data, trained_on: Data) -> tuple[np.ndarray, np.ndarray]:
    if data.test_path and not data.name:
        data = data.model_copy(update={"path": data.test_path, "test_path": None})
    elif data.path and not data.name and Path(data.path).is_dir() and not multi_label:
        data = data.model_copy(update={"name": trained_on.name})
    corpus = read_corpus(data, predictor.modality, trained_on)
    if corpus.modality != predictor.modality:
        raise JobError(
            f"This run's model reads {predictor.modality}s, and data.name={data.name} holds {corpus.modality}s."
        )
    if corpus.multi_label != multi_label:
        ours, theirs = ("label sets", "one label for each row")[:: 1 if multi_label else -1]
        raise JobError(f"This run's model gives {ours}, and {data.path or data.name} has {theirs}.")
    rows = corpus.rows_in("test") if len(corpus.rows_in("test")) else np.arange(len(corpus.labels))
    labels = _renumbered(corpus, rows, predictor.classes, data.path or data.name)
    return predictor.logits(corpus.inputs.take(rows).to_pylist()), labels


def _renumbered(corpus: Corpus, rows: np.ndarray, classes: list[str], source: str | None) -> np.ndarray:
    """These rows' labels, matched to the model's classes by name."""
    numbers, labels = {name: number for number, name in enumerate(classes)}, corpus.labels[rows]
    ours = np.array([numbers.get(name, -1) for name in corpus.classes], dtype=np.int64)
    theirs = np.nonzero(labels == PRESENT)[1] if corpus.multi_label else labels
    if not len(theirs):
        raise JobError(f"No row to be scored in {source} has a label. `ical predict` needs none.")
    if len(unknown := np.flatnonzero(ours[theirs] < 0)):
        name = corpus.classes[theirs[unknown[0]]]
        where = "which its annotations name" if corpus.multi_label else f"first seen in row {unknown[0] + 1}"
        raise JobError(
            f"{source}: the model was not trained on the label {name!r}, {where}. {suggestion(name, numbers)}"
        )
    if not corpus.multi_label:
        return ours[labels]
    sets = np.full((len(rows), len(classes)), ABSENT, dtype=np.int8)
    sets[:, ours[ours >= 0]] = labels[:, ours >= 0]
    return sets
