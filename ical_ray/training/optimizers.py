"""The optimisers of one model, and their state as named tensors."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from ical_ray.models.words import WordTable
from ical_ray.training.adadelta import Adadelta
from ical_ray.training.group import Group
from ical_ray.training.rowwise import ACCUMULATORS, ADAGRAD_EPS, RowwiseOptimizer, as_dense


@dataclass(frozen=True)
class OptimizerConfig:
    """An update rule: `adadelta`, `adagrad`, `sgd` or `adamw`."""

    name: str
    learning_rate: float
    weight_decay: float = 0.0
    momentum: float = 0.0

    @property
    def leaves_unused_rows_alone(self) -> bool:
        return self.name in ACCUMULATORS and not self.weight_decay and not self.momentum

    def dense(self, parameters: list[nn.Parameter], fused: bool) -> torch.optim.Optimizer:
        rate, decay = self.learning_rate, self.weight_decay
        match self.name:
            case "adadelta":
                return Adadelta(parameters, rate, decay)
            case "adagrad":
                return torch.optim.Adagrad(parameters, rate, eps=ADAGRAD_EPS, weight_decay=decay)
            case "sgd":
                return torch.optim.SGD(
                    parameters, rate, self.momentum, weight_decay=decay, nesterov=self.momentum > 0, fused=fused
                )
            case "adamw":
                return torch.optim.AdamW(parameters, rate, weight_decay=decay, fused=fused)
        raise ValueError(f"no optimiser is called {self.name}")


class Optimizers:
    """`word_config` for the word vectors, row by row where that is exact, and `rule` for every other parameter.

    A parameter in `rate_factors` gets that share of the rule's rate.
    """

    def __init__(
        self,
        module: nn.Module,
        rule: OptimizerConfig,
        word_config: OptimizerConfig | None,
        group: Group,
        fast: bool,
        rate_factors: Mapping[Tensor, float] | None = None,
    ) -> None:
        word_config = word_config or rule
        tables = [part for part in module.modules() if isinstance(part, WordTable) and part.weight.requires_grad]
        others = [p for p in module.parameters() if p.requires_grad and all(p is not t.weight for t in tables)]
        rowwise = fast and group.device.type == "cpu" and word_config.leaves_unused_rows_alone
        by_rate: dict[float, list[nn.Parameter]] = {}
        for parameter in others:
            by_rate.setdefault(rule.learning_rate * (rate_factors or {}).get(parameter, 1), []).append(parameter)
        self.parts = [replace(rule, learning_rate=rate).dense(own, fast) for rate, own in by_rate.items()] + [
            RowwiseOptimizer(table, word_config.name, word_config.learning_rate, group)
            if rowwise
            else word_config.dense([table.weight], fast)
            for table in tables
        ]
        self.names: dict[Tensor, str] = {parameter: name for name, parameter in module.named_parameters()}

    def step(self, rate_factor: float) -> None:
        for part in self.parts:
            part.param_groups[0]["lr"] = rate_factor * part.defaults["lr"]
            part.step()
            part.zero_grad()

    def tensors(self) -> dict[str, Tensor]:
        return {
            f"{self.names[parameter]}/{key}": value
            for part in self.parts
            for parameter, state in part.state.items()
            for key, value in state.items()
        }

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        states: dict[str, dict[str, Tensor]] = {}
        for path, value in tensors.items():
            name, key = path.split("/")
            states.setdefault(name, {})[key] = value
        for part in self.parts:
            for parameter in part.param_groups[0]["params"]:
                state = states.get(self.names[parameter], {})
                # A run may have moved between a CPU and a GPU, and so between the two forms.
                if isinstance(part, RowwiseOptimizer):
                    part.restore(state)
                elif state:
                    fused = bool(part.defaults.get("fused"))
                    part.state[parameter] = {
                        key: _placed(key, value, parameter, fused) for key, value in as_dense(state).items()
                    }


def _placed(key: str, value: Tensor, parameter: Tensor, fused: bool) -> Tensor:
    """A fused optimiser walks a parameter and its state as flat memory, so the two must be laid out alike."""
    if key == "step":
        return value.to(parameter.device if fused else "cpu", copy=True)
    return torch.empty_like(parameter).copy_(value)
