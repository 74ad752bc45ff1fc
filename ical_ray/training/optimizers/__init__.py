"""The optimisers of one model, and their state as named tensors."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from torch import Tensor, nn

from ical_ray.models.linear_members import LinearMember
from ical_ray.models.words import WordTable
from ical_ray.training.group import Group
from ical_ray.training.optimizers.adadelta import Adadelta
from ical_ray.training.optimizers.base import Optimizer
from ical_ray.training.optimizers.functional import Adagrad, AdamW, Sgd
from ical_ray.training.optimizers.rowwise import ACCUMULATORS, RowwiseOptimizer, as_dense


@dataclass(frozen=True)
class OptimizerConfig:
    """An optimiser's name (`adadelta`, `adagrad`, `sgd` or `adamw`) and its hyperparameters."""

    name: str
    learning_rate: float
    weight_decay: float = 0.0
    momentum: float = 0.0

    @property
    def leaves_unused_rows_alone(self) -> bool:
        return self.name in ACCUMULATORS and not self.weight_decay and not self.momentum

    def build(self, parameters: list[nn.Parameter], fused: bool) -> Optimizer:
        """Return the ordinary, dense optimiser for these parameters."""
        learning_rate = self.learning_rate
        decay = self.weight_decay
        match self.name:
            case "adadelta":
                return Adadelta(parameters, learning_rate, decay)
            case "adagrad":
                return Adagrad(parameters, learning_rate, decay, fused and parameters[0].is_cpu)
            case "sgd":
                return Sgd(parameters, learning_rate, decay, fused, self.momentum)
            case "adamw":
                return AdamW(parameters, learning_rate, decay, fused)
        raise ValueError(f"no optimiser is named {self.name}")


class Optimizers:
    """All optimisers of one model: `word_config` for word vectors and linear members, and `config` for the rest.

    Word vectors are updated row by row where that is exact. A parameter in `rate_factors` has its learning rate
    multiplied by that factor.
    """

    def __init__(
        self,
        module: nn.Module,
        config: OptimizerConfig,
        word_config: OptimizerConfig | None,
        group: Group,
        fast: bool,
        rate_factors: Mapping[Tensor, float] | None = None,
    ) -> None:
        word_config = word_config or config
        rate_factors = rate_factors or {}
        tables = [layer for layer in module.modules() if isinstance(layer, WordTable) and layer.weight.requires_grad]
        members = [layer for layer in module.modules() if isinstance(layer, LinearMember)]
        member_parameters = [parameter for member in members for parameter in member.parameters(recurse=False)]
        set_apart = {*member_parameters, *(table.weight for table in tables)}

        by_learning_rate: dict[float, list[nn.Parameter]] = {}
        for parameter in module.parameters():
            if parameter.requires_grad and parameter not in set_apart:
                learning_rate = config.learning_rate * rate_factors.get(parameter, 1)
                by_learning_rate.setdefault(learning_rate, []).append(parameter)
        self.parts = [
            replace(config, learning_rate=learning_rate).build(parameters, fused=fast)
            for learning_rate, parameters in by_learning_rate.items()
        ]
        if member_parameters:
            self.parts.append(word_config.build(member_parameters, fused=fast))

        rowwise = fast and group.device.type == "cpu" and word_config.leaves_unused_rows_alone
        for table in tables:
            if rowwise:
                self.parts.append(RowwiseOptimizer(table, word_config.name, word_config.learning_rate, group))
            else:
                self.parts.append(word_config.build([table.weight], fused=fast))
        self.names: dict[Tensor, str] = {parameter: name for name, parameter in module.named_parameters()}

    def after_forward(self) -> None:
        for part in self.parts:
            part.after_forward()

    def step(self, rate_factor: float) -> None:
        """Update every parameter at `rate_factor` times its base learning rate, and clear the gradients."""
        for part in self.parts:
            part.after_backward()
        for part in self.parts:
            part.step(rate_factor)

    def tensors(self) -> dict[str, Tensor]:
        """Return the optimisers' state, with each tensor named `PARAMETER/ACCUMULATOR`."""
        return {
            f"{self.names[parameter]}/{key}": value
            for part in self.parts
            for parameter, state in part.state.items()
            for key, value in state.items()
        }

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        """Load the state that `tensors` returned."""
        states: dict[str, dict[str, Tensor]] = {}
        for path, value in tensors.items():
            name, key = path.split("/")
            states.setdefault(name, {})[key] = value
        for part in self.parts:
            for parameter in part.parameters:
                state = states.get(self.names[parameter])
                if state:
                    # A run may have moved between a CPU and a GPU, and so between the two forms.
                    part.restore(parameter, state if isinstance(part, RowwiseOptimizer) else as_dense(state))
