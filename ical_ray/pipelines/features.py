"""A frozen backbone: the step that computes its features once, their statistics, and those that never fire."""

import threading
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import torch

from ical_ray.models.classifier import Classifier, Head
from ical_ray.pipelines.steps import result_of
from ical_ray.pipelines.train_data import TrainData
from ical_ray.training.devices import move_model, scoring

if TYPE_CHECKING:
    from ical_ray.pipelines.base import Pipeline

DEAD_SHARE = 1e-3  # of a typical feature's size
ROUNDING_SHARE = 1e-4  # likewise: a spread below this is the encoder's rounding
TYPICAL_ROWS = 10  # a variance from few rows is drawn to the typical one, as if this many more rows had that
_BUILDING = threading.Lock()  # building seeds torch's one generator


class FeatureExtractor:
    """The transform that runs a pipeline's backbone on a block. It builds the network when it first needs it."""

    def __init__(self, pipeline: "Pipeline[Any]", batch_size: int | None) -> None:
        self.pipeline = pipeline
        self.batch_size = batch_size
        self.model: Classifier | None = None

    def __call__(self, block: pa.Table, device: str) -> pa.Table:
        with _BUILDING:
            if self.model is None:
                model = self.pipeline.build(weights=self.pipeline.weights).eval()
                model.set_scoring_rows(self.batch_size)
                move_model(model, device)
                self.model = model
        batch_rows = self.model.scoring_rows
        batches = (block.slice(start, batch_rows) for start in range(0, len(block), batch_rows))
        with scoring(self.model):
            features = [self.pipeline.features_of(self.model, batch, device).cpu().numpy() for batch in batches]
        return result_of(block, np.concatenate(features))


def feature_statistics(data: TrainData) -> tuple[np.ndarray, np.ndarray]:
    """Return each feature's mean over the training rows, and the spread by which to divide it.

    That is a little more than its standard deviation, so that a feature which hardly varies stays small.
    """
    rows = len(data.split.train)
    mean, mean_square = reduce(np.add, data.summarise_training_rows(_sums)).reshape(2, -1) / rows
    variance = (mean_square - mean**2).clip(min=0)
    typical = np.median(variance)
    std = np.sqrt((rows * variance + TYPICAL_ROWS * typical) / (rows + TYPICAL_ROWS))
    floor = 0.1 * np.sqrt(typical) + ROUNDING_SHARE * np.sqrt(mean_square.mean()) + 1e-30
    return mean.astype(np.float32), (std + floor).astype(np.float32)


def _sums(features: np.ndarray) -> np.ndarray:
    """Return the features' sums, and then the sums of their squares."""
    squares = np.einsum("nd,nd->d", features, features, dtype=np.float64)
    return np.concatenate([features.sum(axis=0, dtype=np.float64), squares])


def find_live_features(data: TrainData) -> np.ndarray:
    """Return, for each feature, whether it is other than zero in some training row."""
    largest_by_window = data.summarise_training_rows(lambda features: np.abs(features).max(axis=0))
    largest = reduce(np.maximum, largest_by_window)
    return largest >= DEAD_SHARE * np.median(largest) + 1e-30


def mask_dead_features(head: Head, is_alive: np.ndarray, device: torch.device) -> None:
    """Keep the head's weights at zero for the features that are always zero, as three of all-MiniLM-L6-v2's are.

    The loss has no hold on those weights. Under Adam, the ICAL term would be met by growing them alone, which changes
    every angle and no prediction.
    """
    mask = torch.tensor(is_alive)
    head.weight.data *= mask
    head.weight.register_hook(mask.to(device).mul)
