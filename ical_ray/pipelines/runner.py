"""A runner takes raw inputs through an exported graph. Each pipeline has one, which an export holds a copy of."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

Arrays = dict[str, np.ndarray]  # by name


class Runner(ABC):
    def __init__(self, graph: Callable[[Arrays], Arrays], rows_apart: bool) -> None:
        """With `rows_apart`, each input must go through the graph alone."""
        self.graph = graph
        self.rows_apart = rows_apart

    @abstractmethod
    def prepare(self, settings: Mapping[str, Any], folder: Path) -> None:
        """Take the settings of the pipeline's `ExportPlan`, and read its files, since the folder may not stay."""

    @abstractmethod
    def __call__(self, inputs: Sequence[Any]) -> list[Arrays]:
        """Return each input's `logits` (K,), and its `familiarity` and `boxes` (K, 4) if the model has them."""


def row_of(outputs: Arrays, row: int = 0) -> Arrays:
    """Return one input's part of a graph's outputs."""
    return {name: array[row] for name, array in outputs.items()}
