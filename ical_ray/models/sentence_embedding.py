"""From an encoder's last hidden states to one embedding, as a sentence-transformers model's own modules do it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

ACTIVATIONS = ("Identity", "Tanh", "ReLU", "GELU", "SiLU", "Sigmoid", "LeakyReLU", "ELU", "Mish", "Softplus")


def _weighted_mean(states: Tensor, weights: Tensor) -> Tensor:
    return (states * weights[..., None]).sum(dim=1) / weights.sum(dim=1, keepdim=True)


def _last_token(states: Tensor, is_real: Tensor) -> Tensor:
    return states[torch.arange(states.shape[0]), is_real.sum(dim=1) - 1]


# By sentence-transformers' names. Each maps states (B, T, d), and which of them are no padding (B, T), to (B, d).
POOLINGS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "cls": lambda states, is_real: states[:, 0],
    "max": lambda states, is_real: states.masked_fill(~is_real[..., None], -torch.inf).amax(dim=1),
    "mean": _weighted_mean,
    "mean_sqrt_len_tokens": lambda states, is_real: _weighted_mean(states, is_real) * is_real.sum(1, True).sqrt(),
    "weightedmean": lambda states, is_real: _weighted_mean(states, is_real * is_real.cumsum(dim=1)),
    "lasttoken": _last_token,
}


class Dense(nn.Module):
    """Its weights are named as sentence-transformers saves them."""

    def __init__(self, width: int, outputs: int, bias: bool, activation: str, residual: bool) -> None:
        super().__init__()
        if activation not in ACTIVATIONS:
            raise ValueError(f"its dense layer has the unknown activation {activation}")
        self.linear = nn.Linear(width, outputs, bias)
        self.activation = getattr(nn, activation)()
        self.residual: nn.Module | None = None
        if residual:
            self.residual = nn.Identity() if width == outputs else nn.Linear(width, outputs, bias=False)

    def forward(self, embeddings: Tensor) -> Tensor:
        outputs = self.activation(self.linear(embeddings))
        return outputs + self.residual(embeddings) if self.residual else outputs


class LayerNorm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)

    def forward(self, embeddings: Tensor) -> Tensor:
        return self.norm(embeddings)


class Normalize(nn.Module):
    def forward(self, embeddings: Tensor) -> Tensor:
        return F.normalize(embeddings, dim=1)


class SentenceEmbedding(nn.Module):
    """Joins the results of one or more poolings, and passes them through layers, each given by its `type`."""

    def __init__(self, width: int, poolings: Sequence[str], layers: Sequence[Mapping[str, Any]] = ()) -> None:
        super().__init__()
        self.poolings = list(poolings)
        self.width = width * len(poolings)
        self.layers = nn.Sequential()
        for layer in layers:
            if layer["type"] == "Dense":
                outputs = layer["outputs"]
                self.layers.append(Dense(self.width, outputs, layer["bias"], layer["activation"], layer["residual"]))
                self.width = outputs
            else:
                self.layers.append(LayerNorm(self.width) if layer["type"] == "LayerNorm" else Normalize())

    def forward(self, states: Tensor, is_real: Tensor) -> Tensor:
        return self.layers(torch.cat([POOLINGS[name](states, is_real) for name in self.poolings], dim=1))
