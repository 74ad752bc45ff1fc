import pytest
import torch

from ical_ray.errors import GpuMemoryError
from ical_ray.training.devices import explaining_memory, without_tf32

cudnn = torch.backends.cudnn
SWITCHES = cudnn.conv, cudnn.rnn, torch.backends.cuda.matmul


def precisions():
    return [switch.fp32_precision for switch in SWITCHES]


@pytest.fixture(params=["none", "tf32"])
def callers_matmul(request):
    matmul = torch.backends.cuda.matmul
    before = matmul.fp32_precision
    matmul.fp32_precision = request.param
    yield request.param
    matmul.fp32_precision = before


def test_tf32_is_off_in_the_block_and_as_the_caller_had_it_afterwards(callers_matmul):
    with without_tf32():
        assert "tf32" not in precisions()
        assert not cudnn.allow_tf32  # which raises if the switches disagree
    assert precisions() == ["tf32", "tf32", callers_matmul]
    assert cudnn.allow_tf32


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB."),
        torch.AcceleratorError("CUDA error: out of memory\nFor debugging consider passing CUDA_LAUNCH_BLOCKING=1"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
        RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"),
    ],
)
def test_each_way_to_run_out_of_memory_is_explained(error):
    with pytest.raises(GpuMemoryError, match=r"memory here\. Lower it\.$"), explaining_memory("here", "Lower it."):
        raise error


def test_the_hosts_memory_is_not_taken_for_the_gpus():
    with pytest.raises(RuntimeError, match="allocate"), explaining_memory("here", "Lower it."):
        torch.empty(2**60, dtype=torch.uint8)
