"""A job's `loss.*` and `train.*` keys → the learner that the loop drives."""

import numpy as np
import torch

from ical_ray.config.job import Job, Train
from ical_ray.data.dataset import PRESENT
from ical_ray.factories import make_importable
from ical_ray.losses.base import Setting
from ical_ray.losses.registry import loss_of
from ical_ray.models.classifier import Backbone, Head
from ical_ray.pipelines.hcp.boxes import last_pooling
from ical_ray.pipelines.hcp.model import HypothesisClassifier
from ical_ray.pipelines.model_config import ImageInputs
from ical_ray.pipelines.stages import views_of
from ical_ray.pipelines.train_data import TrainData
from ical_ray.training.augment import Augment
from ical_ray.training.group import Group
from ical_ray.training.learner import Learner, Objective
from ical_ray.training.loader import for_each_row
from ical_ray.training.optimizers import OptimizerConfig
from ical_ray.training.precision import has_native_bfloat16
from ical_ray.training.seeds import derive

CENTRE_ROWS = 64  # where each costs a pass through the network


def build_learner(job: Job, examples: TrainData, group: Group) -> Learner:
    train, model_config = job.train, examples.model_config
    make_importable(examples.code)
    cached_width = examples.inputs.shape[-1] if job.model.freeze else None
    model = model_config.build(train.seed, examples.pretrained, examples.weights, cached_width)

    labels, classes = examples.labels[examples.split.train], len(model_config.classes)
    steps = job.epochs * -(-len(labels) // train.batch_size)
    setting = Setting(classes, model.backbone.width, steps, job.loss.margin, model_config.head_scale, group.sum)
    with torch.random.fork_rng(devices=[]):  # a user's loss may have weights of its own
        torch.default_generator.manual_seed(derive(train.seed, "loss"))
        loss = loss_of(job.loss.name, labels.ndim == 2)(setting, **job.loss.args)
    if loss.starts_at_prior and model.head.bias is not None:
        model.head.bias.data = torch.tensor(((labels == PRESENT).sum(axis=0) + 0.5) / (len(labels) + 1)).logit().float()
    if examples.alive is not None and not examples.alive.all():
        _keep_out_of_dead_features(model.head, torch.tensor(examples.alive), group)
    if isinstance(model, HypothesisClassifier) and model.settings.normalise:
        _find_centre(model.to(group.device), job, examples, group)
    augments = isinstance(model_config.inputs, ImageInputs) and train.augment != "none"
    objective = Objective(
        model,
        loss,
        job.loss.ical_lambda,
        class_weights=balanced_weights(labels, classes) if job.loss.class_weights == "balanced" else None,
        augment=Augment(train.augment, model_config.inputs.mean) if augments else None,  # type: ignore[union-attr]
        bfloat16=_trains_in_bfloat16(train, model.backbone, group.device),
    )
    return Learner(
        objective,
        OptimizerConfig(train.optimizer, train.learning_rate, train.weight_decay, train.momentum),
        group,
        word_config=_word_config(train),
        rate_factors=_rate_factors(model.backbone, train),
        schedule=train.schedule,
        max_norm=train.max_norm,
        fast=train.fast,
        compiled=train.compile,
    )


def balanced_weights(labels: np.ndarray, classes: int) -> torch.Tensor:
    """N / (K · nⱼ): every class weighs the same in all, and the mean weight of a row is 1."""
    return torch.tensor(
        len(labels) / (classes * np.bincount(labels, minlength=classes).clip(min=1)), dtype=torch.float32
    )


def _trains_in_bfloat16(train: Train, backbone: Backbone, device: torch.device) -> bool:
    if device.type == "cpu" and any(isinstance(layer, torch.jit.ScriptModule) for layer in backbone.modules()):
        return False  # `SafeConvolutions` cannot see into TorchScript
    return train.precision == "bfloat16" or (train.precision == "auto" and has_native_bfloat16(device))


def _keep_out_of_dead_features(head: Head, alive: torch.Tensor, group: Group) -> None:
    """A feature that is always zero, as three of all-MiniLM-L6-v2's are, gives the loss no hold on its weights.

    Under Adam, the ICAL term would then be met by growing those alone, which changes every angle and no prediction.
    """
    head.weight.data *= alive
    head.weight.register_hook(alive.to(group.device).mul)


def _find_centre(model: HypothesisClassifier, job: Job, examples: TrainData, group: Group) -> None:
    """The mean of what the head will meet in the last stage, as the backbone is at the start."""
    rows = examples.split.train
    inputs = views_of(job, examples)[0][-1].training(
        rows if job.model.freeze else rows[:: -(-len(rows) // CENTRE_ROWS)]
    )
    means = for_each_row(
        model, lambda batch: model.head_inputs(model.features(batch)).mean(dim=1), inputs, model.centre.shape, group
    )
    model.centre.copy_(means.mean(dim=0))


def _rate_factors(backbone: Backbone, train: Train) -> dict[torch.Tensor, float]:
    if train.encoder_rate_factor:
        return dict.fromkeys(backbone.parameters(), train.encoder_rate_factor)
    factors, factor, boundary = dict[torch.Tensor, float](), train.conv_rate_factor, last_pooling(backbone)
    for layer in backbone.modules():
        factor = train.fc_rate_factor if layer is boundary else factor
        factors |= dict.fromkeys(layer.parameters(recurse=False), factor or 1.0)
    return factors


def _word_config(train: Train) -> OptimizerConfig:
    rate = train.word_learning_rate or train.learning_rate
    if train.word_optimizer:
        return OptimizerConfig(train.word_optimizer, rate)
    return OptimizerConfig(train.optimizer, rate, momentum=train.momentum)
