"""The processes that train one model together."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
import torch.distributed as dist
from torch import Tensor


@dataclass(frozen=True)
class Group:
    """This process's rank among them. The default is a single process, which needs no process group."""

    rank: int = 0
    size: int = 1
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def sum(self, tensor: Tensor) -> Tensor:
        """Replace `tensor` by its sum over the ranks."""
        if self.size > 1:
            dist.all_reduce(tensor)
        return tensor

    def start_sum(self, tensor: Tensor) -> Callable[[], Tensor]:
        """Begin `sum` in the background, and return a function that waits for its result."""
        return _start_reducing(tensor, dist.ReduceOp.SUM)

    def start_any(self, mask: Tensor) -> Callable[[], Tensor]:
        """Likewise find which of a mask's places are true on any rank."""
        return _start_reducing(mask, dist.ReduceOp.MAX)

    def any(self, condition: bool) -> bool:
        """Whether the condition holds on any rank."""
        return bool(self.sum(torch.tensor(float(condition), device=self.device)))

    def broadcast(self, tensor: Tensor) -> None:
        """Replace `tensor` by rank 0's."""
        if self.size > 1:
            dist.broadcast(tensor, src=0)


def _start_reducing(tensor: Tensor, operation: dist.ReduceOp.RedOpType) -> Callable[[], Tensor]:
    work = dist.all_reduce(tensor, operation, async_op=True)

    def result() -> Tensor:
        work.wait()
        return tensor

    return result
