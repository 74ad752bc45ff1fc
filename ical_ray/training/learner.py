"""A model with its loss and its optimisers: everything that one step changes."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from ical_ray.losses.base import Outputs
from ical_ray.losses.ical import ical_penalty
from ical_ray.models.classifier import Classifier
from ical_ray.models.words import TextBackbone
from ical_ray.training.feed import Batch
from ical_ray.training.group import Group
from ical_ray.training.optimizers import Optimizers, Rule


class Objective(nn.Module):
    """Owns every parameter, the loss's too, so that DDP and checkpoints see them all."""

    def __init__(self, model: Classifier, loss: nn.Module, ical_lambda: float = 0.0) -> None:
        super().__init__()
        self.model, self.loss, self.ical_lambda = model, loss, ical_lambda

    def forward(self, inputs: Tensor, labels: Tensor, row_weight: float) -> Tensor:
        """Eq. 8, with each row's loss weighted by `row_weight`."""
        features = self.model.backbone(inputs)[: len(labels)]
        outputs = Outputs(features, self.model.head(features), self.model.class_vectors)
        loss = row_weight * self.loss(outputs, labels)
        if self.ical_lambda:
            loss = loss + self.ical_lambda * ical_penalty(outputs.class_vectors)
        return loss


class Learner:
    def __init__(
        self,
        objective: Objective,
        rule: Rule,
        group: Group,
        *,
        word_rule: Rule | None = None,
        max_norm: float = 0.0,
        fast: bool = True,
    ) -> None:
        self.objective, self.model = objective.to(group.device), objective.model
        self.group, self.max_norm = group, max_norm
        if isinstance(self.model.backbone, TextBackbone):
            self.model.backbone.fast = fast
        # Before DDP, which must not see a word table that is updated row by row.
        self.optimizers = Optimizers(objective, rule, word_rule, group, fast)
        self.synchronised: nn.Module = objective
        if group.size > 1:
            self.synchronised = DistributedDataParallel(objective, gradient_as_bucket_view=True)

    def step(self, batch: Batch) -> Tensor:
        """One update. Returns a loss whose mean over the ranks is the global batch's."""
        # DDP averages over ranks. So the rows add up to their global mean, and the ICAL term counts once.
        loss = self.synchronised(batch.inputs, batch.labels, self.group.size / batch.global_rows)
        loss.backward()
        self.optimizers.step()
        if self.max_norm:
            with torch.no_grad():
                self.model.class_vectors.renorm_(p=2, dim=0, maxnorm=self.max_norm)
        return loss.detach()

    def tensors(self) -> dict[str, dict[str, Tensor]]:
        return {"weights": self.objective.state_dict(), "optimizers": self.optimizers.tensors()}

    def restore(self, tensors: Mapping[str, Mapping[str, Tensor]]) -> None:
        self.objective.load_state_dict(tensors["weights"])
        self.optimizers.restore(tensors.get("optimizers", {}))
