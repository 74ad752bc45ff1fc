"""Optimises a word table by touching only the rows that a batch uses.

For a row without gradient, Adadelta only decays both its accumulators by ρ, and Adagrad and plain SGD do nothing.
So the row can be left alone, and ρᵏ applied when it appears again k steps later. The result is the dense optimiser's.
Momentum, Adam and weight decay move such rows, and have no row-wise form here.
"""

from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import Tensor

from ical_ray.models.words import WordTable
from ical_ray.training.group import Group
from ical_ray.training.optimizers import adadelta
from ical_ray.training.optimizers.base import Optimizer
from ical_ray.training.optimizers.functional import adagrad_rows

# Each rule's accumulators, and their starting values.
ACCUMULATORS = {"adadelta": dict.fromkeys(adadelta.ACCUMULATORS, adadelta.EPS), "adagrad": {"sum": 0.0}, "sgd": {}}


class RowwiseOptimizer(Optimizer):
    """Takes the table from autograd and DDP, and itself averages the rows' gradients over the ranks.

    The ranks agree on the batch's words during the backward pass, and add their gradients during the other updates.
    """

    # Of the step in progress, on several ranks:
    _wait_for_used: Callable[[], Tensor]
    _words: Tensor
    _wait_for_gradient: Callable[[], Tensor]

    def __init__(self, table: WordTable, rule: str, learning_rate: float, group: Group) -> None:
        super().__init__([table.weight], learning_rate)
        table.use_rowwise_gradients()
        self.table = table
        self.rule = rule
        self.group = group

    def initial_state(self, parameter: Tensor) -> dict[str, Tensor]:
        return {
            "step": torch.zeros((), dtype=torch.int64),
            "last_step": torch.zeros(len(parameter), dtype=torch.int64),
            **{name: torch.full_like(parameter, start) for name, start in ACCUMULATORS[self.rule].items()},
        }

    def after_forward(self) -> None:
        if self.group.size > 1:
            words, _ = self._batch_rows()
            is_used = torch.zeros(len(self.table.weight), dtype=torch.bool).index_fill_(0, words, True)
            self._wait_for_used = self.group.start_any(is_used)

    def after_backward(self) -> None:
        if self.group.size > 1:
            rank_words, rows = self._batch_rows()
            assert rows.grad is not None
            self._words = self._wait_for_used().nonzero().squeeze(1)
            gradient = rows.new_zeros(len(self._words), self.table.dim)
            _put_rows(gradient, torch.searchsorted(self._words, rank_words), rows.grad / self.group.size)
            self._wait_for_gradient = self.group.start_sum(gradient)

    @torch.no_grad()
    def step(self, rate_factor: float = 1.0) -> None:
        state = self.state_of(self.table.weight)
        words, gradient = self._global_gradient()
        idle_steps = state["step"] - state["last_step"][words]
        state["last_step"][words] = state["step"].add_(1)

        learning_rate = rate_factor * self.learning_rate
        weights = self.table.weight.index_select(0, words)
        rows = {name: state[name].index_select(0, words) for name in ACCUMULATORS[self.rule]}
        if self.rule == "adagrad":
            adagrad_rows(weights, gradient, rows["sum"], learning_rate)
        else:
            if self.rule == "adadelta":
                adadelta.decay_idle_rows(list(rows.values()), idle_steps)
                gradient = adadelta.update(gradient, **rows)
            weights.sub_(gradient, alpha=learning_rate)
        for name, accumulator in rows.items():
            _put_rows(state[name], words, accumulator)
        _put_rows(self.table.weight, words, weights)

    def restore(self, parameter: Tensor, saved: Mapping[str, Tensor]) -> None:
        """Load this optimiser's state, or that of its dense twin, in which no row has missed a step."""
        for key, value in self.state_of(parameter).items():
            value.copy_(saved.get(key, saved.get("step", value)))

    def _global_gradient(self) -> tuple[Tensor, Tensor]:
        """Return the distinct words of the global batch, and the dense gradient of their rows."""
        words, rows = self._batch_rows()
        self.table.batch_rows = None
        assert rows.grad is not None
        return (words, rows.grad) if self.group.size == 1 else (self._words, self._wait_for_gradient())

    def _batch_rows(self) -> tuple[Tensor, Tensor]:
        assert self.table.batch_rows is not None, "a step follows a forward and a backward pass"
        return self.table.batch_rows


def _put_rows(table: Tensor, places: Tensor, rows: Tensor) -> None:
    """Compute `table[places] = rows`. Seen as one item, a row is copied several times as fast as by `index_copy_`."""
    row_type = np.dtype((np.void, table.shape[1] * table.itemsize))
    table.detach().numpy().view(row_type).put(places.numpy(), rows.numpy().view(row_type))


def as_dense(state: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return an optimiser's state as the dense optimisers hold it, with no decay left pending."""
    if "last_step" not in state:
        return state
    if "sum" in state:
        return {"sum": state["sum"], "step": state["step"].float()}
    accumulators = {name: state[name].clone() for name in adadelta.ACCUMULATORS if name in state}
    if accumulators:
        adadelta.decay_idle_rows(list(accumulators.values()), state["step"] - state["last_step"])
    return accumulators
