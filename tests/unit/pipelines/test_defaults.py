"""The defaults that complete a job, and the keys that are refused."""

import re

import pytest

from ical_ray import JobError
from ical_ray.config.given import given_keys
from ical_ray.config.keys import keys_of
from ical_ray.pipelines.images.spec import DEFAULT_MODEL as IMAGE_ENCODER
from ical_ray.pipelines.text_encoder.spec import DEFAULT_MODEL as TEXT_ENCODER
from ical_ray.runs.resolved_job import resolve_job
from tests.support.samples import (
    completed_job,
)


def job(*overrides, modality="text"):
    keys = given_keys({"data.name": "mr" if modality == "text" else "cifar10"}, overrides)
    return completed_job(keys, modality)


def test_an_empty_override_restores_the_default():
    assert job("train.epochs=2", "train.epochs=").train.epochs == 25


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.epoch=3", "Unknown key train.epoch. Did you mean train.epochs?"),
        ("train.lr=1", "Did you mean train.learning_rate?"),
        ("model.args.windows=3", "should be a list, as in [3]"),
        ("tracking=http://me:secret@host", "cannot be 'http://host'"),
        ("epochs=3", "Did you mean train.epochs?"),
        ("train.workers=2", "Did you mean scaling.workers?"),
        ("los.lamda=1", "Did you mean loss.lambda?"),
        ("model.args.dropot=0", "Did you mean model.args.dropout?"),
        ("model.name=cnn-rnd", "Did you mean cnn-rand?"),
        ("loss.name=icl", "Did you mean ical?"),
        ("loss.args.x=1", "Unknown key loss.args.x"),
        ("model=lstm", "model is a group of keys"),
        ("train.epochs", "Expected key=value"),
        ("train.epochs=0", "train.epochs cannot be '0': it should be greater than 0"),
        ("train.epochs=2.5", "should be a valid integer"),
        ("train.epochs=[", "train.epochs cannot be '['"),
        ("loss.lambda=nan", "should be a finite number"),
        ("loss.lambda=-1", "greater than or equal to 0"),
        ("model.args.maps=many", "model.args.maps cannot be 'many'"),
        ("train.optimizer=adam", "'adamw'"),
        ("train.momentum=0.9", "train.momentum is for train.optimizer=sgd"),
        ("name=../x", "should name one folder"),
        ("model.name=cnn-static", "Set model.vectors"),
    ],
)
def test_a_mistake_names_the_key_and_the_remedy(override, message):
    with pytest.raises(JobError, match=re.escape(message)):
        job(override)


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ([], {"train.optimizer": "adadelta", "train.batch_size": 50, "train.epochs": 25, "train.max_norm": 3}),
        ([], {"model.args.windows": [3, 4, 5], "model.args.maps": 150, "data.max_tokens": 40, "loss.lambda": 0}),
        (["loss.name=ical"], {"loss.lambda": 0.1}),
        (["loss.name=ical", "loss.lambda=0"], {"loss.lambda": 0}),
        (["model.name=lstm"], {"train.optimizer": "adagrad", "train.learning_rate": 0.05, "train.batch_size": 25}),
        (["model.name=bilstm"], {"train.word_optimizer": "sgd", "train.word_learning_rate": 0.1}),
        (["model.name=lstm", "train.optimizer=adamw"], {"train.learning_rate": 1e-3, "train.word_optimizer": None}),
        (["model.name=dcnn", "model.args.span=rows"], {"model.args.windows": [7, 5], "model.args.maps": [6, 14]}),
        (
            ["model.name=dcnn", "model.args.span=rows", "data.name=trec"],
            {"model.args.windows": [8], "model.args.dim": 32},
        ),
    ],
)
def test_defaults_are_the_papers(overrides, expected):
    keys = keys_of(job(*overrides))
    assert {key: keys.get(key) for key in expected} == expected


