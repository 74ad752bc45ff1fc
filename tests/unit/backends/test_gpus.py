import pytest
import torch

from ical_ray.backends.gpus import gpu_fault
from ical_ray.training import devices


def test_a_card_that_is_not_there_has_a_reason_of_one_line():
    assert len(gpu_fault(torch.cuda.device_count() + 1).splitlines()) == 1


@pytest.mark.parametrize("cause", ["out of memory", "CUDA-capable device(s) is/are busy or unavailable"])
def test_a_card_that_other_work_holds_passes_only_where_ray_would_wait_for_it(cause, monkeypatch):
    def second_is_held(index):
        if index == 1:
            raise torch.AcceleratorError(f"CUDA error: {cause}\nFor debugging consider passing CUDA_LAUNCH_BLOCKING=1")

    monkeypatch.setattr(devices, "try_kernel", second_is_held)
    assert gpu_fault(1) is None
    assert gpu_fault(2) == f"CUDA error: {cause}"
    assert gpu_fault(2, may_be_busy=True) is None
