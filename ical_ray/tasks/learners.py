"""A job's `loss.*` and `train.*` keys → the learner that the loop drives."""

from ical_ray.config.job import Job, Train
from ical_ray.losses.table import LOSSES
from ical_ray.tasks.examples import Examples
from ical_ray.training.group import Group
from ical_ray.training.learner import Learner, Objective
from ical_ray.training.optimizers import Rule


def build_learner(job: Job, examples: Examples, group: Group) -> Learner:
    train = job.train
    model = examples.blueprint.build(train.seed, examples.pretrained)
    objective = Objective(model, LOSSES[job.loss.name](**job.loss.args), job.loss.ical_lambda)
    rule = Rule(train.optimizer, train.learning_rate, train.weight_decay, train.momentum)
    return Learner(objective, rule, group, word_rule=_word_rule(train), max_norm=train.max_norm, fast=train.fast)


def _word_rule(train: Train) -> Rule:
    rate = train.word_learning_rate or train.learning_rate
    return (
        Rule(train.word_optimizer, rate)
        if train.word_optimizer
        else Rule(train.optimizer, rate, momentum=train.momentum)
    )
