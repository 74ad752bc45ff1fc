"""The sections of a single-label run's report: which classes are confused, on which rows, and at what angle."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ical_ray.data.dataset import Dataset
from ical_ray.metrics.confusion import AngleAndConfusion, angle_and_confusion
from ical_ray.report import charts
from ical_ray.report.matrices import Matrices, matrices_of
from ical_ray.report.ordering import weakest_first
from ical_ray.report.sentences import count_errors
from ical_ray.runs.folder import Run
from ical_ray.tasks.base import Task
from ical_ray.tasks.records import ClassScores, ConfusedPair
from ical_ray.tasks.registry import task_of

EXAMPLES_OF_A_PAIR = 4
SCORES_OF_AN_EXAMPLE = 3
TEXT_CHARACTERS = 400
IMAGE_PIXELS = 160


class ClassProbability(NamedTuple):
    name: str
    probability: float
    is_label: bool


@dataclass(frozen=True)
class Example:
    """A misclassified test row. It has either a text or an image."""

    label: str
    scores: list[ClassProbability]
    text: str | None = None
    image: str | None = None  # a data URI


@dataclass(frozen=True)
class Correlation:
    """Between the angle of two classes and how often they are confused."""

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
    correlation: Correlation | None
    errors: int
    classes: list[tuple[str, ClassScores]]


def single_label_sections(run: Run, dataset: Dataset | None) -> SingleLabelSections:
    result = run.result()
    task = task_of(run.model_config())
    logits, labels = run.predictions("test")
    confused = result["confused"]
    examples = _examples(run, dataset, logits, labels) if dataset else [[] for _ in confused]
    class_vectors = run.snapshots()["kept"]["class_vectors"]
    by_pair = angle_and_confusion(labels, task.predicted(logits), class_vectors)
    return SingleLabelSections(
        matrices=matrices_of(run),
        pairs=list(zip(confused, examples, strict=True)),
        has_examples=any(examples),
        correlation=_correlation(by_pair) if by_pair else None,
        errors=count_errors(result),
        classes=weakest_first(result["classes"], by="recall"),
    )


def _correlation(by_pair: AngleAndConfusion) -> Correlation:
    pairs = len(by_pair.degrees)
    chart = charts.confusion_by_angle(by_pair.degrees, by_pair.error_rates)
    return Correlation(by_pair.correlation, pairs, is_binned=pairs > charts.MOST_POINTS, chart=chart)


def _examples(run: Run, dataset: Dataset, logits: np.ndarray, labels: np.ndarray) -> list[list[Example]]:
    """Return the examples of each confused pair. An index counts test rows, and a row counts the dataset's."""
    config = run.model_config()
    task = task_of(config)
    rows = run.rows("test").tolist()
    indices_by_pair = [_surest_errors(task, pair, logits, labels) for pair in run.result()["confused"]]
    inputs = dataset.inputs_of([rows[index] for indices in indices_by_pair for index in indices])

    def example(index: int) -> Example:
        label = config.classes[labels[index]]
        scores = _top_probabilities(task, logits[index], labels[index])
        preview = config.inputs.preview(inputs[rows[index]], IMAGE_PIXELS, "PNG")
        if isinstance(preview, bytes):
            return Example(label, scores, image=charts.data_uri("image/png", preview))
        return Example(label, scores, text=_shorten(preview))

    return [[example(index) for index in indices] for indices in indices_by_pair]


def _surest_errors(task: Task, pair: ConfusedPair, logits: np.ndarray, labels: np.ndarray) -> list[int]:
    """Return the indices of the surest errors between two classes, taking the two directions in turns."""
    predicted = task.predicted(logits)

    def ranked(true_class: int, wrong_class: int) -> list[tuple[int, int]]:
        errors = np.flatnonzero((labels == true_class) & (predicted == wrong_class))
        margins = logits[errors, true_class] - logits[errors, wrong_class]
        surest = errors[np.argsort(margins, kind="stable")]
        return list(enumerate(surest[:EXAMPLES_OF_A_PAIR].tolist()))

    first, second = (task.config.classes.index(name) for name in pair["classes"])
    in_turns = sorted(ranked(first, second) + ranked(second, first))
    return [index for _, index in in_turns[:EXAMPLES_OF_A_PAIR]]


def _top_probabilities(task: Task, row_logits: np.ndarray, label: int) -> list[ClassProbability]:
    """Return a row's likeliest classes. Its label is always among them."""
    (probabilities,) = task.probabilities(row_logits[None])
    numbers = np.argsort(-probabilities, kind="stable")[:SCORES_OF_AN_EXAMPLE].tolist()
    if label not in numbers:
        numbers[-1] = label
    names = task.config.classes
    return [ClassProbability(names[number], probabilities[number], number == label) for number in numbers]


def _shorten(text: str) -> str:
    return text if len(text) <= TEXT_CHARACTERS else f"{text[:TEXT_CHARACTERS]}…"
