"""The GPU as torch sees it: whether it runs kernels, how it rounds, and what it means when its memory runs out."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from ical_ray.errors import GpuMemoryError
from ical_ray.models.classifier import Classifier

GPU = "cuda"  # ROCm's builds use this name too
# What CUDA and its libraries say where they allocate for themselves, and not through torch.
_ALLOCATION_FAILED = re.compile(r"(CUDA|HIP) error: out of memory|(CUBLAS|CUDNN)_STATUS_\w*ALLOC\w*_FAILED")
_SETTING_PRECISION = threading.RLock()  # the switches are the whole process's


def device_for(use_gpu: bool) -> torch.device:
    return torch.device(GPU if use_gpu else "cpu")


def try_kernel(index: int) -> None:
    """Run a kernel on one GPU, or raise torch's error. `is_available()` is true even where the build has no kernel."""
    torch.ones(2, device=torch.device(GPU, index)).sum().item()


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, torch.OutOfMemoryError) or bool(_ALLOCATION_FAILED.search(str(error)))


@contextmanager
def explaining_memory(doing: str, advice: str) -> Iterator[None]:
    """Turn a lack of GPU memory in the block into an error that says what to change."""
    try:
        yield
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        raise GpuMemoryError(f"The GPU ran out of memory {doing}. {advice}") from error


def move_model(model: torch.nn.Module, device: torch.device | str) -> None:
    advice = "Free the card, or set scaling.use_gpu=false."
    with explaining_memory("for the model's weights, before any batch", advice):
        model.to(device)


@contextmanager
def scoring(model: Classifier) -> Iterator[None]:
    """Surround the passes that keep no gradient: frozen features, held-out rows and prediction."""
    rows = model.backbone.scoring_rows
    advice = f"Set scaling.scoring_batch_size={rows // 2} or lower" if rows > 1 else "Set scaling.use_gpu=false"
    with (
        torch.no_grad(),
        explaining_memory(f"in scoring, at a batch size of {rows}", f"{advice}, and repeat the command."),
        without_tf32(enabled=model.head.weight.is_cuda),
    ):
        yield


@contextmanager
def without_tf32(enabled: bool = True) -> Iterator[None]:
    """Have a GPU keep all of float32's bits, as a CPU does. cuDNN would round to 10 of the 23."""
    if not enabled:
        yield
        return
    cudnn = torch.backends.cudnn
    switches: list[Any] = [cudnn.conv, cudnn.rnn, torch.backends.cuda.matmul]  # type: ignore[attr-defined]
    with _SETTING_PRECISION:
        before = [switch.fp32_precision for switch in switches]
        # torch.compile reads this older switch, and fails unless it agrees with the newer ones.
        cudnn.allow_tf32 = False
        for switch in switches:
            if switch.fp32_precision == "tf32":
                switch.fp32_precision = "ieee"
        try:
            yield
        finally:
            cudnn.allow_tf32 = before[0] == "tf32"
            for switch, precision in zip(switches, before, strict=True):
                if switch.fp32_precision != precision:
                    switch.fp32_precision = precision
