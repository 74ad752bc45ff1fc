"""The sections of a multi-label run's report: each class's AP, and the boxes behind labels if the model gives any."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ical_ray.data.dataset import ABSENT, PRESENT, UNSURE, Dataset
from ical_ray.report import charts
from ical_ray.report.ordering import weakest_first
from ical_ray.runs.folder import Run
from ical_ray.tasks.records import ClassScores
from ical_ray.tasks.registry import task_of

CLASSES_SHOWN = 20
MISTAKES_SHOWN = 4
MOST_BOXES = 4  # in one picture
IMAGE_PIXELS = 320


@dataclass(frozen=True)
class LabelledBox:
    name: str
    confidence: float
    box: np.ndarray  # left, top, right and bottom, in per cent of the image
    outcome: str  # a class of style.css


@dataclass(frozen=True)
class Picture:
    image: str  # a data URI
    boxes: list[LabelledBox]
    labels: list[str]


@dataclass(frozen=True)
class MultiLabelSections:
    """What multi_label.html shows."""

    classes: list[tuple[str, ClassScores]]
    has_unsure_labels: bool
    galleries: dict[str, list[Picture]]  # by their titles


def multi_label_sections(run: Run, dataset: Dataset | None) -> MultiLabelSections:
    logits, labels = run.predictions("test")
    galleries = {}
    if dataset:
        boxes = run.boxes("test")
        if boxes is not None:
            galleries = _Galleries(run, logits, labels, boxes).draw(dataset)
    return MultiLabelSections(
        classes=weakest_first(run.result()["classes"], by="ap"),
        has_unsure_labels=bool((labels == UNSURE).any()),
        galleries=galleries,
    )


class _Subject(NamedTuple):
    """What a picture is shown for."""

    image: int  # among the test rows
    class_number: int


class _Galleries:
    """Chooses the test images to show, and draws each with its boxes."""

    def __init__(self, run: Run, logits: np.ndarray, labels: np.ndarray, boxes: np.ndarray) -> None:
        self.config = run.model_config()
        self.rows = run.rows("test")
        self.logits = logits
        self.labels = labels
        self.boxes = boxes
        task = task_of(self.config)
        self.predicted = task.predicted(logits)
        self.confidences = task.probabilities(logits)

    def draw(self, dataset: Dataset) -> dict[str, list[Picture]]:
        false_positives = self.predicted & (self.labels == ABSENT)
        false_negatives = ~self.predicted & (self.labels == PRESENT)
        subjects_by_title = {
            "Each class's highest score": self._highest_scores(),
            "The surest wrong labels": _surest(false_positives, self.logits),
            "The worst misses": _surest(false_negatives, -self.logits),
        }
        rows = [self.rows[subject.image] for subjects in subjects_by_title.values() for subject in subjects]
        inputs = dataset.inputs_of(rows)
        return {
            title: [self._picture(subject, inputs[self.rows[subject.image]]) for subject in subjects]
            for title, subjects in subjects_by_title.items()
            if subjects
        }

    def _highest_scores(self) -> list[_Subject]:
        """Return the top-scoring image of each of the commonest classes, but for classes that are never predicted."""
        class_rows = (self.labels == PRESENT).sum(axis=0)
        commonest = np.argsort(-class_rows, kind="stable")[:CLASSES_SHOWN].tolist()
        return [
            _Subject(int(self.logits[:, number].argmax()), number)
            for number in sorted(commonest)
            if self.predicted[:, number].any()
        ]

    def _picture(self, subject: _Subject, content: Any) -> Picture:
        """Return an image with the box of the class that it is shown for, and those of its other predicted labels."""
        image = subject.image
        by_score = np.argsort(-self.logits[image]).tolist()
        others = [number for number in by_score if self.predicted[image, number] and number != subject.class_number]
        numbers = [subject.class_number, *others][:MOST_BOXES]
        thumbnail = self.config.inputs.preview(content, IMAGE_PIXELS, "JPEG")
        assert isinstance(thumbnail, bytes)
        return Picture(
            image=charts.data_uri("image/jpeg", thumbnail),
            boxes=[self._labelled_box(image, number) for number in numbers],
            labels=[self.config.classes[number] for number in np.flatnonzero(self.labels[image] == PRESENT)],
        )

    def _labelled_box(self, image: int, number: int) -> LabelledBox:
        return LabelledBox(
            name=self.config.classes[number],
            confidence=self.confidences[image, number],
            box=100 * self.boxes[image, number],
            outcome=_outcome(self.predicted[image, number], self.labels[image, number]),
        )


def _surest(is_mistake: np.ndarray, sureness: np.ndarray) -> list[_Subject]:
    """Return the surest mistakes, with no image twice. Both arrays are (N, K)."""
    order = np.argsort(-sureness[is_mistake], kind="stable")
    mistakes = np.argwhere(is_mistake)[order]
    _, first_of_each_image = np.unique(mistakes[:, 0], return_index=True)
    chosen = mistakes[np.sort(first_of_each_image)[:MISTAKES_SHOWN]]
    return [_Subject(image, number) for image, number in chosen.tolist()]


def _outcome(is_predicted: bool, label: int) -> str:
    if label == PRESENT:
        return "right" if is_predicted else "missed"
    return "wrong" if label == ABSENT else "difficult"