def test_a_dcnn_spans_whole_vectors_unless_its_job_is_of_format_1():
    now, then = (job("model.name=dcnn", f"data.rules_version={version}") for version in (2, 1))
    assert (now.model.args["span"], now.model.args["maps"], now.train.optimizer) == ("vector", [100, 100], "adagrad")
    assert (then.model.args["span"], then.model.args["maps"], then.model.args["input_dropout"]) == ("rows", [6, 14], 0)
    assert (then.train.optimizer, then.train.epochs, then.train.weight_decay) == ("adadelta", 25, 0)


@pytest.mark.parametrize(
    ("model", "optimizer", "expected"), [("resnet-20", "adamw", (0, 0.01)), ("small-cnn", "sgd", (0.9, 5e-4))]
)
def test_momentum_and_decay_follow_the_optimiser(model, optimizer, expected):
    train = job(f"model.name={model}", f"train.optimizer={optimizer}", modality="image").train
    assert (train.momentum, train.weight_decay) == expected


def test_lambda_for_images():
    assert job("loss.name=ical", modality="image").loss.ical_lambda == 1


@pytest.mark.parametrize(("text", "meant"), [("false", False), ("no", False), ("0", False), ("True", True)])
@pytest.mark.parametrize("task", ["single-label", "multi-label"])
def test_a_text_for_pretrained_chooses_the_defaults_of_what_it_means(text, meant, task):
    def defaults(value):
        completed = completed_job(given_keys({"data.path": "x", "model.args.pretrained": value}), "image", task)
        return completed.train, completed.hypotheses, completed.model.freeze

    assert defaults(text) == defaults(meant) != defaults(not meant)


def test_a_study_that_was_stored_with_such_a_text_keeps_its_recipe():
    keys = {"model.name": "timm:resnet18", "model.args.pretrained": "false", "data.rules_version": 1}
    assert completed_job(keys, "image").train.optimizer == "adamw"


@pytest.mark.parametrize(
    ("given", "modality", "model", "frozen"),
    [
        ({}, "text", TEXT_ENCODER, True),
        ({}, "image", IMAGE_ENCODER, True),
        ({"model.freeze": False}, "text", TEXT_ENCODER, False),
        ({"model.vectors": "v.bin"}, "text", "cnn-rand", False),
        ({"data.name": "trec"}, "text", "cnn-rand", False),
        ({"data.name": "cifar10"}, "image", "resnet-20", False),
        ({"model.name": "timm:resnet50"}, "image", "timm:resnet50", False),
    ],
)
def test_users_own_data_gets_a_frozen_encoder(given, modality, model, frozen):
    completed = completed_job({"data.path": "t"} | given, modality)
    assert (completed.model.name, completed.model.freeze) == (model, frozen)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"model.name": "timm:resnet81"}, "Did you mean timm:resnet"),
        ({"model.name": "torchvision:resnet81"}, "Did you mean torchvision:resnet"),
        ({"model.name": "timm:resnet10t"}, "Cannot fetch the pretrained weights.*model.name=resnet-20 needs no"),
        ({"model.name": "resnet-20", "model.args.depth": 21}, r"depth must be 6n \+ 2"),
        ({"model.name": "resnet-20", "model.freeze": True}, "needs a pretrained backbone"),
        ({"model.name": "timm:resnet18", "model.freeze": True, "train.augment": "flip"}, "nothing to act on"),
        ({"model.name": "timm:resnet18", "model.freeze": True, "train.precision": "bfloat16"}, "nothing to act on"),
        ({"model.name": "torchvision:vit_b_32", "model.args.size": 64}, "weights are for a size of 224"),
        ({"model.head_scale": 10}, "is for model.head=cosine"),
        ({"loss.margin": 3}, "loss.margin is L-Softmax's m"),
        ({"loss.name": "lsoftmax", "loss.margin": 2.5}, "valid integer"),
        ({"loss.name": "arcface", "model.head": "linear"}, "needs model.head=cosine"),
        ({"loss.name": "label-smoothing", "loss.args.smoothing": 2}, "smoothing must lie between 0 and 1"),
    ],
)
def test_settings_that_do_not_fit_are_refused_before_any_work(keys, message):
    with pytest.raises(JobError, match=message):
        resolve_job(given_keys({"data.name": "digits"} | keys))
