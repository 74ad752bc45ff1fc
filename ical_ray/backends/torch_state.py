"""Torch's state in a Python caller's process. A Ray worker starts with the defaults, and local work must too."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

# A process has one random generator and one default dtype, so two runs at once would change each other's results.
_ONE_RUN_AT_A_TIME = threading.RLock()


@contextmanager
def default_torch_state() -> Iterator[None]:
    """Undo the caller's modes and defaults for the length of the block. Other threads' blocks wait for their turn."""
    with (
        _ONE_RUN_AT_A_TIME,
        _float32(),
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast("cpu", enabled=False),
        torch.autocast("cuda", enabled=False),
    ):
        yield


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Set torch's threads for this thread and for those that start in the block."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def _float32() -> Iterator[None]:
    """Make float32 the default dtype, and have its matrix products keep all their bits."""
    on_cpu = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    dtype = torch.get_default_dtype()
    cpu_precision = on_cpu.fp32_precision
    torch.set_default_dtype(torch.float32)
    on_cpu.fp32_precision = "ieee" if cpu_precision in ("bf16", "tf32") else cpu_precision
    try:
        yield
    finally:
        torch.set_default_dtype(dtype)
        on_cpu.fp32_precision = cpu_precision
