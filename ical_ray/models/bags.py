"""Products of a sparse matrix and a dense one on a CPU, by `embedding_bag`, which is torch's fastest kernel for them.

The bookkeeping is in NumPy, which is several times as fast as torch on integer arrays this small.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F


def sum_bags(table: Tensor, index: np.ndarray, counts: np.ndarray, weight: np.ndarray) -> Tensor:
    """Return a matrix whose row i is the weighted sum of the next `counts[i]` rows of `table` that `index` names."""
    return F.embedding_bag(
        torch.from_numpy(index.astype(np.int64, copy=False)),
        table.detach(),  # or embedding_bag keeps books for a backward pass of its own
        torch.from_numpy(counts.cumsum() - counts),
        mode="sum",
        per_sample_weights=torch.from_numpy(weight),
    )


def penalised_bags(
    table: Tensor, index: Tensor, starts: Tensor, weight: Tensor, decay: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the weighted sums of the bags of `table`'s rows, and the penalty Σ decayᵢ ‖tableᵢ‖² / 2.

    Bag b has `index[starts[b] : starts[b + 1]]`. Only `table` gets a gradient.
    """
    if table.is_cpu:
        return _PenalisedBags.apply(table, index, starts, weight, decay)
    sums = F.embedding_bag(index, table, starts, mode="sum", per_sample_weights=weight, include_last_offset=True)
    return sums, decay @ table.square().sum(dim=1) / 2


class _PenalisedBags(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, table: Tensor, index: Tensor, starts: Tensor, weight: Tensor, decay: Tensor
    ) -> tuple[Tensor, Tensor]:
        ctx.save_for_backward(table, index, starts, weight, decay)
        sums = sum_bags(table, index.numpy(), np.diff(starts.numpy()), weight.numpy())
        return sums, decay @ torch.linalg.vector_norm(table, dim=1).square() / 2

    @staticmethod
    def backward(ctx: Any, sums_gradient: Tensor, penalty_gradient: Tensor) -> tuple[Tensor | None, ...]:
        table, index, starts, weight, decay = ctx.saved_tensors
        rows = index.numpy()
        bags = np.arange(len(sums_gradient)).repeat(np.diff(starts.numpy()))
        by_row = rows.astype(np.min_scalar_type(len(table))).argsort(kind="stable")  # narrow keys get a radix sort
        counts = np.bincount(rows, minlength=len(table))
        gradient = sum_bags(sums_gradient.contiguous(), bags.take(by_row), counts, weight.numpy().take(by_row))
        return gradient.addcmul_(table, (penalty_gradient * decay)[:, None]), None, None, None, None
