"""A finished run's scores of some labelled rows: those that it stored, or new ones from its model."""

from dataclasses import dataclass, replace

import numpy as np

from ical_ray.config.job import Data
from ical_ray.data import faults
from ical_ray.data.label_map import new_names
from ical_ray.data.readers.classes import class_numbers
from ical_ray.data.splits import group_ids
from ical_ray.errors import JobError, some, suggestion
from ical_ray.metrics.outcomes import Outcomes
from ical_ray.runs.abstention import abstention_on
from ical_ray.runs.base_predictor import BasePredictor
from ical_ray.runs.evaluation_data import EvaluationData
from ical_ray.runs.folder import Run
from ical_ray.runs.predictor import Predictor
from ical_ray.runs.records import Abstention
from ical_ray.tasks.base import Task
from ical_ray.tasks.deciders import AcceptanceRule
from ical_ray.tasks.records import Evaluation
from ical_ray.tasks.registry import task_of


@dataclass(frozen=True)
class ScoredRows:
    """The task's classes are the model's, and then as untrained ones any others that the rows have."""

    task: Task
    outcomes: Outcomes
    confidence: np.ndarray  # each row's `Task.row_confidence`
    group_ids: np.ndarray
    class_vectors: np.ndarray
    warnings: list[str]

    def evaluation(self) -> Evaluation:
        return self.task.evaluate(self.outcomes, self.group_ids, self.class_vectors)

    def abstention(self, rule: AcceptanceRule | None) -> Abstention | None:
        return abstention_on(rule, self.confidence, self.outcomes.is_right())

    def going_by(self, metric: str | None) -> "ScoredRows":
        """Return them with another `train.metric` than the run's, if one is given."""
        return replace(self, task=self.task.with_config(metric=metric)) if metric else self


def stored_test_rows(run: Run) -> ScoredRows:
    """The run keeps its test rows' scores, so they need no data, wherever the folder has been moved."""
    logits, labels = run.predictions("test")
    class_vectors = run.snapshots()["kept"]["class_vectors"]
    task = task_of(run.model_config())
    outcomes = task.outcomes(logits, labels)
    return ScoredRows(task, outcomes, task.row_confidence(logits), run.groups("test"), class_vectors, [])


def score_rows(
    predictor: Predictor, data: EvaluationData, rows: np.ndarray, network: BasePredictor | None = None
) -> ScoredRows:
    """Run the model on these rows, or in its place an export of it. Their labels are matched to its classes by name."""
    dataset = data.dataset
    renamed = renamed_classes(predictor.classes, data.keys)
    classes = list(dict.fromkeys(renamed))
    if len(classes) < 2:
        raise JobError(f"data.label_map turns all of the model's classes into {classes[0]!r}, which leaves no task.")
    known = predictor.task.with_config(classes=renamed).with_classes(classes)
    numbers = np.array(class_numbers(dataset.classes, classes, data.keys.similar_labels == "merge"), dtype=np.int64)
    unknown, warnings = _unknown_classes(known, data, rows, numbers)
    numbers[unknown] = len(classes) + np.arange(len(unknown))
    task = known.with_classes([*classes, *(dataset.classes[number] for number in unknown)])
    labels = task.renumbered(dataset.labels[rows], numbers)
    warnings += faults.score_warnings(dataset, rows) + predictor.pipeline.evaluation_warnings(dataset, rows)

    logits = logits_of_rows(network or predictor, data, rows)
    own_numbers = np.array(class_numbers(renamed, classes, merges=False))
    outcomes = predictor.task.outcomes(logits, labels).renumbered(own_numbers, len(task.config.classes))
    confidence = predictor.task.row_confidence(logits)
    _, first_parts = np.unique(own_numbers, return_index=True)
    class_vectors = predictor.class_vectors[first_parts]
    return ScoredRows(task, outcomes, confidence, group_ids(dataset)[rows], class_vectors, warnings)


def renamed_classes(classes: list[str], data: Data) -> list[str]:
    """Rename a model's classes as the labels were. So a model from before a merge is right by naming either part."""
    names = new_names(classes, data.model_copy(update={"similar_labels": "keep"}), for_scoring=True)
    return [names[name] for name in classes]


def logits_of_rows(predictor: BasePredictor, data: EvaluationData, rows: np.ndarray) -> np.ndarray:
    return np.concatenate([predictor.logits(inputs) for inputs in data.dataset.batches(rows)])


def _unknown_classes(
    task: Task, data: EvaluationData, rows: np.ndarray, numbers: np.ndarray
) -> tuple[np.ndarray, list[str]]:
    """Return the data's classes that these rows have and the model lacks, with a warning if there are any.

    A label that looks like a mistake is refused, since as an error it would pass for the model's.
    """
    dataset = data.dataset
    places, labelled = task.positives(dataset.labels[rows])
    if not len(places):
        raise JobError(f"No row to be scored in {data.source} has a label. `ical predict` needs none.")
    is_unknown = numbers[labelled] < 0
    unknown, first_labels = np.unique(labelled[is_unknown], return_index=True)
    if not len(unknown):
        return unknown, []
    names = [dataset.classes[number] for number in unknown]
    first_rows = rows[places[is_unknown][first_labels]]
    classes = task.config.classes

    if data.keys.similar_labels == "refuse":
        for name, row, alike in zip(names, first_rows, class_numbers(names, classes, merges=True), strict=True):
            if alike >= 0:
                raise JobError(
                    f"{dataset.place(row)}: the model was not trained on the label {name!r}, but on "
                    f"{classes[alike]!r}. Set data.similar_labels=merge if they are one class, or else keep."
                )
    if is_unknown.all():
        raise JobError(
            f"{dataset.place(first_rows[0])}: the model was not trained on the label {names[0]!r}, nor on any other "
            f"of these rows. Check data.label_column. {suggestion(names[0], classes)}"
        )
    unknown_rows = rows[np.unique(places[is_unknown])]
    warning = (
        f"{len(unknown_rows):,} of the {len(rows):,} scored rows have a label that the model was not trained on "
        f"({some([repr(name) for name in names])}), which counts as its error: {faults.places(dataset, unknown_rows)}"
    )
    return unknown, [warning]
