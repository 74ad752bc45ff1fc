"""A multi-label model's mistakes on the test rows."""

from typing import NamedTuple

import numpy as np

from ical_ray.data.dataset import ABSENT, PRESENT
from ical_ray.report.scored_run import ScoredRun

MISTAKES_SHOWN = 4
SWAPS_SHOWN = 5


class Subject(NamedTuple):
    """A test row, and the class that it is shown for."""

    place: int
    class_number: int


class Swap(NamedTuple):
    """So many rows missed one class, and wrongly got another."""

    missed: str
    given: str
    rows: int


def surest_mistakes(scored: ScoredRun) -> dict[str, list[Subject]]:
    """Return the wrong labels with the highest scores and the misses with the lowest, by their titles."""
    false_positives, false_negatives = _errors(scored)
    # A class that the model does not know is always missed, and would crowd out the misses that say something.
    return {
        "The surest wrong labels": _surest(false_positives, scored.logits),
        "The worst misses": _surest(false_negatives & scored.task.is_trained, -scored.logits),
    }


def commonest_swaps(scored: ScoredRun) -> list[Swap]:
    """Return the pairs of classes of which one most often stood in for the other, in at least two rows."""
    from scipy.sparse import csr_array  # slow to import

    false_positives, false_negatives = (csr_array(errors, dtype=np.int64) for errors in _errors(scored))
    counts = (false_negatives.T @ false_positives).tocoo()
    commonest = np.lexsort((counts.col, counts.row, -counts.data))[:SWAPS_SHOWN]
    names = scored.config.classes
    swaps = [Swap(names[counts.row[cell]], names[counts.col[cell]], int(counts.data[cell])) for cell in commonest]
    return [swap for swap in swaps if swap.rows > 1]


def label_outcome(is_predicted: bool, label: int) -> str:
    """Return a word for a class that a row has or was given. It is also a class of style.css."""
    if label == PRESENT:
        return "right" if is_predicted else "missed"
    return "wrong" if label == ABSENT else "difficult"


def _errors(scored: ScoredRun) -> tuple[np.ndarray, np.ndarray]:
    """Return the false positives and the false negatives, each (N, K)."""
    predicted = scored.task.predicted(scored.logits)
    return predicted & (scored.labels == ABSENT), ~predicted & (scored.labels == PRESENT)


def _surest(is_mistake: np.ndarray, sureness: np.ndarray) -> list[Subject]:
    """Return the surest mistakes, with no row twice. Both arrays are (N, K)."""
    order = np.argsort(-sureness[is_mistake], kind="stable")
    mistakes = np.argwhere(is_mistake)[order]
    _, first_of_each_row = np.unique(mistakes[:, 0], return_index=True)
    chosen = mistakes[np.sort(first_of_each_row)[:MISTAKES_SHOWN]]
    return [Subject(place, number) for place, number in chosen.tolist()]
