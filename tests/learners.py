"""Tiny float64 learners on random texts. Only torch is needed, so the CUDA tests run where Ray is not installed."""

import torch

from ical_ray.losses.softmax import Softmax
from ical_ray.models.classifier import Classifier
from ical_ray.models.table import BACKBONES
from ical_ray.models.words import Words
from ical_ray.training.feed import Feed
from ical_ray.training.group import Group
from ical_ray.training.learner import Learner, Objective
from ical_ray.training.optimizers import Rule

WORDS, CLASSES, MAX_TOKENS = 200, 3, 40
TEXT_BACKBONES = {
    "cnn-rand": {"maps": 6},
    "cnn-static": {"maps": 6},
    "dcnn": {"maps": (2, 3)},
    "lstm": {"hidden": 7},
    "bilstm": {"hidden": 7},
}
ADADELTA, ADAGRAD, SGD = Rule("adadelta", 1.0), Rule("adagrad", 0.05), Rule("sgd", 0.1)


def texts(rows, seed=0):
    """Of every length from empty to full, with frequent and rare words. The first word gives the class away."""
    generator = torch.Generator().manual_seed(seed)
    labels = torch.randint(CLASSES, (rows,), generator=generator)
    tokens = 5 + (torch.rand(rows, MAX_TOKENS, generator=generator) ** 3 * (WORDS - 5)).long()
    tokens[:, 0] = 2 + labels
    lengths = 1 + (torch.rand(rows, generator=generator) ** 3 * MAX_TOKENS).long()
    lengths[:3] = torch.tensor([0, 3, MAX_TOKENS])
    return tokens * (torch.arange(MAX_TOKENS) < lengths[:, None]), labels


def classifier(name, dropout=0.0):
    torch.manual_seed(0)
    backbone = BACKBONES["text"][name](Words(WORDS), dim=8, dropout=dropout, **TEXT_BACKBONES[name])
    return Classifier(backbone, CLASSES).double()


def learner(name, rule=ADADELTA, group=None, dropout=0.0, **settings):
    return Learner(Objective(classifier(name, dropout), Softmax(), 0.1), rule, group or Group(), max_norm=3, **settings)


def take_steps(step, epochs, group=None, rows=61):
    """61 rows in batches of 20 leave a last batch of one row, and so a second rank with none."""
    feed = Feed(*texts(rows), batch_size=20, seed=0, group=group or Group())
    for epoch in epochs:
        for number, batch in enumerate(feed.batches(epoch)):
            torch.manual_seed(100 * epoch + number)
            step(batch)


def assert_same_weights(first, second):
    torch.testing.assert_close(first.model.state_dict(), second.model.state_dict(), rtol=0, atol=1e-9)
