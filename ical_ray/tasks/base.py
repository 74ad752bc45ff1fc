"""A task knows what labels look like, and how logits become decisions and scores."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, cast

import numpy as np
import pyarrow as pa

from ical_ray.config.job import Job
from ical_ray.data.dataset import Dataset
from ical_ray.errors import JobError
from ical_ray.metrics.angles import closest_pairs
from ical_ray.metrics.outcomes import Outcomes
from ical_ray.metrics.resampling import Groups
from ical_ray.tasks.config import TaskConfig, TaskName
from ical_ray.tasks.deciders import Decider
from ical_ray.tasks.metrics import Metric, metrics_of_task
from ical_ray.tasks.records import ClassScores, EpochRecord, Evaluation, KnownLabels, Metrics
from ical_ray.tasks.uncertainty import score_interval

NEVER = -1e4  # every row's logit for a class that the model does not know


@dataclass(frozen=True)
class Task(ABC):
    """Logits are (N, K), and labels are as a `Dataset` holds them."""

    name: ClassVar[TaskName]
    description: ClassVar[str]  # for messages: what the rows have
    table_advice: ClassVar[str] = ""  # how to have a table's labels read for this task
    default_loss: ClassVar[str]
    output_fields: ClassVar[list[pa.Field]]  # of a `Decision`
    has_noisy_peaks: ClassVar[bool] = False  # whether the best epoch's lead is mostly luck, whatever the model
    has_class_ap: ClassVar[bool] = False  # whether `evaluate` gives each class's average precision

    config: TaskConfig

    @classmethod
    @abstractmethod
    def initial_config(cls, dataset: Dataset, classes_compete: bool, has_first_rules: bool = False) -> TaskConfig:
        """Return the configuration of a model that has yet to be trained."""

    @classmethod
    @abstractmethod
    def check(cls, job: Job) -> None:
        """Refuse the keys that this task cannot honour."""

    @classmethod
    def metric_called(cls, option: str | None) -> Metric:
        """Return the metric that `train.metric` names, or without a name the task's default."""
        metrics = metrics_of_task(cls.name)
        if option is None:
            return next(iter(metrics.values()))
        if option not in metrics:
            raise JobError(f"train.metric cannot be {option} for {cls.name} data. Choose from: {', '.join(metrics)}.")
        return metrics[option]

    @property
    def metric(self) -> Metric:
        """The metric that chooses the epoch, ranks trials and decides verdicts."""
        return self.metric_called(self.config.metric)

    def with_config(self, **fields: Any) -> Self:
        return replace(self, config=self.config.model_copy(update=fields))

    # Labels

    @staticmethod
    @abstractmethod
    def targets(labels: np.ndarray) -> np.ndarray:
        """Return the labels as a loss takes them."""

    @staticmethod
    @abstractmethod
    def positives(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the row and the class of every label that is given."""

    @abstractmethod
    def renumbered(self, labels: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """Return another dataset's labels in this model's classes. `numbers` has ours for each of its, or −1."""

    def class_counts(self, labels: np.ndarray) -> np.ndarray:
        """Return how many rows have each class."""
        _, classes = self.positives(labels)
        return np.bincount(classes, minlength=len(self.config.classes))

    # Classes that the model does not know

    @property
    def is_trained(self) -> np.ndarray:
        """Whether each class had a training row, (K,)."""
        untrained = set(self.config.untrained_classes)
        return np.array([name not in untrained for name in self.config.classes])

    def masked(self, logits: np.ndarray) -> np.ndarray:
        """Return the network's logits with `NEVER` for the untrained classes."""
        return np.where(self.is_trained, logits, np.float32(NEVER)) if self.config.untrained_classes else logits

    def with_classes(self, names: Sequence[str]) -> Self:
        """Return the task for these classes, in this order. Those that it lacked are untrained."""
        trained = set(self.config.classes) - set(self.config.untrained_classes)
        return self.with_config(classes=list(names), untrained_classes=[name for name in names if name not in trained])

    def without_untrained_classes(self) -> Self:
        untrained = set(self.config.untrained_classes)
        return self.with_classes([name for name in self.config.classes if name not in untrained])

    def has_label_among(self, labels: np.ndarray, is_wanted: np.ndarray) -> np.ndarray:
        """Return whether each row has a label among the wanted classes, (K,)."""
        rows, classes = self.positives(labels)
        return np.bincount(rows[is_wanted[classes]], minlength=len(labels)) > 0

    @abstractmethod
    def among_classes(self, outcomes: Outcomes, is_wanted: np.ndarray) -> tuple[Outcomes, np.ndarray]:
        """Return the outcomes without the labels of other classes than the wanted (K,), and the rows that remain."""

    # Decisions

    @property
    @abstractmethod
    def decider(self) -> Decider:
        """What turns logits into decisions, with the calibration as it stands."""

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        """Return calibrated probabilities (N, K)."""
        return self.decider.probabilities(logits)

    @abstractmethod
    def predicted(self, logits: np.ndarray) -> np.ndarray:
        """Return the predictions, in the form of `targets`."""

    def row_confidence(self, logits: np.ndarray) -> np.ndarray:
        """Return the calibrated probability (N,) that each row's whole prediction is right."""
        return self.decider.row_confidence(logits)

    def calibrated(self, logits: np.ndarray, labels: np.ndarray) -> Self:
        """Return the task with the calibration that suits these validation rows."""
        return self.with_config(**self.fit_calibration(logits, labels))

    @abstractmethod
    def fit_calibration(self, logits: np.ndarray, labels: np.ndarray) -> dict[str, Any]:
        """Return the fields of `config` that are learnt from validation rows."""

    # Scores

    @abstractmethod
    def outcomes(self, logits: np.ndarray, labels: np.ndarray) -> Outcomes:
        """Return the model's predictions beside the labels."""

    def validation_outcomes(self, logits: np.ndarray, labels: np.ndarray) -> Outcomes:
        """As `outcomes`, for a model that has yet to be calibrated. Any thresholds are fitted to these rows."""
        return self.outcomes(logits, labels)

    def validation_score(self, logits: np.ndarray, labels: np.ndarray) -> float | None:
        return self.metric(self.validation_outcomes(logits, labels))

    def validation_metrics(self, logits: np.ndarray, labels: np.ndarray, class_vectors: np.ndarray) -> Metrics:
        """Return the validation rows' score and number, and the smallest angle between two classes."""
        metrics = {
            f"val_{self.metric.name}": self.validation_score(logits, labels),
            "val_rows": len(labels),
            "min_angle_degrees": self._min_angle_degrees(class_vectors),
        }
        return cast(Metrics, metrics)

    def evaluate(self, outcomes: Outcomes, group_ids: np.ndarray, class_vectors: np.ndarray) -> Evaluation:
        """Score the test rows, as a whole and by class. Rows with one group id are not independent."""
        groups = Groups(group_ids)
        names = self.config.classes
        classes = self._class_scores(outcomes)
        majority = outcomes.commonest_class()
        always_majority = outcomes.always_naming(majority)
        metrics: dict[str, Any] = {"metric": self.metric.option}
        for metric in metrics_of_task(self.name).values():
            metrics[f"test_{metric.name}"] = metric(outcomes)
            metrics[f"test_{metric.name}_interval"] = score_interval(metric, outcomes, groups)
            metrics[f"majority_{metric.name}"] = metric(always_majority)
        metrics["majority_class"] = names[majority]
        metrics["test_rows"] = len(outcomes)
        metrics["test_groups"] = len(groups)
        metrics["classes_left_out"] = [name for name, scores in classes.items() if not scores["rows"]]
        metrics["min_angle_degrees"] = self._min_angle_degrees(class_vectors)

        unknown_rows = int(self.has_label_among(outcomes.labels, ~self.is_trained).sum())
        evaluation = Evaluation(
            metrics=cast(Metrics, metrics), confused=[], classes=classes, unknown_label_rows=unknown_rows
        )
        if unknown_rows:
            evaluation["known_labels"] = self._on_known_labels(outcomes, group_ids)
        return evaluation

    def closest_pairs(self, class_vectors: np.ndarray, count: int) -> list[tuple[int, int, float]]:
        """Return the smallest angles, as (class, class, degrees). An untrained class's vector means nothing."""
        numbers = np.flatnonzero(self.is_trained)
        if len(numbers) < 2:  # as in a fold of very few rows
            numbers = np.arange(len(class_vectors))
        pairs = closest_pairs(class_vectors[numbers], count)
        return [(int(numbers[first]), int(numbers[second]), degrees) for first, second, degrees in pairs]

    def _min_angle_degrees(self, class_vectors: np.ndarray) -> float:
        ((_, _, degrees),) = self.closest_pairs(class_vectors, 1)
        return degrees

    def _class_scores(self, outcomes: Outcomes) -> dict[str, ClassScores]:
        counts = outcomes.class_counts()
        columns = [counts.positives[0], counts.precision()[0], counts.recall()[0], counts.f1()[0]]
        return {
            name: ClassScores(rows=int(rows), precision=or_none(precision), recall=or_none(recall), f1=or_none(f1))
            for name, rows, precision, recall, f1 in zip(self.config.classes, *columns, strict=True)
        }

    def _on_known_labels(self, outcomes: Outcomes, group_ids: np.ndarray) -> KnownLabels:
        known, rows = self.among_classes(outcomes, self.is_trained)
        if not len(rows):
            return KnownLabels(rows=0, score=None, interval=None)
        interval = score_interval(self.metric, known, Groups(group_ids[rows]))
        return KnownLabels(rows=len(rows), score=self.metric(known), interval=interval)

    # While it trains

    def score_noise(self, labels: np.ndarray) -> float:
        """Return about how much two equally good epochs' scores differ on these validation rows."""
        rows, _ = self.positives(labels)
        return 0.25 / float(np.sqrt(max(len(rows), 1)))

    def snapshot(self, logits: np.ndarray) -> dict[str, np.ndarray]:
        """Return what the report shows of an epoch's validation predictions."""
        return {}

    @abstractmethod
    def learning_warning(self, history: Sequence[EpochRecord], labels: np.ndarray, job: Job) -> str | None:
        """Return a warning if the scores on these validation rows are no better than chance."""


def known_classes(logits: np.ndarray) -> np.ndarray:
    """Return whether the model that gave these logits knows each class, (K,)."""
    return (logits != NEVER).any(axis=0)


def or_none(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
