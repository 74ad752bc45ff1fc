import numpy as np
import pyarrow as pa

from ical_ray.config.given import given_keys
from ical_ray.pipelines.steps import Step, as_block, decoded_inputs, with_decoded
from ical_ray.runs.resolved_job import resolve_job


def test_each_input_is_decoded_once_and_a_reused_row_only_if_it_is_needed_after_all():
    seen = []

    def decode(content):
        seen.append(content)
        return np.frombuffer(content, np.uint8).reshape(-1, 1)

    block = as_block(np.array([1, 2, 3]), pa.array([b"a", b"bb", b"ccc"]))
    block = with_decoded(block, decode, is_reused=np.array([False, False, True, False]))
    assert seen == [b"a", b"ccc"]
    assert [array.tolist() for array in decoded_inputs(block, decode)] == [[[97]], [[98]] * 2, [[99]] * 3]
    assert seen == [b"a", b"ccc", b"bb"]


def test_a_small_set_of_images_is_cut_so_that_a_network_can_use_every_core():
    dataset = resolve_job(given_keys({"data.name": "digits"})).dataset
    sizes = {}
    for runs_model in False, True:
        step = Step(
            name="", settings=[], message="", transform=print, dtype="uint8", row_shape=(1,), runs_model=runs_model
        )
        sizes[runs_model] = [len(block) for block in step.blocks(dataset)]
    assert sizes[False] == [1797]
    assert len(sizes[True]) == 32
    assert sum(sizes[True]) == 1797
