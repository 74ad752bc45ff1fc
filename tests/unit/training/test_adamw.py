import copy

import pytest
import torch
from torch import nn

from ical_ray.training.adamw import AdamW


@pytest.mark.parametrize("fused", [False, True])
def test_its_steps_and_state_equal_torchs_bit_for_bit(fused):
    torch.manual_seed(0)
    model = nn.ModuleDict({"used": nn.Linear(5, 3), "sometimes": nn.Linear(5, 3), "never": nn.Linear(5, 3)})
    twin = copy.deepcopy(model)
    optimizer = AdamW(list(model.parameters()), 0.1, 0.01, fused)
    reference = torch.optim.AdamW(twin.parameters(), 0.1, weight_decay=0.01, fused=fused)
    for step, inputs in enumerate(torch.randn(6, 4, 5)):
        for layers, stepper in (model, optimizer), (twin, reference):
            outputs = layers["used"](inputs) + (layers["sometimes"](inputs) if step % 2 else 0)
            outputs.square().sum().backward()
            stepper.param_groups[0]["lr"] = 0.1 / (1 + step)
            stepper.step()
            stepper.zero_grad()
    torch.testing.assert_close(model.state_dict(), twin.state_dict(), rtol=0, atol=0)
    torch.testing.assert_close(list(optimizer.state.values()), list(reference.state.values()), rtol=0, atol=0)


def test_sparse_gradients_are_refused():
    table = nn.Embedding(4, 2, sparse=True)
    table(torch.tensor([1])).sum().backward()
    with pytest.raises(RuntimeError, match="no sparse gradients"):
        AdamW([table.weight], 0.1, 0.0, fused=True).step()
