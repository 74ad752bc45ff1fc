"""A job's `loss.*` and `train.*` keys → the learner that the loop drives."""

import numpy as np
import torch

from ical_ray.config.job import Job, Train
from ical_ray.losses.base import Setting
from ical_ray.losses.table import LOSSES
from ical_ray.models.classifier import CachedFeatures
from ical_ray.tasks.blueprint import ImageInputs
from ical_ray.tasks.examples import Examples
from ical_ray.training.augment import Augment
from ical_ray.training.group import Group
from ical_ray.training.learner import Learner, Objective
from ical_ray.training.optimizers import Rule
from ical_ray.training.precision import has_native_bfloat16


def build_learner(job: Job, examples: Examples, group: Group) -> Learner:
    train, blueprint = job.train, examples.blueprint
    model = blueprint.build(train.seed, examples.pretrained, examples.weights)
    if job.model.freeze:
        model.backbone = CachedFeatures(model.backbone.width)

    labels, classes = examples.labels[examples.split.train], len(blueprint.classes)
    steps = train.epochs * -(-len(labels) // train.batch_size)
    setting = Setting(classes, model.backbone.width, steps, job.loss.margin, blueprint.head_scale, group.sum)
    augments = isinstance(blueprint.inputs, ImageInputs) and train.augment != "none"
    objective = Objective(
        model,
        LOSSES[job.loss.name](setting, **job.loss.args),
        job.loss.ical_lambda,
        class_weights=balanced_weights(labels, classes) if job.loss.class_weights == "balanced" else None,
        augment=Augment(train.augment, blueprint.inputs.mean) if augments else None,  # type: ignore[union-attr]
        bfloat16=train.precision == "bfloat16" or (train.precision == "auto" and has_native_bfloat16(group.device)),
    )
    return Learner(
        objective,
        Rule(train.optimizer, train.learning_rate, train.weight_decay, train.momentum),
        group,
        word_rule=_word_rule(train),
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


def _word_rule(train: Train) -> Rule:
    rate = train.word_learning_rate or train.learning_rate
    if train.word_optimizer:
        return Rule(train.word_optimizer, rate)
    return Rule(train.optimizer, rate, momentum=train.momentum)
