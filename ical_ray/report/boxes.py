"""Test images with the best box behind each label, for a model that locates its labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ical_ray.data.dataset import PRESENT, Dataset
from ical_ray.report import charts
from ical_ray.report.mistakes import Subject, label_outcome, surest_mistakes
from ical_ray.report.scored_run import ScoredRun

CLASSES_SHOWN = 20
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
    id: str
    image: str  # a data URI
    boxes: list[LabelledBox]
    labels: list[str]


def box_galleries(scored: ScoredRun, dataset: Dataset, boxes: np.ndarray) -> dict[str, list[Picture]]:
    """Return the pictures of each gallery, by its title."""
    return _Galleries(scored, boxes).draw(dataset)


class _Galleries:
    """Chooses the test images to show, and draws each with its boxes."""

    def __init__(self, scored: ScoredRun, boxes: np.ndarray) -> None:
        self.scored = scored
        self.config = scored.config
        self.rows = scored.run.rows("test")
        self.logits = scored.logits
        self.labels = scored.labels
        self.boxes = boxes
        self.predicted = scored.task.predicted(scored.logits)
        self.confidences = scored.task.probabilities(scored.logits)

    def draw(self, dataset: Dataset) -> dict[str, list[Picture]]:
        subjects_by_title = {"Each class's highest score": self._highest_scores(), **surest_mistakes(self.scored)}
        rows = [self.rows[subject.place] for subjects in subjects_by_title.values() for subject in subjects]
        inputs = dataset.inputs_of(rows)
        return {
            title: [self._picture(subject, dataset, inputs) for subject in subjects]
            for title, subjects in subjects_by_title.items()
            if subjects
        }

    def _highest_scores(self) -> list[Subject]:
        """Return the top-scoring image of each of the commonest classes, but for classes that are never predicted."""
        class_rows = (self.labels == PRESENT).sum(axis=0)
        commonest = np.argsort(-class_rows, kind="stable")[:CLASSES_SHOWN].tolist()
        return [
            Subject(int(self.logits[:, number].argmax()), number)
            for number in sorted(commonest)
            if self.predicted[:, number].any()
        ]

    def _picture(self, subject: Subject, dataset: Dataset, inputs: dict[int, Any]) -> Picture:
        """Return an image with the box of the class that it is shown for, and those of its other predicted labels."""
        image = subject.place
        by_score = np.argsort(-self.logits[image]).tolist()
        others = [number for number in by_score if self.predicted[image, number] and number != subject.class_number]
        numbers = [subject.class_number, *others][:MOST_BOXES]
        row = int(self.rows[image])
        thumbnail = self.config.inputs.preview(inputs[row], IMAGE_PIXELS, "JPEG")
        assert isinstance(thumbnail, bytes)
        return Picture(
            id=dataset.id_of(row),
            image=charts.data_uri("image/jpeg", thumbnail),
            boxes=[self._labelled_box(image, number) for number in numbers],
            labels=[self.config.classes[number] for number in np.flatnonzero(self.labels[image] == PRESENT)],
        )

    def _labelled_box(self, image: int, number: int) -> LabelledBox:
        return LabelledBox(
            name=self.config.classes[number],
            confidence=self.confidences[image, number],
            box=100 * self.boxes[image, number],
            outcome=label_outcome(self.predicted[image, number], self.labels[image, number]),
        )
