"""The default text model against fastText and TF-IDF with a linear SVM: python -m benchmarks.banking77 --data FOLDER

All meet the same training, validation and test rows. A rival's settings are chosen on the validation rows, and its time
is that of one fit with them, and of labelling the test rows. Ours is that of the whole command.
"""

import argparse
import itertools
import re
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import fasttext
import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

from benchmarks.command import whole_command
from benchmarks.timing import machine
from ical_ray.config.given import given_keys
from ical_ray.runs.resolved_job import resolve_job

Predict = Callable[[list[str]], np.ndarray]


def svm(texts: list[str], labels: np.ndarray, *, cost: float, characters: bool) -> Predict:
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    parts = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    features = make_union(words, parts) if characters else words
    return make_pipeline(features, LinearSVC(C=cost, random_state=0)).fit(texts, labels).predict


def fast_text(texts: list[str], labels: np.ndarray, **settings: Any) -> Predict:
    def spaced(text: str) -> str:
        return " ".join(re.findall(r"\w+|\S", text.lower()))

    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        # It reads the rows in order, and this set is sorted by class.
        for row in np.random.default_rng(0).permutation(len(texts)):
            print(f"__label__{labels[row]}", spaced(texts[row]), file=file)
        file.flush()
        # Each thread fills a tenth of the starting weights, so with fewer than its command's 12 some are never set.
        model = fasttext.train_supervised(file.name, thread=12, bucket=200_000, verbose=0, **settings)
    return lambda new: np.array([int(own[0][len("__label__") :]) for own in model.predict([*map(spaced, new)])[0]])


RIVALS: dict[str, tuple[Callable[..., Predict], dict[str, list[Any]]]] = {
    "fastText": (fast_text, {"epoch": [25, 50], "lr": [0.5, 1.0], "wordNgrams": [1, 2], "maxn": [0, 5], "minn": [3]}),
    "TF-IDF and a linear SVM": (svm, {"cost": [0.3, 1.0, 3.0], "characters": [False, True]}),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds Banking77's train.csv and test.csv")
    folder = parser.parse_args().data
    keys = [f"data.path={folder / 'train.csv'}", f"data.test_path={folder / 'test.csv'}"]
    resolved = resolve_job(given_keys(None, keys))  # which also downloads the encoder, before any clock runs
    train, val, test = (
        (resolved.dataset.inputs.take(rows).to_pylist(), resolved.dataset.labels[rows])
        for rows in (resolved.split.train, resolved.split.val, resolved.split.test)
    )

    print(f"{machine()}\n\n| Model | Test accuracy | Seconds |\n| --- | --- | --- |")
    for name, (fit, grid) in RIVALS.items():
        choices = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
        best = max(choices, key=lambda own: np.mean(fit(*train, **own)(val[0]) == val[1]))
        start = time.perf_counter()
        accuracy = np.mean(fit(*train, **best)(test[0]) == test[1])
        print(f"| {name}, {best} | {accuracy:.3f} | {time.perf_counter() - start:.1f} |", flush=True)
    with tempfile.TemporaryDirectory() as storage:
        for name in ("ical train", "The same, with its features cached"):
            result, phases = whole_command(*keys, f"storage={storage}")
            print(f"| {name} | {result['metrics']['test_accuracy']:.3f} | {sum(phases.values()):.1f} |", flush=True)


if __name__ == "__main__":
    main()
