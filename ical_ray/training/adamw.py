"""AdamW by torch's own update function.

`torch.optim.AdamW` gives the same steps, but every subclass of `torch.optim.Optimizer` imports torch's compiler. That
takes a second, which is about as long as a small network trains.
"""

from collections import defaultdict

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

BETAS = (0.9, 0.999)
EPS = 1e-8


class AdamW:
    """It has the part of `torch.optim.Optimizer`'s interface that `Optimizers` uses, and the same state."""

    def __init__(self, parameters: list[nn.Parameter], learning_rate: float, weight_decay: float, fused: bool) -> None:
        self.parameters = parameters
        self.weight_decay = weight_decay
        self.fused = fused
        self.defaults = {"lr": learning_rate, "fused": fused}
        self.param_groups: list[dict] = [{"params": parameters, "lr": learning_rate}]
        self.state: dict[Tensor, dict[str, Tensor]] = defaultdict(dict)

    @torch.no_grad()
    def step(self) -> None:
        gradients = {parameter: parameter.grad for parameter in self.parameters if parameter.grad is not None}
        if any(gradient.is_sparse for gradient in gradients.values()):
            raise RuntimeError("AdamW takes no sparse gradients. Set train.optimizer=sgd or adagrad.")
        states = [self._state_of(parameter) for parameter in gradients]
        adamw(
            params=list(gradients),
            grads=list(gradients.values()),
            exp_avgs=[state["exp_avg"] for state in states],
            exp_avg_sqs=[state["exp_avg_sq"] for state in states],
            max_exp_avg_sqs=[],
            state_steps=[state["step"] for state in states],
            fused=self.fused,
            has_complex=any(parameter.is_complex() for parameter in gradients),
            amsgrad=False,
            beta1=BETAS[0],
            beta2=BETAS[1],
            lr=self.param_groups[0]["lr"],
            weight_decay=self.weight_decay,
            eps=EPS,
            maximize=False,
        )

    def zero_grad(self) -> None:
        for parameter in self.parameters:
            parameter.grad = None

    def _state_of(self, parameter: Tensor) -> dict[str, Tensor]:
        state = self.state[parameter]
        if not state:
            state["step"] = torch.zeros((), dtype=torch.float32, device=parameter.device if self.fused else "cpu")
            state["exp_avg"] = torch.zeros_like(parameter)
            state["exp_avg_sq"] = torch.zeros_like(parameter)
        return state
