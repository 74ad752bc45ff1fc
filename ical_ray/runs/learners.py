"""A job's `loss.*` and `train.*` keys → the learner and the stages that the loop drives."""

import math
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import torch

from ical_ray.config.job import Job, Train
from ical_ray.factories import make_importable
from ical_ray.losses.base import Loss, Setting
from ical_ray.losses.registry import loss_of
from ical_ray.models.classifier import Backbone
from ical_ray.models.words import TextBackbone
from ical_ray.pipelines.registry import pipeline_of
from ical_ray.pipelines.train_data import TrainData
from ical_ray.pipelines.views import StageViews
from ical_ray.tasks.registry import task_of
from ical_ray.training.devices import explaining_memory
from ical_ray.training.group import Group
from ical_ray.training.learner import Learner, Objective
from ical_ray.training.loader import BatchLoader, Stream
from ical_ray.training.loop import Stage
from ical_ray.training.optimizers import OptimizerConfig
from ical_ray.training.precision import has_native_bfloat16
from ical_ray.training.seeds import derive
from ical_ray.training.streamed_loader import StreamedLoader


def build_learner(job: Job, data: TrainData, group: Group) -> Learner:
    """Return the job's model with its loss and optimisers, as they are before the first step."""
    train = job.train
    make_importable(data.code)
    pipeline = pipeline_of(data.config, data.files)
    model = pipeline.initial_model(job, data, group)
    loss = _build_loss(job, data, model.head.in_features, group)

    rows = len(data.split.train)
    class_counts = task_of(data.config).class_counts(data.labels[data.split.train])
    if loss.starts_at_prior and model.head.bias is not None:
        prior = torch.tensor((class_counts + 0.5) / (rows + 1))
        model.head.bias.data = prior.logit().to(model.head.bias)
    objective = Objective(
        model,
        loss,
        job.loss.ical_lambda,
        class_weights=balanced_weights(class_counts) if job.loss.class_weights == "balanced" else None,
        augment=pipeline.augmentation(job),
        bfloat16=_trains_in_bfloat16(train, model.backbone, group.device),
    )
    return Learner(
        objective,
        OptimizerConfig(train.optimizer, train.learning_rate, train.weight_decay, train.momentum),
        group,
        word_config=_word_optimizer(train),
        rate_factors=pipeline.learning_rate_factors(job, model.backbone),
        schedule=train.schedule,
        max_norm=train.max_norm,
        fast=train.fast,
        compiled=train.compile,
    )


def build_stage(job: Job, data: TrainData, views: StageViews, group: Group) -> Stage:
    """Return a stage with the loader of its training rows."""
    rows = data.split.train
    inputs: Any = views.training(rows)
    targets = torch.from_numpy(task_of(data.config).targets(data.labels[rows]))
    loader_type = StreamedLoader if isinstance(inputs, Stream) else BatchLoader
    advice = "Set scaling.stream_above_mb=0 to stream them, and repeat the command."
    with explaining_memory(f"for the {len(rows):,} training rows, before any batch", advice):
        loader = loader_type(inputs, targets, job.train.batch_size, job.train.seed, group)
    return Stage(loader, job.train.epochs, views.name, views.rate_factor)


def explaining_batch_size(job: Job) -> AbstractContextManager[None]:
    """Surround a worker's training. The batch size changes the result, so a stored run cannot go on with another."""
    size = job.train.batch_size
    workers = job.scaling.workers or 1
    doing = f"in training, at a batch size of {size}"
    if workers > 1:
        doing += f" over {workers} workers"
    if size <= 2 * workers:  # the least that the loader gives each
        return explaining_memory(doing, "Set scaling.use_gpu=false, or choose a smaller model under a new name.")
    return explaining_memory(doing, f"Set train.batch_size={size // 2} or lower, under a new name.")


def balanced_weights(class_counts: np.ndarray) -> torch.Tensor:
    """Return N / (K · nⱼ): every class weighs the same in all, and the mean weight of a row is 1."""
    weights = class_counts.sum() / (len(class_counts) * class_counts.clip(min=1))
    return torch.tensor(weights, dtype=torch.float32)


def _build_loss(job: Job, data: TrainData, width: int, group: Group) -> Loss:
    steps = job.epochs * math.ceil(len(data.split.train) / job.train.batch_size)
    setting = Setting(len(data.config.classes), width, steps, job.loss.margin, data.config.head_scale, group.sum)
    with torch.random.fork_rng(devices=[]):  # a user's loss may have weights of its own
        torch.default_generator.manual_seed(derive(job.train.seed, "loss"))
        return loss_of(job.loss.name, data.config.task)(setting, **job.loss.args)


def _trains_in_bfloat16(train: Train, backbone: Backbone, device: torch.device) -> bool:
    if device.type == "cpu" and any(isinstance(layer, torch.jit.ScriptModule) for layer in backbone.modules()):
        return False  # `SafeConvolutions` cannot see into TorchScript
    if device.type == "cpu" and isinstance(backbone, TextBackbone):
        return False  # its fast path is written for one type
    return train.precision == "bfloat16" or (train.precision == "auto" and has_native_bfloat16(device))


def _word_optimizer(train: Train) -> OptimizerConfig:
    learning_rate = train.word_learning_rate or train.learning_rate
    if train.word_optimizer:
        return OptimizerConfig(train.word_optimizer, learning_rate)
    return OptimizerConfig(train.optimizer, learning_rate, momentum=train.momentum)
