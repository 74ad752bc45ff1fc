"""What only a single-label run's report has: which classes are confused, on which rows, and at what angle."""

from dataclasses import dataclass

import numpy as np

from ical_ray.data.dataset import Dataset
from ical_ray.metrics.confidence import Reliability, reliability
from ical_ray.metrics.confusion import FEWEST_CLASSES, angle_and_confusion
from ical_ray.report import charts
from ical_ray.report.examples import ClassProbability, Example, quoter
from ical_ray.report.matrices import Matrices, matrices_of
from ical_ray.report.scored_run import ScoredRun
from ical_ray.tasks.records import ConfusedPair

EXAMPLES_OF_A_PAIR = 4
SCORES_OF_AN_EXAMPLE = 3
# With fewer, nearly every pair of classes has no error or one, and a correlation ranks chance.
FEWEST_ERRORS_TO_CORRELATE = 50


@dataclass(frozen=True)
class Correlation:
    """Between the angle of two classes and how often they are confused."""

    finding: str
    spearman: float
    pairs: int
    is_binned: bool  # whether the chart shows means of pairs
    chart: str


@dataclass(frozen=True)
class SingleLabelSections:
    """What single_label.html shows."""

    matrices: Matrices
    pairs: list[tuple[ConfusedPair, list[Example]]]
    has_examples: bool
    errors: int  # between classes that the model knows
    has_too_few_errors: bool  # for a correlation that its classes would allow
    correlation: Correlation | None


def single_label_sections(scored: ScoredRun, dataset: Dataset | None) -> SingleLabelSections:
    confused = scored.result["confused"]
    examples = _examples(scored, dataset) if dataset else [[] for _ in confused]
    # The vector of a class that no training row had means nothing.
    is_known = scored.task.is_trained[scored.labels]
    labels = scored.labels[is_known]
    predicted = scored.task.predicted(scored.logits)[is_known]
    errors = int((labels != predicted).sum())
    has_enough_errors = errors >= FEWEST_ERRORS_TO_CORRELATE
    return SingleLabelSections(
        matrices=matrices_of(scored.run),
        pairs=list(zip(confused, examples, strict=True)),
        has_examples=any(examples),
        errors=errors,
        has_too_few_errors=not has_enough_errors and len(np.unique(labels)) >= FEWEST_CLASSES,
        correlation=_correlation(scored, labels, predicted) if has_enough_errors else None,
    )


def prediction_reliability(scored: ScoredRun) -> Reliability:
    """Return how often a prediction is right, by its confidence."""
    return reliability(
        scored.task.row_confidence(scored.logits), scored.task.outcomes(scored.logits, scored.labels).is_right()
    )


def _correlation(scored: ScoredRun, labels: np.ndarray, predicted: np.ndarray) -> Correlation | None:
    by_pair = angle_and_confusion(labels, predicted, scored.run.snapshots()["kept"]["class_vectors"])
    if not by_pair:
        return None
    pairs = len(by_pair.degrees)
    return Correlation(
        finding=_correlation_finding(by_pair.correlation),
        spearman=by_pair.correlation,
        pairs=pairs,
        is_binned=pairs > charts.MOST_POINTS,
        chart=charts.confusion_by_angle(by_pair.degrees, by_pair.error_rates),
    )


def _correlation_finding(correlation: float) -> str:
    if abs(correlation) < 0.2:
        return "In this run, the angle says little about which classes are confused."
    if correlation > 0:
        return "In this run, classes at a wider angle are confused more often, against the premise of ICAL."
    how_often = "somewhat more often" if correlation > -0.5 else "more often"
    return f"In this run, classes at a smaller angle are confused {how_often}."


def _examples(scored: ScoredRun, dataset: Dataset) -> list[list[Example]]:
    """Return the examples of each confused pair."""
    places_by_pair = [_surest_errors(scored, pair) for pair in scored.result["confused"]]
    quote = quoter(scored, dataset, [place for places in places_by_pair for place in places])
    return [[quote(place, _top_probabilities(scored, place)) for place in places] for places in places_by_pair]


def _surest_errors(scored: ScoredRun, pair: ConfusedPair) -> list[int]:
    """Return the places of the surest errors between two classes, taking the two directions in turns."""
    logits = scored.logits
    predicted = scored.task.predicted(logits)

    def ranked(true_class: int, wrong_class: int) -> list[tuple[int, int]]:
        errors = np.flatnonzero((scored.labels == true_class) & (predicted == wrong_class))
        margins = logits[errors, true_class] - logits[errors, wrong_class]
        surest = errors[np.argsort(margins, kind="stable")]
        return list(enumerate(surest[:EXAMPLES_OF_A_PAIR].tolist()))

    first, second = (scored.config.classes.index(name) for name in pair["classes"])
    in_turns = sorted(ranked(first, second) + ranked(second, first))
    return [place for _, place in in_turns[:EXAMPLES_OF_A_PAIR]]


def _top_probabilities(scored: ScoredRun, place: int) -> list[ClassProbability]:
    """Return a row's likeliest classes. Its label is always among them."""
    label = scored.labels[place]
    (probabilities,) = scored.task.probabilities(scored.logits[place][None])
    numbers = np.argsort(-probabilities, kind="stable")[:SCORES_OF_AN_EXAMPLE].tolist()
    if label not in numbers:
        numbers[-1] = label
    scores = []
    for number in numbers:
        score = ClassProbability(scored.config.classes[number], probabilities[number])
        scores.append(score._replace(style="true", remark=" ✓") if number == label else score)
    return scores
