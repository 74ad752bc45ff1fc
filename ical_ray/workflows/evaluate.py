"""`ical evaluate`: score a finished run on its own test rows, or on other data."""

import os
from contextlib import suppress
from typing import Any

import numpy as np

from ical_ray.config.defaults import data_section
from ical_ray.config.given import Overrides, only_keys
from ical_ray.config.job import Data
from ical_ray.config.keys import READING, Keys
from ical_ray.data.corpus import ABSENT, PRESENT, Corpus, Modality
from ical_ray.data.labels import spelling_of
from ical_ray.data.layouts import holds_annotations
from ical_ray.data.locations import locate
from ical_ray.data.sources import read_corpus
from ical_ray.errors import JobError, suggestion
from ical_ray.runs.folder import Run
from ical_ray.runs.predictor import Predictor
from ical_ray.tasks.table import task_of

# What a label means. Unless these are given, they are the run's.
_OF_LABELS = ("data.class_names", "data.label_separator", "data.similar_labels")
KEYS = ("data.name", "data.path", "data.test_path", "data.label_column", *_OF_LABELS, *READING)


def evaluate(run_dir: str | os.PathLike[str], overrides: Overrides, trust_code: bool = False) -> dict[str, Any]:
    keys = only_keys(overrides, KEYS, "evaluate")
    run = Run.open_finished(run_dir)
    predictor, blueprint = Predictor(run, trust_code), run.blueprint()
    merges = (run.keys() | keys).get("data.similar_labels") == "merge"
    # The run keeps its test rows' scores, so they need no data, wherever the folder has been moved.
    logits, labels = (
        _score(predictor, bool(blueprint.label_sets), merges, *_corpus(keys, run.keys(), predictor.modality))
        if keys
        else run.predictions("test")
    )
    findings = task_of(blueprint).findings(logits, labels, predictor.class_vectors)
    return findings | {"run_dir": str(run.folder)}


def _corpus(keys: Keys, trained_on: Keys, modality: Modality) -> tuple[Corpus, str]:
    """And what to call it. A folder may hold the files of the built-in set that the run was trained on."""
    if "data.name" in keys:
        return read_corpus(data_section(keys)), keys.get("data.path", f"data.name={keys['data.name']}")
    if not (path := keys.get("data.test_path") or keys.get("data.path")):
        raise JobError(f"{next(iter(keys))} is for other data than the run's own test rows. Set data.path too.")
    if trained_on.get("data.name") and len(keys) == 1 and locate(path).files() is not None:
        with suppress(JobError):
            return read_corpus(Data(name=trained_on["data.name"], path=path)), path
    inherited = (
        {} if holds_annotations(locate(path).files() or {}) else {key: trained_on.get(key) for key in _OF_LABELS}
    )
    data = data_section(inherited | keys | {"data.path": path, "data.test_path": None})
    return read_corpus(data, modality, data_section(trained_on)), path


def _score(
    predictor: Predictor, multi_label: bool, merges: bool, corpus: Corpus, source: str
) -> tuple[np.ndarray, np.ndarray]:
    if corpus.modality != predictor.modality:
        raise JobError(f"This run's model reads {predictor.modality}s, and {source} holds {corpus.modality}s.")
    if corpus.multi_label != multi_label:
        remedy = " Set data.label_separator." * (multi_label and bool(corpus.inferred_keys))
        ours, theirs = ("label sets", "one label for each row")[:: 1 if multi_label else -1]
        raise JobError(f"This run's model gives {ours}, and {source} has {theirs}.{remedy}")
    rows = corpus.rows_in("test") if len(corpus.rows_in("test")) else np.arange(len(corpus.labels))
    labels = _renumbered(corpus, rows, predictor.classes, source, merges)
    return np.concatenate(list(map(predictor.logits, corpus.batches(rows)))), labels


def _renumbered(corpus: Corpus, rows: np.ndarray, classes: list[str], source: str, merges: bool) -> np.ndarray:
    """These rows' labels, matched to the model's classes by name."""
    spelt = spelling_of if merges else str
    numbers, labels = {spelt(name): number for number, name in enumerate(classes)}, corpus.labels[rows]
    ours = np.array([numbers.get(spelt(name), -1) for name in corpus.classes], dtype=np.int64)
    places, theirs = np.nonzero(labels == PRESENT) if corpus.multi_label else (np.arange(len(rows)), labels)
    if not len(theirs):
        raise JobError(f"No row to be scored in {source} has a label. `ical predict` needs none.")
    if len(unknown := np.flatnonzero(ours[theirs] < 0)):
        name = corpus.classes[theirs[unknown[0]]]
        where = corpus.place(rows[places[unknown[0]]]) if corpus.origins else source
        raise JobError(f"{where}: the model was not trained on the label {name!r}. {suggestion(name, classes)}")
    if not corpus.multi_label:
        return ours[labels]
    sets = np.full((len(rows), len(classes)), ABSENT, dtype=np.int8)
    sets[:, ours[ours >= 0]] = labels[:, ours >= 0]
    return sets
