"""What a worker is sent to train on."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from ical_ray.data.splits import Split
from ical_ray.factories import Code
from ical_ray.pipelines.model_config import ModelConfig
from ical_ray.pipelines.shards import Shards
from ical_ray.pipelines.steps import MapWindows

# A pretrained backbone's state.
Weights = dict[str, np.ndarray]
# Rows of the word table, and their pretrained vectors.
WordVectors = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True, kw_only=True)
class TrainData:
    """Preprocessed rows, a split, and all that the model starts from. What is learnt here sees training rows alone."""

    config: ModelConfig
    # Each step's result by its `output`: an array, or `Shards` where the rows are streamed. No split changes them.
    arrays: Mapping[str, Any]
    labels: np.ndarray
    hashes: np.ndarray
    groups: np.ndarray  # each row's group id. Rows of one group are not independent.
    split: Split
    weights: Weights | None = None
    files: Mapping[str, bytes] = field(default_factory=dict)  # the pipeline's
    code: Code = field(default_factory=dict)  # of a `py:` backbone and a `py:` loss
    map_windows: MapWindows = map
    # Of word models:
    renumber: np.ndarray | None = None  # the model's row for each token of `inputs`
    vectors: np.ndarray | None = None  # pretrained, of the lexicon's words that have one. No split changes them.
    vector_rows: np.ndarray | None = None  # the model's row for each
    vector_coverage: dict[str, float] | None = None
    # Of frozen backbones:
    fitted: Mapping[str, np.ndarray] = field(default_factory=dict)  # the model's buffers by name, such as a mean
    is_alive: np.ndarray | None = None  # which features are not always zero
    # Where the run cross-validates, each fold's data, `without_shared_parts`.
    folds: Sequence["TrainData"] = ()

    def fold(self, number: int) -> "TrainData":
        fold = self.folds[number]
        return replace(fold, arrays=self.arrays, weights=self.weights, files=self.files, vectors=self.vectors)

    def without_shared_parts(self) -> "TrainData":
        """Return it without the large parts that are the same for every split."""
        return replace(self, arrays={}, weights=None, files={}, vectors=None)

    @property
    def word_vectors(self) -> WordVectors | None:
        if self.vectors is None or self.vector_rows is None:
            return None
        return self.vector_rows, self.vectors

    @property
    def is_streamed(self) -> bool:
        return any(isinstance(array, Shards) for array in self.arrays.values())

    def inputs_of(self, rows: np.ndarray) -> np.ndarray:
        """Return these rows as the model takes them."""
        inputs = self.arrays["inputs"][rows]
        return inputs if self.renumber is None else self.renumber[inputs]

    def summarise_training_rows(
        self, summarise: Callable[[Any], np.ndarray], name: str = "inputs"
    ) -> Iterator[np.ndarray]:
        """Yield a vector for each window of the training rows, from their part of the array with this name."""
        array = self.arrays[name]
        if not isinstance(array, Shards):
            yield summarise(take(array, self.split.train))
            return
        windows = array.windows(self.split.train)
        for table in self.map_windows(lambda rows: pa.table({"value": summarise(array[rows])}), windows):
            yield table["value"].to_numpy()


def take(array: np.ndarray | pa.Array, rows: np.ndarray) -> Any:
    """Return some rows of an array in memory. Rows that differ in size are the binary cells of an Arrow array."""
    return array.take(rows) if isinstance(array, pa.Array) else array[rows]
