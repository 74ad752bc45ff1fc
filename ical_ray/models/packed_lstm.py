"""An LSTM's last states, with only the work that a batch needs. For CPUs.

Each distinct word meets the input weights once. The tokens are packed as in torch's `PackedSequence`: first every
text's first, longest text first, then every second, and so on. So no step spends anything on padding. Backwards, all
that does not depend on a later step is computed for all tokens at once.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ical_ray.models.linear import linear_of_any_rows
from ical_ray.models.reserved import PAD
from ical_ray.models.words import lengths_of


def last_states(lstm: nn.LSTM, rows: Tensor, tokens: Tensor) -> Tensor:
    """Return the state (B, hidden) after each text's last word. That of an empty text is zero.

    Args:
        lstm: has one layer and one direction.
        rows: (n, dim), the batch's distinct word vectors.
        tokens: (B, T), the texts as indices into `rows`.
    """
    input_weight, hidden_weight, input_bias, hidden_bias = lstm.parameters()
    word_gates = linear_of_any_rows(rows, input_weight, input_bias + hidden_bias)
    order = lengths_of(tokens).argsort(descending=True, stable=True)
    by_step = tokens[order].T
    is_word = by_step != PAD
    texts_per_step = [count for count in is_word.sum(dim=1).tolist() if count] or [0]
    states = _Recurrence.apply(word_gates, hidden_weight, by_step[is_word], texts_per_step)
    return F.pad(states, (0, 0, 0, len(tokens) - len(states)))[order.argsort()]


class _Recurrence(torch.autograd.Function):
    """With torch's gates i, f, g and o, a step is c = σ(f) · c′ + σ(i) · tanh(g) and h = σ(o) · tanh(c)."""

    @staticmethod
    def forward(ctx: Any, word_gates: Tensor, weight: Tensor, words: Tensor, texts_per_step: list[int]) -> Tensor:
        hidden = weight.shape[1]
        gates = word_gates.index_select(0, words)
        recurrent_weight = weight.T.clone(memory_format=torch.contiguous_format)
        # Since tanh(g) = 2σ(2g) − 1, one sigmoid over a step's contiguous gates serves all four.
        for columns in gates, recurrent_weight:
            columns[:, 2 * hidden : 3 * hidden].mul_(2)
        cells, squashed_cells, states = weight.new_empty(3, len(words), hidden)

        cell_before = state_before = weight.new_zeros(texts_per_step[0], hidden)
        per_token = (gates, *gates.chunk(4, dim=1), cells, squashed_cells, states)
        for step_gates, i, f, g, o, cell, squashed_cell, state in _by_step(per_token, texts_per_step):
            texts = step_gates.shape[0]
            step_gates.addmm_(state_before[:texts], recurrent_weight).sigmoid_()
            torch.mul(f, cell_before[:texts], out=cell).addcmul_(i, g, value=2).sub_(i)
            torch.mul(o, torch.tanh(cell, out=squashed_cell), out=state)
            cell_before, state_before = cell, state

        previous, last = _places(texts_per_step)
        ctx.save_for_backward(weight, words, gates, cells, squashed_cells, states, previous)
        ctx.texts_per_step = texts_per_step
        ctx.distinct_words = len(word_gates)
        return states[last]

    @staticmethod
    def backward(ctx: Any, last_gradient: Tensor) -> tuple[Tensor | None, ...]:
        weight, words, gates, cells, squashed_cells, states, previous = ctx.saved_tensors
        first_step = ctx.texts_per_step[0]
        i, f, g, o = gates.chunk(4, dim=1)

        # At first, this holds the derivatives of c by i, f and g, and of h by o. The loop makes them the loss's.
        gates_gradient = torch.addcmul(gates, gates, gates, value=-1)  # σ′ = σ − σ²
        by_i, by_f, by_g, by_o = gates_gradient.chunk(4, dim=1)
        by_i.mul_(2 * g - 1)
        by_f[:first_step] = 0
        by_f[first_step:].mul_(cells.index_select(0, previous))
        by_g.mul_(4 * i)
        by_o.mul_(squashed_cells)
        state_by_cell = torch.addcmul(o, o, squashed_cells.square(), value=-1)

        # A text's row holds its last state's gradient until the loop reaches its last word.
        state_gradients = last_gradient.clone(memory_format=torch.contiguous_format)
        cell_gradients = torch.zeros_like(state_gradients)
        by_ifg = gates_gradient.unflatten(1, (4, -1))[:, :3]
        steps = _by_step((gates_gradient, by_ifg, by_o, state_by_cell, f), ctx.texts_per_step)
        for step_gradient, step_by_ifg, step_by_o, step_by_cell, step_f in reversed(steps):
            texts = step_gradient.shape[0]
            state_gradient = state_gradients[:texts]
            cell_gradient = cell_gradients[:texts].addcmul_(state_gradient, step_by_cell)
            step_by_ifg.mul_(cell_gradient[:, None])
            step_by_o.mul_(state_gradient)
            cell_gradient.mul_(step_f)
            torch.mm(step_gradient, weight, out=state_gradient)

        weight_gradient = gates_gradient[first_step:].T @ states.index_select(0, previous)
        words_gradient = gates.new_zeros(ctx.distinct_words, len(weight)).index_add_(0, words, gates_gradient)
        return words_gradient, weight_gradient, None, None


def _by_step(per_token: tuple[Tensor, ...], texts_per_step: list[int]) -> list[tuple[Tensor, ...]]:
    """Return, for each step, a view of its rows of each tensor."""
    return list(zip(*(tensor.split(texts_per_step) for tensor in per_token), strict=True))


def _places(texts_per_step: list[int]) -> tuple[Tensor, Tensor]:
    """Return the packed places of the token before each one after the first step, and of each text's last token."""
    counts = torch.tensor(texts_per_step)
    step_starts = counts.cumsum(dim=0) - counts
    later_tokens = torch.arange(texts_per_step[0], sum(texts_per_step))
    previous = later_tokens - counts[:-1].repeat_interleave(counts[1:])
    texts = torch.arange(texts_per_step[0])
    last_steps = (counts > texts[:, None]).sum(dim=1) - 1
    return previous, step_starts[last_steps] + texts
