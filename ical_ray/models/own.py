"""A user's own module as a backbone. docs/own-code.md has the contract."""

from typing import Any

import torch
from torch import Tensor, nn

from ical_ray.errors import JobError
from ical_ray.factories import blamed_on, built_by
from ical_ray.models.classifier import Backbone
from ical_ray.models.pixels import Pixels, Standardise
from ical_ray.models.reserved import UNKNOWN
from ical_ray.models.words import Words


class OwnBackbone(Backbone):
    """Hands on word numbers (B, T) as int64, or standardised images (B, C, H, W)."""

    may_skip_parameters = True

    def __init__(self, name: str, inputs: Words | Pixels, /, **args: Any) -> None:
        super().__init__()
        self.standardise = Standardise(inputs) if isinstance(inputs, Pixels) else None
        self.network = built_by(name, inputs, args)
        if not isinstance(self.network, nn.Module):
            raise JobError(f"{name} should give a torch.nn.Module, and gives {type(self.network).__name__}.")
        shape = (inputs.height, inputs.width, inputs.channels) if isinstance(inputs, Pixels) else (inputs.length,)
        with blamed_on(name), torch.no_grad():
            features = self.eval()(torch.full((3, *shape), UNKNOWN, dtype=torch.uint8))
        if not isinstance(features, Tensor) or features.ndim != 2 or len(features) != 3:
            found = tuple(features.shape) if isinstance(features, Tensor) else type(features).__name__
            raise JobError(f"{name} should map B rows to features of shape (B, d). For 3 rows it gives {found}.")
        self.width = features.shape[1]
        self.train()

    def forward(self, inputs: Tensor) -> Tensor:
        # Not channels-last, on which the `view` of many a network fails.
        return self.network(self.standardise(inputs).contiguous() if self.standardise else inputs.long())
