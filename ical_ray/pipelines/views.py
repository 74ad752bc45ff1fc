"""A view turns row numbers into the model's inputs, whether the rows are in memory or streamed from files."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from ical_ray.pipelines.shards import Shards, array_of, table_of, window_rows_for
from ical_ray.pipelines.train_data import TrainData
from ical_ray.training.loader import Inputs, Source, Stream

View = Callable[[np.ndarray], Inputs]
# Data in memory, and some of its rows → the model's inputs.
Gather = Callable[[TrainData, np.ndarray], Source]


@dataclass(frozen=True)
class StageViews:
    """What the model is shown of a row in one stage of training."""

    name: str | None
    training: View
    validation: View
    rate_factor: float = 1.0


def make_view(data: TrainData, gather: Gather, names: Sequence[str]) -> View:
    """Return a view through `gather`, which reads the arrays that have these names."""
    if data.is_streamed:
        return partial(_StreamedRows, data, gather, tuple(names))
    return partial(gather, data)


def gather_inputs(data: TrainData, rows: np.ndarray) -> Tensor:
    return torch.from_numpy(data.inputs_of(rows))


@dataclass(frozen=True)
class _StreamedRows(Stream):
    """Rows that lie in files. Each window of them becomes a small `TrainData` in memory, for `gather` to read."""

    data: TrainData
    gather: Gather
    names: tuple[str, ...]
    rows: np.ndarray
    device: torch.device | str = "cpu"

    def __len__(self) -> int:
        return len(self.rows)

    def to(self, device: torch.device) -> "_StreamedRows":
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
        arrays = self.data.arrays
        return {name: arrays[name] for name in self.names if isinstance(arrays[name], Shards)}

    def read(self, windows: Sequence[Tensor]) -> Iterator[Source]:
        wanted = [self.rows[window.numpy()] for window in windows]
        tables = self.data.map_windows(partial(table_of, self._in_files), wanted)
        for table, rows in zip(tables, wanted, strict=True):
            arrays = {name: self._array(name, table, rows) for name in self.names}
            window = replace(self.data, labels=self.data.labels[rows], arrays=arrays)
            yield self.gather(window, np.arange(len(rows))).to(torch.device(self.device))

    def _array(self, name: str, table: pa.Table, rows: np.ndarray) -> np.ndarray | pa.Array:
        whole = self.data.arrays[name]
        if not isinstance(whole, Shards):
            return whole[rows]
        cells = table[name].combine_chunks()
        holds_files = whole.dtype.hasobject
        return cells if holds_files else array_of(cells, whole.dtype, whole.shape[1:])
