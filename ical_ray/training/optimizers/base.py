"""What `Optimizers` needs of an optimiser.

None is a `torch.optim.Optimizer`, since making one imports torch's compiler. That takes each process a second or two,
which is about as long as a small network trains.
"""

from collections.abc import Mapping

import torch
from torch import Tensor, nn


class Optimizer:
    """Updates some parameters. Its state has the names that torch's optimisers give it, and checkpoints store those."""

    def __init__(self, parameters: list[nn.Parameter], learning_rate: float, weight_decay: float = 0.0) -> None:
        self.parameters = parameters
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.state: dict[Tensor, dict[str, Tensor]] = {}
        self._dense_gradients: dict[Tensor, Tensor] = {}

    @property
    def takes_sparse_gradients(self) -> bool:
        """Whether `update` leaves a row without gradient alone, and so can be given only the others."""
        return False

    def after_forward(self) -> None:
        """Begin whatever exchange between the ranks needs only the forward pass."""

    def after_backward(self) -> None:
        """Begin whatever exchange needs the gradients."""

    @torch.no_grad()
    def step(self, rate_factor: float = 1.0) -> None:
        """Update the parameters that have a gradient, at `rate_factor` times the learning rate, and clear it."""
        gradients: dict[Tensor, Tensor] = {}
        for parameter in self.parameters:
            if parameter.grad is not None:
                must_be_dense = parameter.grad.is_sparse and not self.takes_sparse_gradients
                gradients[parameter] = self._as_dense(parameter, parameter.grad) if must_be_dense else parameter.grad
                parameter.grad = None
        self.update(gradients, rate_factor * self.learning_rate)

    def _as_dense(self, parameter: Tensor, gradient: Tensor) -> Tensor:
        """The memory is kept between steps. Mapping a large table's anew takes longer than its update."""
        if parameter not in self._dense_gradients:
            self._dense_gradients[parameter] = torch.empty_like(parameter)
        return self._dense_gradients[parameter].zero_().add_(gradient)

    def update(self, gradients: Mapping[Tensor, Tensor], learning_rate: float) -> None:
        """Update each parameter by its gradient, which may be overwritten."""
        raise NotImplementedError

    def initial_state(self, parameter: Tensor) -> dict[str, Tensor]:
        raise NotImplementedError

    def state_of(self, parameter: Tensor) -> dict[str, Tensor]:
        if parameter not in self.state:
            self.state[parameter] = self.initial_state(parameter)
        return self.state[parameter]

    def restore(self, parameter: Tensor, saved: Mapping[str, Tensor]) -> None:
        """Copy a parameter's saved state into this optimiser's own layout: a fused kernel walks it as flat memory."""
        for name, value in self.state_of(parameter).items():
            if name in saved:
                value.copy_(saved[name])
