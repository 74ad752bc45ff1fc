"""The tuned path equals the plain form. In float32 the two part by rounding, so these tests use float64."""

import pytest
import torch

from benchmarks.text_cnn import PlainCNN, plain_step
from ical_ray.training.optimizers import OptimizerConfig
from ical_ray.training.optimizers.rowwise import RowwiseOptimizer
from tests.support import learners
from tests.support.learners import ADADELTA, ADAGRAD, SGD, TEXT_BACKBONES, assert_same_weights, take_steps


def test_tuned_cnn_equals_embedding_conv1d_and_torchs_adadelta_after_200_steps():
    tuned = learners.learner("cnn-rand", dropout=0.5)
    plain = PlainCNN(learners.WORDS, learners.CLASSES, dim=8, maps=6).double()

    def in_torchs_layout():
        network = tuned.model.backbone
        weights = {f"head.{name}": value for name, value in tuned.model.head.state_dict().items()}
        for i, (filters, bias) in enumerate(zip(network.filters, network.bias.chunk(3), strict=True)):
            weights |= {f"convolutions.{i}.weight": filters.permute(1, 2, 0), f"convolutions.{i}.bias": bias}
        return weights | {"embedding.weight": network.words.weight}

    plain.load_state_dict(in_torchs_layout())
    start = plain.embedding.weight.clone()
    take_steps(tuned.step, range(50))
    take_steps(plain_step(plain, ical_lambda=0.1), range(50))
    assert (plain.embedding.weight - start).abs().max() > 0.05
    torch.testing.assert_close(in_torchs_layout(), dict(plain.state_dict()), rtol=0, atol=1e-9)


@pytest.mark.parametrize("name", TEXT_BACKBONES)
@pytest.mark.parametrize("rule", [ADADELTA, ADAGRAD, SGD], ids=lambda rule: rule.name)
def test_every_backbone_and_rowwise_rule_equals_its_plain_form(name, rule):
    tuned, plain = (learners.learner(name, rule, dropout=0.5, fast=fast) for fast in (True, False))
    for each in tuned, plain:
        take_steps(each.step, range(10))
    assert_same_weights(tuned, plain)
    assert not tuned.model.backbone.words.weight[:2].any()


@pytest.mark.parametrize(
    ("rule", "rowwise"),
    [
        (ADADELTA, True),
        (ADAGRAD, True),
        (SGD, True),
        (OptimizerConfig("sgd", 0.1, momentum=0.9), False),
        (OptimizerConfig("adadelta", 1.0, weight_decay=0.1), False),
        (OptimizerConfig("adamw", 0.01), False),
    ],
)
def test_updates_are_rowwise_only_where_that_is_exact(rule, rowwise):
    tuned, plain = (learners.learner("cnn-rand", rule, fast=fast) for fast in (True, False))
    assert isinstance(tuned.optimizers.parts[1], RowwiseOptimizer) is rowwise
    for each in tuned, plain:
        take_steps(each.step, range(3))
    assert_same_weights(tuned, plain)


def test_static_word_vectors_never_move():
    static = learners.learner("cnn-static")
    take_steps(static.step, range(2))
    assert torch.equal(static.model.backbone.words.weight, learners.classifier("cnn-static").backbone.words.weight)


@pytest.mark.parametrize("rule", [ADADELTA, ADAGRAD, SGD], ids=lambda rule: rule.name)
def test_either_form_resumes_from_the_others_state(rule):
    unbroken, current = learners.learner("cnn-rand", rule), learners.learner("cnn-rand", rule)
    take_steps(unbroken.step, range(4))
    for epoch, fast in enumerate([True, True, False, True]):
        saved, current = current.tensors(), learners.learner("cnn-rand", rule, fast=fast)
        current.restore(saved)
        take_steps(current.step, [epoch])
    assert_same_weights(current, unbroken)


@pytest.mark.parametrize("rule", [learners.MOMENTUM, OptimizerConfig("adamw", 0.01, 0.1)], ids=lambda rule: rule.name)
def test_channels_last_and_fused_optimisers_equal_the_plain_form(rule):
    tuned, plain = (learners.image_learner("resnet-20", "softmax", rule, fast=fast) for fast in (True, False))
    for each in tuned, plain:
        take_steps(each.step, range(3), data=learners.images)
    assert tuned.model.backbone.layers[1].weight.is_contiguous(memory_format=torch.channels_last)
    assert_same_weights(tuned, plain)
