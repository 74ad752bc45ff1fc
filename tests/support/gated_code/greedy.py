"""A loss whose second rank runs out of GPU memory, and notes each time that it does."""

from pathlib import Path

import torch
import torch.distributed as dist
from torch.nn import functional as F


def greedy(setting, *, journal: str):
    def loss(outputs, labels):
        if dist.is_initialized() and dist.get_rank() == 1:
            with Path(journal).open("a") as file:
                file.write("x")
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return F.cross_entropy(outputs.logits, labels, reduction="none")

    return loss
