import pytest
import torch

from ical_ray.models.dropout import Dropout


@pytest.mark.parametrize("probability", [0.0, 0.1, 0.5, 0.999, 1.0])
def test_it_drops_that_share_independently_and_keeps_the_mean(probability):
    torch.manual_seed(0)
    values = torch.ones(250_001, 4, requires_grad=True)
    dropped = Dropout(probability)(values)
    is_dropped = (dropped == 0).double()
    assert is_dropped.mean(dim=0).tolist() == pytest.approx([probability] * 4, abs=0.004)
    assert is_dropped.prod(dim=1).mean().item() == pytest.approx(probability**4, abs=0.002)
    if probability < 1:
        assert dropped.max().item() == pytest.approx(1 / (1 - probability), rel=0.01)
    dropped.sum().backward()
    assert torch.equal(values.grad, dropped)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64])
def test_the_seed_alone_decides_what_is_dropped(dtype):
    def dropped(values):
        torch.manual_seed(3)
        return Dropout(0.5)(values)

    result = dropped(torch.ones(7, 3, dtype=dtype).T)
    assert result.dtype == dtype
    assert torch.equal(result.float(), dropped(torch.ones(3, 7)))


def test_scoring_drops_nothing():
    assert Dropout(0.5).eval()(torch.ones(100)).all()
