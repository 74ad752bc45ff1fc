import numpy as np
import pyarrow as pa

from ical_ray.pipelines.steps import as_block, decoded_inputs, with_decoded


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
