"""Confusion and angle matrices side by side (the ICAL paper's Figure 1), among the classes that matter most."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ical_ray.metrics.angles import angle_matrix, closest_pairs
from ical_ray.metrics.scores import confusion_matrix, pair_errors
from ical_ray.runs.folder import Run
from ical_ray.tasks.base import known_classes
from ical_ray.tasks.single_label import SingleLabel

MOST_CLASSES = 12
FULL_COLOUR_AT = 0.25  # of a class's rows
SMALLEST_SPAN_DEGREES = 10  # of the colour scale, so that angles that hardly differ look alike


class MatrixCell(NamedTuple):
    text: str
    strength: float  # of its colour, from 0 to 1


Matrix = list[list[MatrixCell]]


@dataclass(frozen=True)
class EpochMatrices:
    epoch: int
    confusion: Matrix
    angles: Matrix


@dataclass(frozen=True)
class Matrices:
    names: list[str]  # of the classes that are shown
    kept: EpochMatrices  # on the test rows
    over_time: list[EpochMatrices]  # on the validation rows


@dataclass(frozen=True)
class _Snapshot:
    epoch: int
    labels: np.ndarray
    predicted: np.ndarray
    class_vectors: np.ndarray


def matrices_of(run: Run) -> Matrices:
    """Return the matrices of a single-label run: of the epoch that was kept, and of a few on the way."""
    test_logits, test_labels = run.predictions("test")
    snapshots = _read_snapshots(run, test_logits, test_labels)
    classes = _choose_classes(snapshots[0])
    is_trained = known_classes(test_logits)[classes]
    has_angle = np.outer(is_trained, is_trained) & ~np.eye(len(classes), dtype=bool)
    angles = np.array([angle_matrix(snapshot.class_vectors[classes]) for snapshot in snapshots])
    # All epochs share one colour scale, so that they can be read against each other.
    smallest = angles[:, has_angle].min(initial=180)
    largest = angles[:, has_angle].max(initial=0)
    angles[:, ~has_angle] = np.nan
    kept, *over_time = [
        EpochMatrices(snapshot.epoch, _confusion_cells(snapshot, classes), _angle_cells(degrees, smallest, largest))
        for snapshot, degrees in zip(snapshots, angles, strict=True)
    ]
    names = list(run.result()["classes"])
    return Matrices([names[number] for number in classes], kept, over_time)


def _read_snapshots(run: Run, test_logits: np.ndarray, test_labels: np.ndarray) -> list[_Snapshot]:
    """Return the kept epoch on the test rows, and then the stored epochs on the validation rows."""
    stored = run.snapshots()
    _, val_labels = run.predictions("val")
    kept_vectors = stored.pop("kept")["class_vectors"]
    snapshots = [_Snapshot(run.result()["best_epoch"], test_labels, SingleLabel.predicted(test_logits), kept_vectors)]
    for epoch in sorted(int(name.removeprefix("epoch-")) for name in stored):
        arrays = stored[f"epoch-{epoch}"]
        snapshots.append(_Snapshot(epoch, val_labels, arrays["predicted"], arrays["class_vectors"]))
    return snapshots


def _choose_classes(snapshot: _Snapshot) -> np.ndarray:
    """Return all classes if they are few. Else return those of the most confused pairs, and then of the closest."""
    class_count = len(snapshot.class_vectors)
    if class_count <= MOST_CLASSES:
        return np.arange(class_count)
    confused = [pair for pair, _ in pair_errors(snapshot.labels, snapshot.predicted).most_common()]
    closest = [(first, second) for first, second, _ in closest_pairs(snapshot.class_vectors, MOST_CLASSES)]
    without_repeats = dict.fromkeys(number for pair in confused + closest for number in pair)
    return np.array(list(without_repeats)[:MOST_CLASSES])


def _confusion_cells(snapshot: _Snapshot, classes: np.ndarray) -> Matrix:
    counts = confusion_matrix(snapshot.labels, snapshot.predicted, classes)
    class_rows = np.bincount(snapshot.labels, minlength=classes.max() + 1)[classes]
    shares = counts / class_rows.clip(min=1)[:, None]
    strengths = np.sqrt(shares / FULL_COLOUR_AT).clip(max=1)
    matrix = []
    for row_counts, row_strengths in zip(counts.tolist(), strengths.tolist(), strict=True):
        texts = [str(count) if count else "" for count in row_counts]
        matrix.append([MatrixCell(text, strength) for text, strength in zip(texts, row_strengths, strict=True)])
    return matrix


def _angle_cells(degrees: np.ndarray, smallest: float, largest: float) -> Matrix:
    span = max(largest - smallest, SMALLEST_SPAN_DEGREES)

    def cell(row: int, column: int) -> MatrixCell:
        angle = float(degrees[row, column])
        if np.isnan(angle):
            return MatrixCell("", 0)
        closeness = (largest - angle) / span
        return MatrixCell(f"{angle:.0f}", closeness**2)

    indices = range(len(degrees))
    return [[cell(row, column) for column in indices] for row in indices]
