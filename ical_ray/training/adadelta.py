"""Adadelta (Zeiler 2012), with ε kept inside its two accumulators.

The rule only ever uses E[g²] + ε and E[Δ²] + ε. Storing those saves passes over memory, and stops the accumulators of
idle weights from decaying into denormal numbers, on which processors are slow. The updates are torch.optim.Adadelta's.
"""

from typing import Any

import torch
from torch import Tensor, nn

RHO = 0.95  # Kim's; torch defaults to 0.9
EPS = 1e-6
ACCUMULATORS = ("gradient_squares", "update_squares")


def update(gradient: Tensor, gradient_squares: Tensor, update_squares: Tensor) -> Tensor:
    """Overwrite `gradient` with Δ = g · √((E[Δ²] + ε) / (E[g²] + ε)), advance both accumulators, and return Δ."""
    eps = gradient.new_full((), EPS)
    scratch = torch.addcmul(eps, gradient, gradient)
    gradient_squares.lerp_(scratch, 1 - RHO)
    delta = gradient.mul_(torch.div(gradient_squares, update_squares, out=scratch).rsqrt_())
    update_squares.lerp_(torch.addcmul(eps, delta, delta, out=scratch), 1 - RHO)
    return delta


def decay_idle_rows(accumulator: Tensor, steps: Tensor) -> Tensor:
    """Advance each row of `accumulator`, in place, by its number of steps without a gradient."""
    share = (1 - RHO ** steps.double()).to(accumulator.dtype)
    return accumulator.lerp_(accumulator.new_full((), EPS), share[:, None])


class Adadelta(torch.optim.Optimizer):
    def __init__(self, parameters: list[nn.Parameter], learning_rate: float, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": learning_rate, "weight_decay": weight_decay})
        for parameter in parameters:
            self.state[parameter] = {name: torch.full_like(parameter, EPS) for name in ACCUMULATORS}

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (settings,) = self.param_groups
        for parameter in settings["params"]:
            gradient = parameter.grad
            if gradient is None:
                continue
            if settings["weight_decay"]:
                gradient.add_(parameter, alpha=settings["weight_decay"])
            delta = update(gradient, **self.state[parameter])
            parameter.sub_(delta, alpha=settings["lr"])
