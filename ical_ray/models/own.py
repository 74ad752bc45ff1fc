"""A user's own module as a backbone. docs/own-code.md has the contract."""

from typing import Any

import torch
from torch import Tensor, nn

from ical_ray.errors import JobError
from ical_ray.factories import blamed_on, call_factory
from ical_ray.models.classifier import Backbone
from ical_ray.models.pixels import Pixels, Standardise
from ical_ray.models.reserved import UNKNOWN
from ical_ray.models.words import Words


class OwnBackbone(Backbone):
    """Wraps the user's module, and gives it token ids (B, T) as int64, or standardised images (B, C, H, W)."""

    may_skip_parameters = True

    def __init__(self, name: str, inputs: Words | Pixels, /, **args: Any) -> None:
        super().__init__()
        self.standardise = Standardise(inputs) if isinstance(inputs, Pixels) else None
        self.network = call_factory(name, inputs, args)
        if not isinstance(self.network, nn.Module):
            raise JobError(f"{name} should give a torch.nn.Module, and gives {type(self.network).__name__}.")
        shape = (inputs.height, inputs.width, inputs.channels) if isinstance(inputs, Pixels) else (inputs.length,)
        with blamed_on(name), torch.no_grad():
            trial_batch = torch.full((3, *shape), UNKNOWN, dtype=torch.uint8)
            features = self.eval()(trial_batch)
        if not isinstance(features, Tensor) or features.ndim != 2 or len(features) != 3:
            found = tuple(features.shape) if isinstance(features, Tensor) else type(features).__name__
            raise JobError(f"{name} should map B rows to features of shape (B, d). For 3 rows it gives {found}.")
        self.width = features.shape[1]
        self.train()

    def set_fast_path(self, enabled: bool) -> None:
        """Leave the user's module as it is: the `view` of many a network fails on channels-last tensors."""

    def forward(self, inputs: Tensor) -> Tensor:
        if self.standardise is None:
            return self.network(inputs.long())
        return self.network(self.standardise(inputs).contiguous())  # not channels-last, for the same reason
