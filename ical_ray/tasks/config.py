"""The part of `model.json` that turns logits into decisions."""

from typing import Literal

from pydantic import BaseModel

from ical_ray.metrics.average_precision import MapMethod

TaskName = Literal["single-label", "multi-label"]


class Calibration(BaseModel):
    """Probabilities are made from `scale` · logits + `shift`."""

    scale: float = 1.0
    shift: float = 0.0


class MultiLabelSettings(BaseModel):
    classes_compete: bool  # whether the loss has a softmax over the classes
    map_method: MapMethod
    threshold_shrinkage: int = 0  # in positives: see `best_thresholds`
    thresholds: list[float] = []  # log-odds, once the model is trained


class TaskConfig(BaseModel):
    task: TaskName = "single-label"
    classes: list[str]
    untrained_classes: list[str] = []  # those of `classes` that only held-out rows had. The model never gives them.
    metric: str | None = None  # `train.metric`, or else the task's default
    calibration: Calibration = Calibration()
    label_sets: MultiLabelSettings | None = None

    @property
    def classes_compete(self) -> bool:
        """Whether the network must turn a softmax into log-odds for each class."""
        return bool(self.label_sets and self.label_sets.classes_compete)
