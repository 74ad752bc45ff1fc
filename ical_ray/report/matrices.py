"""Confusion and angle matrices side by side (the ICAL paper's Figure 1), among the classes that matter most."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ical_ray.metrics.angles import angle_matrix, closest_pairs
from ical_ray.metrics.scores import confusion_matrix, pair_errors
from ical_ray.runs.folder import Run
from ical_ray.tasks.single_label import SingleLabel

MOST_CLASSES = 12
FULL_COLOUR_AT = 0.25  # of a class's rows
# A cell's text, and from 0 to 1 how strongly it is coloured.
Matrix = list[list[tuple[str, float]]]


@dataclass(frozen=True)
class Moment:
    epoch: int
    confusion: Matrix
    angles: Matrix


@dataclass(frozen=True)
class Matrices:
    names: list[str]
    kept: Moment  # on the test rows
    over_time: list[Moment]  # on the validation rows


def matrices_of(run: Run) -> Matrices:
    result, snapshots = run.result(), run.snapshots()
    (logits, truth), val_truth = run.predictions("test"), run.predictions("val")[1]
    called, vectors = SingleLabel.predicted(logits), snapshots.pop("kept")["class_vectors"]
    shown = _shown(truth, called, vectors)
    moments = [(result["best_epoch"], truth, called, vectors)] + [
        (epoch, val_truth, snapshots[f"epoch-{epoch}"]["predicted"], snapshots[f"epoch-{epoch}"]["class_vectors"])
        for epoch in sorted(int(name.removeprefix("epoch-")) for name in snapshots)
    ]
    angles = [angle_matrix(own[shown]) for *_, own in moments]
    between = np.array(angles)[:, ~np.eye(len(shown), dtype=bool)]
    kept, *over_time = (
        Moment(epoch, _confusion(labels, predicted, shown), _angles(own, between.min(), between.max()))
        for (epoch, labels, predicted, _), own in zip(moments, angles, strict=True)
    )
    names = list(result["classes"])
    return Matrices([names[number] for number in shown], kept, over_time)


def _shown(truth: np.ndarray, called: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """All classes if they are few. Else those of the most confused pairs, and then of the closest."""
    if len(vectors) <= MOST_CLASSES:
        return np.arange(len(vectors))
    pairs: Sequence[tuple[int, ...]] = [pair for pair, _ in pair_errors(truth, called).most_common()]
    closest = (pair[:2] for pair in closest_pairs(vectors, MOST_CLASSES))
    return np.array(list(dict.fromkeys(itertools.chain(*pairs, *closest)))[:MOST_CLASSES])


def _confusion(truth: np.ndarray, called: np.ndarray, shown: np.ndarray) -> Matrix:
    counts, rows = confusion_matrix(truth, called, shown), np.bincount(truth, minlength=shown.max() + 1)[shown]
    strengths = np.sqrt(counts / rows.clip(min=1)[:, None] / FULL_COLOUR_AT).clip(max=1)
    return [
        [(str(count) if count else "", strength) for count, strength in zip(*row, strict=True)]
        for row in zip(counts.tolist(), strengths.tolist(), strict=True)
    ]


def _angles(degrees: np.ndarray, smallest: float, largest: float) -> Matrix:
    """One scale for all moments, so that they can be read against each other."""
    span = max(largest - smallest, 10)
    return [
        [("", 0) if a == b else (f"{angle:.0f}", ((largest - angle) / span) ** 2) for b, angle in enumerate(row)]
        for a, row in enumerate(degrees.tolist())
    ]
