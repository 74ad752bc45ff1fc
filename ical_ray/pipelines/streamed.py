"""TrainData whose rows lie in files, as a series of small ones in memory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from ical_ray.pipelines.shards import Shards, array_of, table_of, window_rows_for
from ical_ray.pipelines.train_data import TrainData
from ical_ray.training.loader import Source, Stream

# TrainData in memory, and some of their rows → the model's inputs.
Held = Callable[[TrainData, np.ndarray], Source]


@dataclass(frozen=True)
class Streamed(Stream):
    examples: TrainData
    held: Held
    parts: tuple[str, ...]  # the fields of `TrainData` that `held` reads
    rows: np.ndarray
    device: torch.device | str = "cpu"

    def __len__(self) -> int:
        return len(self.rows)

    def to(self, device: torch.device) -> "Streamed":
        return replace(self, device=device)

    @property
    def chunks(self) -> Tensor:
        largest = max(self._in_files.values(), key=lambda shards: shards.row_bytes)
        return torch.from_numpy(largest.chunks_of(self.rows))

    @property
    def window_rows(self) -> int:
        return window_rows_for(sum(shards.row_bytes for shards in self._in_files.values()))

    @property
    def _in_files(self) -> dict[str, Shards]:
        return {name: part for name in self.parts if isinstance(part := getattr(self.examples, name), Shards)}

    def read(self, windows: Sequence[Tensor]) -> Iterator[Source]:
        wanted = [self.rows[window.numpy()] for window in windows]
        for table, rows in zip(
            self.examples.map_windows(partial(table_of, self._in_files), wanted), wanted, strict=True
        ):
            parts = {name: self._part(name, table, rows) for name in self.parts}
            window = replace(self.examples, labels=self.examples.labels[rows], **parts)  # type: ignore[arg-type]
            yield self.held(window, np.arange(len(rows))).to(torch.device(self.device))

    def _part(self, name: str, table: pa.Table, rows: np.ndarray) -> np.ndarray | pa.Array:
        if not isinstance(part := getattr(self.examples, name), Shards):
            return part[rows] if len(part) else part
        cells = table[name].combine_chunks()
        return cells if name == "images" else array_of(cells, part.dtype, part.shape[1:])


def picked(array: np.ndarray | Shards, rows: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Of each of these rows, its `places` (n, H)."""
    if not isinstance(array, Shards):
        return array[rows[:, None], places]
    windows = zip(array.windows(rows), array.windows(places), strict=True)
    return np.concatenate([picked(array[own], np.arange(len(own)), its) for own, its in windows])
