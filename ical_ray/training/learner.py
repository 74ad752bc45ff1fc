"""A model with its loss and its optimisers: everything that one step changes."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.graph import get_gradient_edge
from torch.nn.parallel import DistributedDataParallel

from ical_ray.losses.base import Outputs
from ical_ray.losses.ical import ical_penalty
from ical_ray.models.classifier import Classifier
from ical_ray.models.linear import set_fast_linears
from ical_ray.training.devices import move_model
from ical_ray.training.group import Group
from ical_ray.training.loader import Batch
from ical_ray.training.optimizers import OptimizerConfig, Optimizers
from ical_ray.training.precision import SafeConvolutions
from ical_ray.training.schedules import SCHEDULES


class Objective(nn.Module):
    """Owns every parameter and buffer, the loss's too, so that DDP and checkpoints see them all."""

    class_weights: Tensor | None

    def __init__(
        self,
        model: Classifier,
        loss: nn.Module,
        ical_lambda: float = 0.0,
        *,
        class_weights: Tensor | None = None,
        augment: nn.Module | None = None,
        bfloat16: bool = False,
    ) -> None:
        super().__init__()
        self.model = model
        self.loss = loss
        self.ical_lambda = ical_lambda
        self.augment = augment or nn.Identity()
        self.in_bfloat16 = bfloat16
        self.register_buffer("class_weights", class_weights, persistent=False)

    def forward(self, inputs: Any, labels: Tensor, row_weight: float) -> Tensor:
        """Return the ICAL paper's Eq. 8, with each row's loss weighted by `row_weight`."""
        head = self.model.head
        device = labels.device
        inputs = self.augment(inputs)
        # Only the backbone may round: the head, the angles and the loss keep the weights' precision.
        with torch.autocast(device.type, torch.bfloat16, enabled=self.in_bfloat16), self._convolution_guard(device):
            features = self.model.features(inputs)
        features = features[: len(labels)].to(head.weight.dtype)  # without the batch's padding
        outputs = Outputs(features, self.model.logits(features), head.class_vectors)
        row_losses = self.loss(outputs, labels)
        weights = row_losses.new_ones(len(labels)) if self.class_weights is None else self.class_weights[labels]
        loss = row_weight * (row_losses * weights).sum()
        member_loss = self.model.member_loss(inputs, labels, weights)
        if member_loss is not None:  # it adds its gradient, and leaves the loss that is reported the head's
            loss = loss + row_weight * (member_loss - member_loss.detach())
        if self.ical_lambda:
            loss = loss + self.ical_lambda * ical_penalty(head.weight)
        return loss

    def backward(self, loss: Tensor) -> None:
        """Run `loss.backward()`, with the same guard on the layers that activation checkpointing runs again."""
        with self._convolution_guard(loss.device):
            # Given the tensor itself, torch would leave the guard for the length of the call.
            torch.autograd.backward(get_gradient_edge(loss), torch.ones_like(loss))

    def _convolution_guard(self, device: torch.device) -> AbstractContextManager[Any]:
        is_needed = self.in_bfloat16 and device.type == "cpu" and self.model.backbone.may_convolve
        return SafeConvolutions() if is_needed else nullcontext()


class Learner:
    """Trains an objective one step at a time, on one rank. `rule` configures the optimiser."""

    def __init__(
        self,
        objective: Objective,
        rule: OptimizerConfig,
        group: Group,
        *,
        word_config: OptimizerConfig | None = None,
        rate_factors: Mapping[Tensor, float] | None = None,
        schedule: str = "constant",
        max_norm: float = 0.0,
        fast: bool = True,
        compiled: bool = False,
    ) -> None:
        move_model(objective, group.device)
        self.objective = objective
        self.model = objective.model
        self.group = group
        self.schedule = SCHEDULES[schedule]
        self.max_norm = max_norm
        self.model.backbone.set_fast_path(fast)
        if self.model.neck is not None:
            set_fast_linears(self.model.neck, fast)
        if fast and group.size == 1 and group.device.type == "cpu":
            self.model.backbone.use_sparse_gradients()
        if compiled:
            self.model.backbone.compile()
        self.build_optimizers = partial(Optimizers, objective, rule, word_config, group, fast, rate_factors)
        # Before DDP, which must not see a word table that is updated row by row.
        self.optimizers = self.build_optimizers()
        self.synchronised: nn.Module = objective
        if group.size > 1:
            # BatchNorm's statistics stay on each rank until `share_statistics`, which saves an exchange a step.
            self.synchronised = DistributedDataParallel(
                objective,
                gradient_as_bucket_view=True,
                forward_sync_buffers=False,
                find_unused_parameters=self.model.backbone.may_skip_parameters,
            )

    def step(self, batch: Batch, done: float = 0.0, rate_factor: float = 1.0) -> Tensor:
        """Take one step, when the fraction `done` of a stage is over, and return this rank's loss.

        The mean of the ranks' losses is the global batch's loss.
        """
        # DDP averages over ranks. So the rows add up to their global mean, and the ICAL term counts once.
        row_weight = self.group.size / batch.global_rows
        loss = self.synchronised(batch.inputs, batch.labels, row_weight)
        self.optimizers.after_forward()
        self.objective.backward(loss)
        self.optimizers.step(rate_factor * self.schedule(done))
        # Autocast keeps its rounded copies of the weights until the outermost of its blocks ends, even a disabled one.
        torch.clear_autocast_cache()
        if self.max_norm:
            with torch.no_grad():
                self.model.head.weight.renorm_(p=2, dim=0, maxnorm=self.max_norm)
        return loss.detach()

    def forget_momentum(self) -> None:
        """Reset the optimisers' state."""
        self.optimizers = self.build_optimizers()

    def share_statistics(self) -> None:
        """Give every rank rank 0's running statistics, so that all score with the model that it will save."""
        for buffer in self.model.buffers():
            self.group.broadcast(buffer)

    def tensors(self) -> dict[str, dict[str, Tensor]]:
        """Return what a checkpoint stores: the weights and the optimisers' state."""
        return {"weights": self.objective.state_dict(), "optimizers": self.optimizers.tensors()}

    def restore(self, tensors: Mapping[str, Mapping[str, Tensor]]) -> None:
        self.objective.load_state_dict(tensors["weights"])
        self.optimizers.restore(tensors.get("optimizers", {}))
