import copy
import subprocess
import sys

import pytest
import torch
from torch import nn

from ical_ray.training.optimizers import OptimizerConfig

TORCHS = {
    OptimizerConfig("adamw", 0.1, 0.01): lambda weights: torch.optim.AdamW(weights, 0.1, weight_decay=0.01),
    OptimizerConfig("adagrad", 0.1, 0.01): lambda weights: torch.optim.Adagrad(weights, 0.1, weight_decay=0.01),
    OptimizerConfig("adadelta", 0.1, 0.01): lambda weights: torch.optim.Adadelta(weights, 0.1, 0.95, weight_decay=0.01),
    OptimizerConfig("sgd", 0.1): lambda weights: torch.optim.SGD(weights, 0.1),
    OptimizerConfig("sgd", 0.1, 0.01, 0.9): lambda weights: torch.optim.SGD(
        weights, 0.1, 0.9, weight_decay=0.01, nesterov=True
    ),
}


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("config", TORCHS, ids=lambda config: config.name)
def test_steps_and_state_equal_torchs(config, fused):
    torch.manual_seed(0)
    model = nn.ModuleDict({"used": nn.Linear(5, 3), "sometimes": nn.Linear(5, 3), "never": nn.Linear(5, 3)}).double()
    twin = copy.deepcopy(model)
    optimizer = config.build(list(model.parameters()), fused)
    reference = TORCHS[config](twin.parameters())
    for step, inputs in enumerate(torch.randn(30, 4, 5, dtype=torch.float64)):
        for layers in model, twin:
            outputs = layers["used"](inputs) + (layers["sometimes"](inputs) if step % 2 else 0)
            outputs.square().mean().backward()
        optimizer.step(rate_factor=1 / (1 + step))
        reference.param_groups[0]["lr"] = 0.1 / (1 + step)
        reference.step()
        reference.zero_grad()
    torch.testing.assert_close(model.state_dict(), twin.state_dict(), rtol=0, atol=1e-12)
    if config.name != "adadelta":  # whose accumulators are its own
        ours, theirs = optimizer.state[model["sometimes"].weight], reference.state[twin["sometimes"].weight]
        torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    "config",
    [
        *(OptimizerConfig(name, 0.5) for name in ("adadelta", "adagrad", "adamw", "sgd")),
        OptimizerConfig("adagrad", 0.5, weight_decay=0.1),
        OptimizerConfig("sgd", 0.5, weight_decay=0.1),
        OptimizerConfig("sgd", 0.5, momentum=0.9),
    ],
    ids=str,
)
def test_sparse_gradients_train_as_dense_ones_do(config):
    weights = []
    for sparse in False, True:
        table = nn.Embedding.from_pretrained(torch.ones(4, 2), freeze=False, sparse=sparse)
        optimizer = config.build([table.weight], fused=True)
        for rows in [1, 1, 2], [3], [2, 1]:
            table(torch.tensor(rows)).square().sum().backward()
            optimizer.step()
        weights.append(table.weight)
    torch.testing.assert_close(*weights)


def test_adagrad_takes_a_sparse_gradient_without_a_warning():
    script = """
import torch
from ical_ray.training.optimizers import OptimizerConfig
table = torch.nn.Embedding(4, 2, sparse=True)
table(torch.tensor([1, 1])).sum().backward()
OptimizerConfig("adagrad", 0.1).build([table.weight], fused=True).step()
"""
    said = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True)  # it warns once
    assert said.stderr == ""


def test_no_optimiser_imports_torchs_compiler():
    script = """
import sys, torch
from ical_ray.training.optimizers import OptimizerConfig
for name in "adamw", "sgd", "adagrad", "adadelta":
    for fused in False, True:
        weight = torch.nn.Parameter(torch.ones(2))
        weight.sum().backward()
        OptimizerConfig(name, 0.1).build([weight], fused).step()
sys.exit("torch._dynamo" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
