"""Adadelta (Zeiler 2012), with ε kept inside its two accumulators.

The rule only ever uses E[g²] + ε and E[Δ²] + ε. Storing those saves passes over memory, and stops the accumulators of
idle weights from decaying into denormal numbers, on which processors are slow. The updates are torch.optim.Adadelta's.
"""

from collections.abc import Mapping

import torch
from torch import Tensor

from ical_ray.training.optimizers.base import Optimizer

RHO = 0.95  # Kim's; torch defaults to 0.9
EPS = 1e-6
ACCUMULATORS = ("gradient_squares", "update_squares")


def update(gradient: Tensor, gradient_squares: Tensor, update_squares: Tensor) -> Tensor:
    """Overwrite `gradient` with Δ = g · √((E[Δ²] + ε) / (E[g²] + ε)), advance both accumulators, and return Δ."""
    _accumulate(gradient_squares, gradient)
    delta = gradient.mul_((gradient_squares / update_squares).rsqrt_())
    _accumulate(update_squares, delta)
    return delta


def _accumulate(squares: Tensor, values: Tensor) -> None:
    """Set `squares` to ρ · squares + (1 − ρ)(values² + ε), in two passes."""
    torch.add(squares.new_full((), (1 - RHO) * EPS), squares, alpha=RHO, out=squares)
    squares.addcmul_(values, values, value=1 - RHO)


def decay_idle_rows(accumulators: list[Tensor], steps: Tensor) -> None:
    """Advance each row of the accumulators, in place, by its number of steps without a gradient."""
    kept_share = (RHO ** steps.double())[:, None].to(accumulators[0].dtype)
    added = (1 - kept_share) * EPS
    for accumulator in accumulators:
        accumulator.mul_(kept_share).add_(added)


class Adadelta(Optimizer):
    def initial_state(self, parameter: Tensor) -> dict[str, Tensor]:
        return {name: torch.full_like(parameter, EPS) for name in ACCUMULATORS}

    def update(self, gradients: Mapping[Tensor, Tensor], learning_rate: float) -> None:
        for parameter, gradient in gradients.items():
            if self.weight_decay:
                gradient.add_(parameter, alpha=self.weight_decay)
            parameter.sub_(update(gradient, **self.state_of(parameter)), alpha=learning_rate)
