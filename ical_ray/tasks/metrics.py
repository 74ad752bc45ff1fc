"""The one figure that ranks epochs, trials and arms: accuracy, or for label sets mAP. It needs no torch."""

from collections.abc import Mapping
from typing import Any

WORDS = {"accuracy": "accuracy", "map": "mAP"}


def measure_in(scores: Mapping[str, Any]) -> str:
    """Of an epoch's record, a result's metrics, or a trial's summary."""
    return "map" if "val_map" in scores or "test_map" in scores else "accuracy"


def score_in(scores: Mapping[str, Any], split: str) -> Any:
    return scores[f"{split}_{measure_in(scores)}"]


def word_for(metric: str) -> str:
    """`test_map` → `mAP`."""
    return WORDS[metric.rpartition("_")[2]]
