"""A user's own loss. docs/own-code.md has the contract."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from ical_ray.errors import JobError
from ical_ray.factories import blamed_on, call_factory
from ical_ray.losses.base import Loss, Outputs, Setting


class OwnLoss(Loss):
    """Wraps the user's loss. `loss_of` makes a subclass for each `name`."""

    name: str

    def __init__(self, setting: Setting, /, **args: Any) -> None:
        super().__init__(setting)
        self.own = call_factory(self.name, setting, args)  # checkpoints name its weights `loss.own.*`

    def forward(self, outputs: Outputs, labels: Tensor) -> Tensor:
        return self.own(outputs, labels)

    def try_out(self, multi_label: bool) -> None:
        """Run the loss on a few random rows, and refuse one that fails or that would train with a wrong weight."""
        rows = 5
        classes = self.setting.classes
        generator = torch.Generator().manual_seed(0)
        features = torch.randn(rows, self.setting.width, generator=generator).requires_grad_()
        vectors = torch.randn(classes, self.setting.width, generator=generator) / self.setting.width
        labels = torch.arange(rows) % classes
        with blamed_on(self.name), torch.enable_grad():
            outputs = Outputs(features, features @ vectors.requires_grad_().T, vectors)
            losses = self(outputs, F.one_hot(labels, classes).bool() if multi_label else labels)
        if not isinstance(losses, Tensor) or losses.shape != (rows,):
            found = f"the shape {tuple(losses.shape)}" if isinstance(losses, Tensor) else type(losses).__name__
            raise JobError(
                f"{self.name} should give each row's loss, of shape (B,). For {rows} rows it gives {found}. "
                "With torch's own losses, pass reduction='none'."
            )
        if not losses.requires_grad:
            raise JobError(f"{self.name} gives a loss without a gradient. Compute it from `outputs`, with torch.")
