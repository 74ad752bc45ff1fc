"""AdamW, SGD and Adagrad, by the update functions of torch's own optimisers."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adagrad import adagrad
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

from ical_ray.training.optimizers.base import Optimizer

ADAMW_BETAS = (0.9, 0.999)
ADAMW_EPS = 1e-8
ADAGRAD_EPS = 1e-10


class _Fusable(Optimizer):
    """With `fused`, one kernel makes the whole update."""

    def __init__(self, parameters: list[nn.Parameter], learning_rate: float, weight_decay: float, fused: bool) -> None:
        super().__init__(parameters, learning_rate, weight_decay)
        self.fused = fused

    def _states(self, gradients: Mapping[Tensor, Tensor], name: str) -> list[Tensor]:
        return [self.state_of(parameter)[name] for parameter in gradients]

    def _step_counter(self, parameter: Tensor) -> Tensor:
        return torch.zeros((), dtype=torch.float32, device=parameter.device if self.fused else "cpu")


class AdamW(_Fusable):
    def initial_state(self, parameter: Tensor) -> dict[str, Tensor]:
        return {
            "step": self._step_counter(parameter),
            "exp_avg": torch.zeros_like(parameter),
            "exp_avg_sq": torch.zeros_like(parameter),
        }

    def update(self, gradients: Mapping[Tensor, Tensor], learning_rate: float) -> None:
        adamw(
            params=list(gradients),
            grads=list(gradients.values()),
            exp_avgs=self._states(gradients, "exp_avg"),
            exp_avg_sqs=self._states(gradients, "exp_avg_sq"),
            max_exp_avg_sqs=[],
            state_steps=self._states(gradients, "step"),
            fused=self.fused,
            has_complex=any(parameter.is_complex() for parameter in gradients),
            amsgrad=False,
            beta1=ADAMW_BETAS[0],
            beta2=ADAMW_BETAS[1],
            lr=learning_rate,
            weight_decay=self.weight_decay,
            eps=ADAMW_EPS,
            maximize=False,
        )


class Sgd(_Fusable):
    """Its momentum is Nesterov's."""

    def __init__(
        self, parameters: list[nn.Parameter], learning_rate: float, weight_decay: float, fused: bool, momentum: float
    ) -> None:
        super().__init__(parameters, learning_rate, weight_decay, fused)
        self.momentum = momentum

    @property
    def takes_sparse_gradients(self) -> bool:
        return not self.momentum and not self.weight_decay

    def initial_state(self, parameter: Tensor) -> dict[str, Tensor]:
        return {"momentum_buffer": torch.zeros_like(parameter)} if self.momentum else {}

    def update(self, gradients: Mapping[Tensor, Tensor], learning_rate: float) -> None:
        has_sparse = _has_sparse(gradients)
        sgd(
            params=list(gradients),
            d_p_list=list(gradients.values()),
            momentum_buffer_list=[self.state_of(parameter).get("momentum_buffer") for parameter in gradients],
            has_sparse_grad=has_sparse,
            fused=self.fused and not has_sparse,
            weight_decay=self.weight_decay,
            momentum=self.momentum,
            lr=learning_rate,
            dampening=0.0,
            nesterov=self.momentum > 0,
            maximize=False,
        )


class Adagrad(_Fusable):
    @property
    def takes_sparse_gradients(self) -> bool:
        return not self.weight_decay

    def initial_state(self, parameter: Tensor) -> dict[str, Tensor]:
        return {"step": self._step_counter(parameter), "sum": torch.zeros_like(parameter)}

    def update(self, gradients: Mapping[Tensor, Tensor], learning_rate: float) -> None:
        has_sparse = _has_sparse(gradients)
        has_complex = any(parameter.is_complex() for parameter in gradients)
        # Left unsaid, torch warns that it does not check the sparse tensors which it makes itself.
        with torch.sparse.check_sparse_tensor_invariants(enable=False):
            adagrad(
                params=list(gradients),
                grads=list(gradients.values()),
                state_sums=self._states(gradients, "sum"),
                state_steps=self._states(gradients, "step"),
                fused=(self.fused and not has_sparse and not has_complex) or None,  # None lets torch choose the rest
                has_sparse_grad=has_sparse,
                has_complex=has_complex,
                lr=learning_rate,
                weight_decay=self.weight_decay,
                lr_decay=0.0,
                eps=ADAGRAD_EPS,
                maximize=False,
            )


def adagrad_rows(weights: Tensor, gradient: Tensor, sums: Tensor, learning_rate: float) -> None:
    """Update some rows of a table and their sums of squares, in place and by the fused kernel."""
    settings: dict[str, Any] = {"lr": learning_rate, "weight_decay": 0.0, "lr_decay": 0.0, "eps": ADAGRAD_EPS}
    adagrad([weights], [gradient], [sums], [torch.zeros(())], fused=True, maximize=False, **settings)


def _has_sparse(gradients: Mapping[Tensor, Tensor]) -> bool:
    return any(gradient.is_sparse for gradient in gradients.values())
