"""Linear layers that use all of a recent AMD processor.

torch gives float32 matrix products to MKL, which uses AVX-512 on Intel's processors alone. oneDNN, which comes with
torch too, uses it on any. On a Zen 5 it is twice as fast, and the results differ by rounding.
"""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

# oneDNN compiles a kernel for each new shape, which a smaller product does not repay.
MIN_MULTIPLICATIONS = 2**24
# It also keeps each kernel. So a number of rows that changes with each batch is filled up to a multiple of this.
ROW_MULTIPLE = 32


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Compute `F.linear`, by oneDNN where that pays."""
    if not _pays(input, weight):
        return F.linear(input, weight, bias)
    rows = input.reshape(-1, input.shape[-1]).contiguous()
    bias = None if bias is None else bias.contiguous()
    return _Product.apply(rows, weight.contiguous(), bias).view(*input.shape[:-1], -1)


def linear_of_any_rows(rows: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Compute `linear` for rows (N, d) whose number changes with each batch."""
    if not _pays(rows, weight):
        return F.linear(rows, weight, bias)
    return linear(F.pad(rows, (0, 0, 0, -len(rows) % ROW_MULTIPLE)), weight, bias)[: len(rows)]


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


def set_fast_linears(network: nn.Module, enabled: bool) -> None:
    """Make a network's linear layers ours, or torch's again. They keep their parameters."""
    old, new = (nn.Linear, Linear) if enabled and suits_this_processor() else (Linear, nn.Linear)
    for layer in network.modules():
        if type(layer) is old:
            layer.__class__ = new


@cache
def suits_this_processor() -> bool:
    is_amd = torch.cpu.get_capabilities().get("sse4a", False)  # which no other maker's has
    return is_amd and torch.backends.cpu.get_cpu_capability() == "AVX512" and torch.backends.mkldnn.is_available()


def _pays(input: Tensor, weight: Tensor) -> bool:
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or torch.is_autocast_enabled("cpu"):
        return False
    is_float32 = input.dtype == weight.dtype == torch.float32
    is_large = input.numel() * len(weight) >= MIN_MULTIPLICATIONS
    return input.is_cpu and is_float32 and is_large and suits_this_processor()


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(rows, weight)
        return _times_transposed(rows, weight, bias)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        rows, weight = ctx.saved_tensors
        for_rows, for_weight, for_bias = ctx.needs_input_grad
        return (
            _times_transposed(gradient, weight.T) if for_rows else None,
            _times_transposed(gradient.T, rows.T) if for_weight else None,
            gradient.sum(dim=0) if for_bias else None,
        )


def _times_transposed(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return left @ right.T + bias, by the operator that `torch.compile` uses. `right` or its transpose is dense."""
    return torch.ops.mkldnn._linear_pointwise(left, right, bias, "none", [], "")
