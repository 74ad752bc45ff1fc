import pytest
import torch
from torch import nn
from torch.nn import functional as F

from ical_ray.models import linear

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch is built without oneDNN")


@pytest.fixture(autouse=True)
def products(monkeypatch):
    """Give oneDNN every product, on any processor, and list them."""
    calls = []
    times_transposed = linear._times_transposed
    monkeypatch.setattr(linear, "suits_this_processor", lambda: True)
    monkeypatch.setattr(linear, "MIN_MULTIPLICATIONS", 1)
    monkeypatch.setattr(linear, "_times_transposed", lambda *args: calls.append(1) or times_transposed(*args))
    return calls


@pytest.mark.parametrize("shape", [(7,), (1, 7), (33, 7), (3, 5, 7), (70, 1), (300, 384)])
@pytest.mark.parametrize("outputs", [1, 65])
@pytest.mark.parametrize("has_bias", [False, True])
def test_results_and_gradients_are_torchs(shape, outputs, has_bias, products):
    torch.manual_seed(0)
    shapes = [shape, (outputs, shape[-1]), (outputs,)][: 3 if has_bias else 2]
    arguments = [torch.randn(each, requires_grad=True) for each in shapes]
    gradient = torch.randn(*shape[:-1], outputs)
    ours, torchs = (
        (result, *torch.autograd.grad(result, arguments, gradient))
        for result in (linear.linear(*arguments), F.linear(*arguments))
    )
    assert len(products) == 3
    torch.testing.assert_close(ours, torchs, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("rows", [1, 32, 33])
def test_rows_that_are_filled_up_give_torchs_results_and_gradients(rows, products):
    torch.manual_seed(0)
    arguments = [torch.randn(shape, requires_grad=True) for shape in [(rows, 7), (5, 7), (5,)]]
    ours, torchs = (
        (result, *torch.autograd.grad(result.sin().sum(), arguments))
        for result in (linear.linear_of_any_rows(*arguments), F.linear(*arguments))
    )
    assert len(products) == 3
    torch.testing.assert_close(ours, torchs, rtol=1e-4, atol=1e-4)


def test_views_and_a_result_that_is_changed_in_place():
    torch.manual_seed(0)
    whole = torch.randn(40, 40, requires_grad=True)
    gradients = [
        torch.autograd.grad(function(whole[:20, ::2].T, whole[5:14, 3:23], whole[:9, 0]).relu_().sum(), whole)
        for function in (linear.linear, F.linear)
    ]
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)


def test_a_networks_layers_change_and_change_back_with_their_parameters(products):
    network = nn.Sequential(nn.Linear(4, 3), nn.ReLU(), nn.Linear(3, 2))
    parameters = dict(network.named_parameters())
    inputs = torch.randn(5, 4)
    expected = network(inputs)
    for enabled in True, False:
        linear.set_fast_linears(network, enabled)
        torch.testing.assert_close(network(inputs), expected)
        assert len(products) == 2
        assert all(parameter is parameters[name] for name, parameter in network.named_parameters())


def test_other_types_and_exports_are_left_to_torch(products):
    layer = linear.Linear(4, 3)
    inputs = torch.randn(5, 4)
    with torch.autocast("cpu", torch.bfloat16):
        assert layer(inputs).dtype == torch.bfloat16
    exported = torch.export.export(layer, (inputs,), strict=False)
    assert "aten.linear" in str(exported.graph)
    assert layer.double()(inputs.double()).dtype == torch.float64
    assert not products
