"""Batches of rows that do not fit in memory, and are read a window at a time."""

from bisect import bisect
from collections.abc import Iterator
from itertools import pairwise

import torch
from torch import Tensor

from ical_ray.training.loader import Batch, BatchLoader, Stream
from ical_ray.training.seeds import derive


class StreamedLoader(BatchLoader):
    """Each epoch shuffles the chunks, cuts that order into a shard for each rank, and shuffles within each window.

    The cuts follow from the number of rows alone. So, as in `BatchLoader`, every row is met once in an epoch, all ranks take
    the same steps however few rows their shards have, and an epoch can be resumed at any step.
    """

    inputs: Stream  # type: ignore[assignment]

    def batches(self, epoch: int, skip: int = 0) -> Iterator[Batch]:
        rank, ranks, share = self.group.rank, self.group.size, self.share
        global_rows = (self.rows - self.batch_size * torch.arange(self.steps_per_epoch)).clamp(max=self.batch_size)
        # By step, how many of its rows are this rank's, and how many are those of the ranks before it.
        own, before = (global_rows - rank + ranks - 1) // ranks, global_rows // ranks * rank
        before += (global_rows % ranks).clamp(max=rank)
        order, edges = self._order(epoch), (before.sum() + torch.cat([own.new_zeros(1), own.cumsum(0)])).tolist()

        # The windows are of one size, since a small last one would end each epoch on a few classes.
        count = -(-self.steps_per_epoch // max(self.inputs.window_rows // share, 1))
        cuts = [self.steps_per_epoch * window // count for window in range(count + 1)]
        cuts, windows = cuts[bisect(cuts, skip) - 1 :], []
        for first, end in pairwise(cuts):
            rows = order[edges[first] : edges[end]]
            rows = rows[self._permutation(len(rows), epoch, rank, first)]
            windows.append(torch.cat([rows, order[: max(share - len(rows), 0)]]))

        for held, rows, (first, end) in zip(self.inputs.read(windows), windows, pairwise(cuts), strict=True):
            labels, places = self.labels[rows], torch.arange(share, device=self.group.device)
            for step in range(max(first, skip), end):
                start, stop = edges[step] - edges[first], edges[step + 1] - edges[first]
                yield Batch(held[(start + places) % len(rows)], labels[start:stop], int(global_rows[step]))

    def _order(self, epoch: int) -> Tensor:
        chunks, chunk_of = self.inputs.chunks.unique(return_inverse=True)
        return self._permutation(len(chunks), epoch)[chunk_of].argsort(stable=True)

    def _permutation(self, length: int, *place: int) -> Tensor:
        return torch.randperm(length, generator=torch.Generator().manual_seed(derive(self.seed, "order", *place)))
