"""BERT's layers on a batch without its padding. For CPUs.

The texts' tokens are laid end to end, and all but attention treats each token alone. Attention runs on each group of
equally long texts, and so needs no mask. The weights stay in the modules of `transformers`.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

# Their layers are BERT's. They differ in their embeddings, which are used as they are.
MODEL_TYPES = ("bert", "camembert", "roberta", "xlm-roberta")
# oneDNN compiles and keeps a kernel for each shape of product. So many tokens are filled up to a multiple of this.
TOKEN_MULTIPLE = 32


def can_pack(config: Any) -> bool:
    return config.model_type in MODEL_TYPES and not config.is_decoder


def hidden_states(network: Any, tokens: Tensor, is_real: Tensor, depths: Sequence[int]) -> list[Tensor]:
    """Return the states (B, T, d) after so many layers, with zeros for padding. Give the rows in order of length."""
    places = is_real.flatten().nonzero().squeeze(1)
    lengths, texts = is_real.sum(dim=1).unique_consecutive(return_counts=True)
    groups = list(zip(texts.tolist(), lengths.tolist(), strict=True))

    states = network.embeddings(input_ids=tokens).flatten(0, 1).index_select(0, places)
    filling = -len(places) % TOKEN_MULTIPLE if len(places) > 4 * TOKEN_MULTIPLE else 0
    if filling:  # as one more text, which nothing reads
        states = F.pad(states, (0, 0, 0, filling))
        groups.append((1, filling))
    kept = []
    for depth, layer in enumerate(network.encoder.layer, start=1):
        attended = layer.attention.output(_attend(layer.attention.self, states, groups), states)
        states = layer.output(layer.intermediate(attended), attended)
        if depth in depths:
            padded = states.new_zeros(tokens.numel(), states.shape[1]).index_copy_(0, places, states[: len(places)])
            kept.append(padded.unflatten(0, tokens.shape))
    return kept


def _attend(attention: Any, states: Tensor, groups: list[tuple[int, int]]) -> Tensor:
    """Compute self-attention for packed tokens (N, d). Each group is a number of texts, and their length."""
    projections = [project(states).to(states.dtype) for project in (attention.query, attention.key, attention.value)]
    with torch.autocast("cpu", enabled=False):  # products this small are slower in bfloat16
        return _attend_in_groups(attention, projections, groups)


def _attend_in_groups(attention: Any, projections: list[Tensor], groups: list[tuple[int, int]]) -> Tensor:
    heads = attention.num_attention_heads
    sizes = [texts * length for texts, length in groups]
    results = []
    for (texts, length), *parts in zip(groups, *(each.split(sizes) for each in projections), strict=True):
        query, key, value = (part.view(texts, length, heads, -1).transpose(1, 2) for part in parts)
        if attention.training:  # torch's fused kernel has no dropout on a CPU
            scores = query @ key.mT * query.shape[-1] ** -0.5
            attended = attention.dropout(scores.softmax(dim=-1)) @ value
        else:
            attended = F.scaled_dot_product_attention(query, key, value)
        results.append(attended.transpose(1, 2).reshape(texts * length, -1))
    return torch.cat(results)
