"""A user's package of `py:` backbones and losses."""

import sys
from contextlib import chdir, contextmanager

from ical_ray import factories

MINE = """
from __future__ import annotations
import torch
from torch import nn
from torch.nn import functional as F

def net(inputs, width: int = 8, act=nn.ReLU):
    from .parts import layers
    return layers(inputs, width, act)

def wrong_shape(words): return nn.Embedding(words.count, 4)
def no_module(words): return 3
def fails(words): return 1 / 0
def needs(words, size): ...
def mean_loss(setting): return lambda outputs, labels: F.cross_entropy(outputs.logits, labels)
def no_gradient(setting): return lambda outputs, labels: labels.float()

class Learnt(nn.Module):
    def __init__(self, setting, rows=(1,), **unused):
        super().__init__()
        self.bias = nn.Parameter(torch.randn(rows + (setting.classes,)))
    def forward(self, outputs, labels):
        return F.cross_entropy(outputs.logits + self.bias, labels, reduction="none")
"""


PARTS = """
from torch import nn
import yaml
def layers(inputs, width, act):
    if hasattr(inputs, "count"):
        return nn.Sequential(nn.EmbeddingBag(inputs.count, width, padding_idx=0), act())
    return nn.Sequential(nn.Flatten(), nn.Linear(inputs.channels * inputs.height * inputs.width, width), act())
"""


@contextmanager
def own_package(folder):
    """Work in a new folder that holds the package `mine`, and forget its modules afterwards."""
    package = folder / "mine"
    package.mkdir(parents=True)
    for name, text in {"__init__": "", "nets": MINE, "parts": PARTS, "unused": "SECRET = 1"}.items():
        (package / f"{name}.py").write_text(text)
    with chdir(folder):
        yield
        factories.use_own_files()
    for name in [name for name in sys.modules if name.partition(".")[0] == "mine"]:
        del sys.modules[name]
