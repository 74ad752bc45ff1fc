"""BERT's layers on a batch without its padding. For CPUs.

The texts' tokens are laid end to end, and all but attention treats each token alone. The weights stay in the modules of
`transformers`.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from ical_ray.models.linear import ROW_MULTIPLE
from ical_ray.models.packed_attention import ScoringAttention, TrainingAttention

# Their layers are BERT's. They differ in their embeddings, which are used as they are.
MODEL_TYPES = ("bert", "camembert", "roberta", "xlm-roberta")


def can_pack(config: Any) -> bool:
    return config.model_type in MODEL_TYPES and not config.is_decoder


def hidden_states(network: Any, tokens: Tensor, is_real: Tensor, depths: Sequence[int]) -> list[Tensor]:
    """Return the states (B, T, d) after so many layers, with zeros for padding. Give the rows in order of length."""
    places = is_real.flatten().nonzero().squeeze(1)
    lengths = is_real.sum(dim=1).tolist()

    states = network.embeddings(input_ids=tokens).flatten(0, 1).index_select(0, places)
    filling = -len(places) % ROW_MULTIPLE if len(places) > 4 * ROW_MULTIPLE else 0
    if filling:  # as one more text, which nothing reads
        states = F.pad(states, (0, 0, 0, filling))
        lengths.append(filling)
    kind = TrainingAttention if network.training else ScoringAttention
    attend = kind(lengths, network.config.num_attention_heads)
    kept = []
    for depth, layer in enumerate(network.encoder.layer, start=1):
        attended = layer.attention.output(_attend(layer.attention.self, states, attend), states)
        states = layer.output(layer.intermediate(attended), attended)
        if depth in depths:
            padded = states.new_zeros(tokens.numel(), states.shape[1]).index_copy_(0, places, states[: len(places)])
            kept.append(padded.unflatten(0, tokens.shape))
    return kept


def _attend(attention: Any, states: Tensor, attend: ScoringAttention | TrainingAttention) -> Tensor:
    projections = [project(states).to(states.dtype) for project in (attention.query, attention.key, attention.value)]
    with torch.autocast("cpu", enabled=False):  # products this small are slower in bfloat16
        return attend(projections, attention.dropout)
