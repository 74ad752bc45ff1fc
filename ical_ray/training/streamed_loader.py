"""Batches of rows that do not fit in memory, and are read a window at a time."""

import math
from bisect import bisect
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise

import torch
from torch import Tensor

from ical_ray.training.loader import Batch, BatchLoader, Stream
from ical_ray.training.seeds import derive


@dataclass(frozen=True)
class _Window:
    """The rows that one rank holds in memory for some consecutive steps."""

    steps: range
    rows: Tensor  # shuffled, and then padded to at least one batch's inputs


class StreamedLoader(BatchLoader):
    """Each epoch shuffles the chunks, cuts that order into a shard for each rank, and shuffles within each window.

    The cuts follow from the number of rows alone. So, as in `BatchLoader`, an epoch has every row once, all ranks
    take the same steps however few rows their shards have, and an epoch can be resumed at any step.
    """

    inputs: Stream  # type: ignore[assignment]

    def batches(self, epoch: int, skip: int = 0) -> Iterator[Batch]:
        order = self._rows_by_shuffled_chunk(epoch)
        offsets = self._step_offsets()
        windows = [self._window(steps, order, offsets, epoch) for steps in self._steps_by_window(skip)]
        loaded_windows = self.inputs.read([window.rows for window in windows])
        positions = torch.arange(self.share, device=self.group.device)

        for inputs, window in zip(loaded_windows, windows, strict=True):
            labels = self.labels[window.rows]
            window_offset = offsets[window.steps.start]
            for step in range(max(window.steps.start, skip), window.steps.stop):
                start = offsets[step] - window_offset
                stop = offsets[step + 1] - window_offset
                # A short batch is padded with the inputs that follow it, wrapping round at the window's end.
                padded = (start + positions) % len(window.rows)
                yield Batch(inputs[padded], labels[start:stop], self._global_rows(step))

    def _rows_by_shuffled_chunk(self, epoch: int) -> Tensor:
        """Return all rows, chunk by chunk, with the chunks in this epoch's random order."""
        chunks, chunk_of_row = self.inputs.chunks.unique(return_inverse=True)
        position_of_chunk = self._permutation(len(chunks), epoch)
        return position_of_chunk[chunk_of_row].argsort(stable=True)

    def _global_rows(self, step: int) -> int:
        """Return the size of a step's global batch. Only the last may be short."""
        return min(self.batch_size, self.rows - step * self.batch_size)

    def _step_offsets(self) -> list[int]:
        """Return where in the epoch's order this rank's rows for each step start, and lastly where its shard ends."""
        rank = self.group.rank
        shard_start = 0
        rows_by_step = []
        for step in range(self.steps_per_epoch):
            # A global batch is divided evenly, and the first ranks each take one of the rows that are left over.
            rows_each, left_over = divmod(self._global_rows(step), self.group.size)
            rows_by_step.append(rows_each + 1 if rank < left_over else rows_each)
            shard_start += rank * rows_each + min(rank, left_over)
        return list(accumulate(rows_by_step, initial=shard_start))

    def _steps_by_window(self, skip: int) -> list[range]:
        """Divide the epoch's steps into windows, and return those from the one that holds step `skip`."""
        most_steps = max(self.inputs.window_rows // self.share, 1)
        window_count = math.ceil(self.steps_per_epoch / most_steps)
        # The windows are of one size, since a small last one would end each epoch on a few classes.
        boundaries = [self.steps_per_epoch * window // window_count for window in range(window_count + 1)]
        first_window = bisect(boundaries, skip) - 1
        return [range(start, stop) for start, stop in pairwise(boundaries[first_window:])]

    def _window(self, steps: range, order: Tensor, offsets: list[int], epoch: int) -> _Window:
        rows = order[offsets[steps.start] : offsets[steps.stop]]
        shuffled = rows[self._permutation(len(rows), epoch, self.group.rank, steps.start)]
        padding = order[: max(self.share - len(rows), 0)]
        return _Window(steps, torch.cat([shuffled, padding]))

    def _permutation(self, length: int, *seed_parts: int) -> Tensor:
        generator = torch.Generator().manual_seed(derive(self.seed, "order", *seed_parts))
        return torch.randperm(length, generator=generator)
