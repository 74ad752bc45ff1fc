"""What only a multi-label run's report has: its wrong and missed labels, with their boxes if the model gives any."""

from dataclasses import dataclass

import numpy as np

from ical_ray.data.dataset import PRESENT, UNSURE, Dataset
from ical_ray.metrics.confidence import Reliability, reliability
from ical_ray.report.boxes import Picture, box_galleries
from ical_ray.report.examples import ClassProbability, Example, quoter
from ical_ray.report.mistakes import Subject, Swap, commonest_swaps, label_outcome, surest_mistakes
from ical_ray.report.scored_run import ScoredRun

SCORES_OF_AN_EXAMPLE = 5


@dataclass(frozen=True)
class MultiLabelSections:
    """What multi_label.html shows. A model has either galleries or examples, by their titles."""

    has_unsure_labels: bool
    swaps: list[Swap]
    galleries: dict[str, list[Picture]]
    examples: dict[str, list[Example]]


def multi_label_sections(scored: ScoredRun, dataset: Dataset | None) -> MultiLabelSections:
    boxes = scored.run.boxes("test")
    return MultiLabelSections(
        has_unsure_labels=bool((scored.labels == UNSURE).any()),
        swaps=commonest_swaps(scored),
        galleries=box_galleries(scored, dataset, boxes) if dataset and boxes is not None else {},
        examples=_examples(scored, dataset) if dataset and boxes is None else {},
    )


def label_reliability(scored: ScoredRun) -> Reliability:
    """Return how often a row has a label, by the probability that the model gives that label."""
    counts = (scored.labels != UNSURE) & scored.task.is_trained
    return reliability(scored.task.probabilities(scored.logits[counts]), scored.labels[counts] == PRESENT)


def _examples(scored: ScoredRun, dataset: Dataset) -> dict[str, list[Example]]:
    mistakes = surest_mistakes(scored)
    quote = quoter(scored, dataset, [subject.place for subjects in mistakes.values() for subject in subjects])
    return {
        title: [quote(subject.place, _label_probabilities(scored, subject)) for subject in subjects]
        for title, subjects in mistakes.items()
        if subjects
    }


def _label_probabilities(scored: ScoredRun, subject: Subject) -> list[ClassProbability]:
    """Return the class that a row is shown for, and then the others that it has or was given."""
    logits = scored.logits[subject.place]
    labels = scored.labels[subject.place]
    predicted = scored.task.predicted(logits)
    probabilities = scored.task.probabilities(logits)
    by_score = np.argsort(-logits, kind="stable")
    matters = predicted | (labels == PRESENT)
    others = [number for number in by_score[matters[by_score]].tolist() if number != subject.class_number]
    scores = []
    for number in [subject.class_number, *others][:SCORES_OF_AN_EXAMPLE]:
        outcome = label_outcome(predicted[number], labels[number])
        scores.append(ClassProbability(scored.config.classes[number], probabilities[number], outcome, f": {outcome}"))
    return scores
