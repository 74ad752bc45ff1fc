import pytest
import torch
from torch.nn import functional as F

from ical_ray.models import pixels, winograd
from ical_ray.models.pixels import Pixels
from ical_ray.models.resnets import PreActResNet


@pytest.mark.parametrize(("height", "width"), [(4, 4), (7, 7), (8, 8), (14, 14), (16, 16), (5, 15)])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-11), (torch.float32, 1e-4)])
def test_results_and_gradients_are_the_direct_convolutions(height, width, dtype, tolerance):
    torch.manual_seed(0)
    maps = torch.randn(3, 6, height, width, dtype=dtype, requires_grad=True)
    weight = torch.randn(5, 6, 3, 3, dtype=dtype, requires_grad=True)
    gradient = torch.randn(3, 5, height, width, dtype=dtype)
    ours, direct = (
        (result, *torch.autograd.grad(result, (maps, weight), gradient))
        for result in (winograd.convolve(maps, weight), F.conv2d(maps, weight, padding=1))
    )
    for got, wanted in zip(ours, direct, strict=True):
        assert (got - wanted).norm() < tolerance * wanted.norm()


def test_a_resnet_trains_by_it_to_the_same_gradients_and_scores_without_it(monkeypatch):
    calls = []
    convolve = winograd.convolve
    monkeypatch.setattr(pixels, "suits_this_processor", lambda: True)
    monkeypatch.setattr(winograd, "convolve", lambda *arguments: calls.append(1) or convolve(*arguments))
    images = torch.randint(256, (winograd.MIN_IMAGES, 16, 16, 1), dtype=torch.uint8)
    network = PreActResNet(Pixels(16, 16, [0.5], [0.3]), depth=8).double()
    gradients = []
    for fast in False, True:
        network.set_fast_path(fast)
        gradients.append(torch.autograd.grad(network(images).square().mean(), list(network.parameters())))
        assert len(calls) == 2 * fast
    torch.testing.assert_close(*gradients, rtol=0, atol=1e-10)
    network.eval()(images)
    assert len(calls) == 2
