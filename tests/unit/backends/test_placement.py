import pytest

from ical_ray import JobError
from ical_ray.backends.placement import Placement, place
from ical_ray.config.job import Scaling

LAPTOP, GPU_BOX, CLUSTER = [{"CPU": 8}], [{"CPU": 16, "GPU": 4}], [{}, {"CPU": 3}, {"CPU": 3}]


@pytest.mark.parametrize(
    ("scaling", "nodes", "embedded", "expected"),
    [
        ({}, LAPTOP, True, (1, False, 8)),
        ({"workers": 3}, LAPTOP, True, (3, False, 2)),
        ({}, GPU_BOX, True, (4, True, 4)),
        ({"use_gpu": False}, GPU_BOX, True, (1, False, 16)),
        ({}, GPU_BOX, False, (1, True, 1)),
        ({"workers": 6}, CLUSTER, False, (6, False, 1)),
    ],
)
def test_what_the_job_leaves_open(scaling, nodes, embedded, expected):
    assert place(Scaling(**scaling), nodes, embedded) == Placement(*expected)


@pytest.mark.parametrize(
    ("scaling", "nodes", "message"),
    [
        ({"workers": 9}, LAPTOP, "needs 9 workers with 1 CPU each, but .* 8 CPUs and 0 GPUs"),
        ({"use_gpu": True}, LAPTOP, "needs 1 worker with 1 CPU and 1 GPU.*scaling.use_gpu=false"),
        ({"workers": 3, "cpus_per_worker": 2}, CLUSTER, "6 CPUs and 0 GPUs, which is room for 2"),
    ],
)
def test_what_can_never_be_scheduled_is_refused(scaling, nodes, message):
    with pytest.raises(JobError, match=message):
        place(Scaling(**scaling), nodes, embedded=False)
