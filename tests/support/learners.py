"""Tiny learners on random texts and images. Only torch is needed, so the CUDA tests run without Ray."""

import torch

from ical_ray.losses.base import Setting
from ical_ray.losses.registry import LOSSES
from ical_ray.losses.softmax import Softmax
from ical_ray.models.classifier import Classifier, Head
from ical_ray.models.pixels import Pixels
from ical_ray.models.registry import BACKBONES
from ical_ray.models.words import Words
from ical_ray.training.augment import Augment
from ical_ray.training.group import Group
from ical_ray.training.learner import Learner, Objective
from ical_ray.training.loader import BatchLoader
from ical_ray.training.optimizers import OptimizerConfig

WORDS, CLASSES, MAX_TOKENS = 200, 3, 40
TEXT_BACKBONES = {
    "cnn-rand": {"maps": 6},
    "cnn-static": {"maps": 6},
    "dcnn": {"maps": (2, 3)},
    "dcnn on whole vectors": {"maps": (5, 3), "span": "vector"},
    "lstm": {"hidden": 7},
    "bilstm": {"hidden": 7},
}
SOFTMAX = Softmax(Setting(CLASSES, width=1, steps=1))
ADADELTA, ADAGRAD, SGD = OptimizerConfig("adadelta", 1.0), OptimizerConfig("adagrad", 0.05), OptimizerConfig("sgd", 0.1)
MOMENTUM = OptimizerConfig("sgd", 0.02, 1e-4, 0.9)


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
    arguments = TEXT_BACKBONES[name] | ({"input_dropout": dropout} if name.startswith("dcnn") else {})
    backbone = BACKBONES["text"][name.split()[0]](Words(WORDS), dim=8, dropout=dropout, **arguments)
    return Classifier(backbone, Head(backbone.width, CLASSES)).double()


def learner(name, rule=ADADELTA, group=None, dropout=0.0, **settings):
    return Learner(Objective(classifier(name, dropout), SOFTMAX, 0.1), rule, group or Group(), max_norm=3, **settings)


def take_steps(step, epochs, group=None, rows=61, data=texts):
    """61 rows in batches of 20 leave a last batch of one row, and so a second rank with none."""
    loader = BatchLoader(*data(rows), batch_size=20, seed=0, group=group or Group())
    for epoch in epochs:
        for number, batch in enumerate(loader.batches(epoch)):
            torch.manual_seed(100 * epoch + number)
            step(batch)


def assert_same_weights(first, second):
    torch.testing.assert_close(first.model.state_dict(), second.model.state_dict(), rtol=0, atol=1e-9)


def images(rows):
    generator = torch.Generator().manual_seed(0)
    labels = torch.randint(CLASSES, (rows,), generator=generator)
    return (torch.randint(128, (rows, 8, 8, 3), generator=generator) + 60 * labels.view(-1, 1, 1, 1)).byte(), labels


def image_learner(name, loss, rule=MOMENTUM, group=None, augment=None, bfloat16=False, **settings):
    torch.manual_seed(0)
    group, pixels = group or Group(), Pixels(8, 8, [0.5] * 3, [0.25] * 3)
    backbone = BACKBONES["image"][name](pixels, **({"dropout": 0} if name == "small-cnn" else {"depth": 8}))
    model = Classifier(backbone, Head(backbone.width, CLASSES, "cosine" if loss.endswith("face") else "bias-free"))
    setting = Setting(CLASSES, backbone.width, steps=40, margin=2, scale=30, sum_over_ranks=group.sum)
    augment = augment and Augment(augment, pixels.mean)
    objective = Objective(model, LOSSES["single-label"][loss](setting), 1.0, augment=augment, bfloat16=bfloat16)
    return Learner(objective if bfloat16 else objective.double(), rule, group, **settings)
