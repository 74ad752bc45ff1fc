"""Public text sets, written as a user's CSV files."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from ical_ray.config.job import Data
from ical_ray.data.sources import read_dataset

Rows = list[tuple[str, str]]  # texts and their labels
SEPARATOR = "|"


def banking77(folder: Path) -> tuple[Rows, Rows]:
    def read(name: str) -> Rows:
        with (folder / "banking77" / name).open(encoding="utf-8", newline="") as file:
            return [(row["text"], row["category"]) for row in csv.DictReader(file)]

    return read("train.csv"), read("test.csv")


def built_in(folder: Path, name: str) -> tuple[Rows, Rows]:
    """Return a built-in set's training and test rows. A set without test rows gives a random fifth for them."""
    dataset = read_dataset(Data(name=name, path=str(folder / name)))
    texts = dataset.inputs.to_pylist()
    rows = [(text, dataset.classes[label]) for text, label in zip(texts, dataset.labels, strict=True)]
    is_test = np.isin(np.arange(len(rows)), dataset.rows_in("test"))
    if not is_test.any():
        is_test = np.random.default_rng(0).permutation(len(rows)) < len(rows) // 5
    train = [row for row, held_out in zip(rows, is_test, strict=True) if row[0] and not held_out]
    test = [row for row, held_out in zip(rows, is_test, strict=True) if row[0] and held_out]
    return train, test


def joined(rows: Rows) -> Rows:
    """Make a multi-label set, by joining one to three random texts into each row. Each text is used once."""
    generator = np.random.default_rng(0)
    ends = np.cumsum(generator.integers(1, 4, len(rows)))
    groups = np.split(generator.permutation(len(rows)), ends[ends < len(rows)])
    return [
        (" ".join(rows[row][0] for row in group), SEPARATOR.join(sorted({rows[row][1] for row in group})))
        for group in groups
    ]


def draw(rows: Rows, rows_of_a_class: int, seed: int) -> Rows:
    labels = np.array([label for _, label in rows])
    generator = np.random.default_rng(seed)
    drawn = (generator.choice(np.flatnonzero(labels == label), rows_of_a_class, False) for label in np.unique(labels))
    return [rows[row] for of_class in drawn for row in of_class]


def write(folder: Path, name: str, train: Rows, test: Rows) -> dict[str, str]:
    """Write both files, and return the keys of their paths."""
    paths = {"data.path": folder / f"{name}-train.csv", "data.test_path": folder / f"{name}-test.csv"}
    for path, rows in zip(paths.values(), (train, test), strict=True):
        _write_csv(path, [("text", "label"), *rows])
    return {key: str(path) for key, path in paths.items()}


def _write_csv(path: Path, rows: Iterable[Sequence[str]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
