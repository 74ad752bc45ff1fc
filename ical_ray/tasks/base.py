"""A task knows what labels look like, and how logits become decisions and scores."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, cast

import numpy as np
import pyarrow as pa

from ical_ray.config.job import Job
from ical_ray.data.dataset import Dataset
from ical_ray.metrics.angles import min_angle_degrees
from ical_ray.tasks.config import TaskConfig, TaskName
from ical_ray.tasks.metrics import Metric
from ical_ray.tasks.records import Decision, EpochRecord, Evaluation, Metrics


@dataclass(frozen=True)
class Task(ABC):
    """Logits are (N, K), and labels are as a `Dataset` holds them."""

    name: ClassVar[TaskName]
    description: ClassVar[str]  # for messages: what the rows have
    table_advice: ClassVar[str] = ""  # how to have a table's labels read for this task
    default_loss: ClassVar[str]
    metric: ClassVar[Metric]  # chooses the epoch, ranks trials and decides verdicts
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

    # Decisions

    @abstractmethod
    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        """Return calibrated probabilities (N, K)."""

    @abstractmethod
    def predicted(self, logits: np.ndarray) -> np.ndarray:
        """Return the predictions, in the form of `targets`."""

    @abstractmethod
    def decide(self, logits: np.ndarray) -> list[Decision]:
        """Return each row's prediction by name, with its confidence."""

    def calibrated(self, logits: np.ndarray, labels: np.ndarray) -> Self:
        """Return the task with the calibration that suits these validation rows."""
        return replace(self, config=self.config.model_copy(update=self.fit_calibration(logits, labels)))

    @abstractmethod
    def fit_calibration(self, logits: np.ndarray, labels: np.ndarray) -> dict[str, Any]:
        """Return the fields of `config` that are learnt from validation rows."""

    # Scores

    def metrics(self, split: str, logits: np.ndarray, labels: np.ndarray, class_vectors: np.ndarray) -> Metrics:
        """Return the score of the `val` or `test` rows, their number, and the smallest angle between two classes."""
        metrics = {
            f"{split}_{self.metric.name}": self.metric(self, logits, labels),
            f"{split}_rows": len(labels),
            "min_angle_degrees": min_angle_degrees(class_vectors),
        }
        return cast(Metrics, metrics)

    @abstractmethod
    def evaluate(
        self, logits: np.ndarray, labels: np.ndarray, class_vectors: np.ndarray, predicted: np.ndarray | None = None
    ) -> Evaluation:
        """Score the test rows, as a whole and by class. `predicted` replaces the predictions that the logits give."""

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
