"""Where bfloat16 pays, and where it can be trusted. Where it is only emulated, it halves the speed."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

# The known faults are at a width of 1. ResNet-20 at 28 pixels and ResNet-18 at 224 end on maps of 7.
NARROWEST_MAP = 4
LONGEST_STRIDE = 2
CONVOLUTIONS = (
    torch.conv1d,
    torch.conv2d,
    torch.conv3d,
    torch.convolution,
    torch.conv_transpose1d,
    torch.conv_transpose2d,
    torch.conv_transpose3d,
)


def has_native_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities()
    return device.type == "cpu" and any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))


class SafeConvolutions(TorchFunctionMode):
    """Under the CPU's autocast, computes every convolution in float32 but the 2-d ones of an ordinary shape.

    oneDNN's bfloat16 kernels give wrong outputs or weight gradients for some shapes, and not the same in each run, so
    no trial can clear a shape. A mode sees each call with its real sizes, from a module or from `F.conv2d`.
    """

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func not in CONVOLUTIONS or not torch.is_autocast_enabled("cpu"):
            return func(*args, **kwargs)
        if func is torch.conv2d and is_ordinary(*args, **kwargs):
            return func(*args, **kwargs)
        with torch.autocast("cpu", enabled=False):
            args = [_in_float32(value) for value in args]
            kwargs = {name: _in_float32(value) for name, value in kwargs.items()}
            return func(*args, **kwargs).bfloat16()  # the type that the next layer would have met


def is_ordinary(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] | str = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
) -> bool:
    """Whether these arguments of `F.conv2d` are well away from every shape that is known to fail in bfloat16.

    Those are a strided map one pixel wide, an output one pixel wide (pytorch/pytorch 163347 and 169688), a stride
    longer than the kernel (uxlfoundation/oneDNN 5494), and a transformer's patch embedding (oneDNN 4684).
    """
    kernel = weight.shape[2:]
    strides = _pair(stride)
    dilations = _pair(dilation)
    paddings = (0, 0) if isinstance(padding, str) else _pair(padding)
    # A ResNet's strided shortcut has a stride longer than its kernel, but oneDNN runs it as a matrix product.
    pointwise = kernel[0] == kernel[1] == 1 and paddings == (0, 0)
    for axis, side in enumerate(input.shape[-2:]):
        reach = dilations[axis] * (kernel[axis] - 1) + 1
        output = side if padding == "same" else (side + 2 * paddings[axis] - reach) // strides[axis] + 1
        if side < NARROWEST_MAP or output < NARROWEST_MAP or side < reach:
            return False
        if strides[axis] > LONGEST_STRIDE or (strides[axis] > kernel[axis] and not pointwise):
            return False
    return True


def _pair(value: int | Sequence[int]) -> tuple[int, int]:
    return (value[0], value[-1]) if isinstance(value, Sequence) else (value, value)


def _in_float32(value: Any) -> Any:
    return value.float() if isinstance(value, Tensor) else value
