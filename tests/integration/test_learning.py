"""Every backbone and every loss learns real digits, and survives being saved and loaded."""

import numpy as np
import pyarrow.parquet as pq
import pytest
import timm
import torch
from safetensors.torch import load_file

import ical_ray
from ical_ray.data.builtin.digits import read_digits
from ical_ray.losses.registry import LOSSES
from ical_ray.models.registry import BACKBONES
from tests.support.samples import train_locally

# Each network's own layers, with fewer or narrower blocks.
SHRUNK = {
    "small-cnn": {},
    "resnet-20": {},
    "resnet-110": {"depth": 8},
    "resnet-164": {"depth": 11},
    "densenet-bc-100-12": {"depth": 16},
    "resnext-29-8x64d": {"depth": 11, "groups": 2, "group_width": 8},
    "wrn-28-10": {"depth": 10, "width": 2, "dropout": 0.1},
    "lsoftmax-cifar10": {"widths": [16, 16, 32]},
    "lsoftmax-cifar100": {"widths": [24, 24], "hidden": 32},
    "rcnn": {"width": 48},
    "genpool": {"widths": [16, 32, 32], "dropout": 0.1},
    "timm:resnet10t": {"pretrained": False, "size": 16},
    "torchvision:shufflenet_v2_x0_5": {"pretrained": False, "size": 32},
}


def train_digits(tmp_path, keys):
    return train_locally({"data.name": "digits", "storage": tmp_path, "train.epochs": 3, "train.batch_size": 32} | keys)


def assert_learnt_and_reloads(run, at_least=0.7):
    """The reloaded model has no loss, so equal scores also show that no margin touched the evaluation."""
    assert run.result()["metrics"]["test_accuracy"] > at_least
    assert run.result()["warnings"] == []
    rows = pq.read_table(run.folder.local / "predictions.parquet", filters=[("split", "=", "test")])["row"]
    logits = ical_ray.load(run.folder.local).logits(read_digits("digits", None).inputs.take(rows))
    np.testing.assert_allclose(logits, run.predictions("test")[0], atol=1e-3, rtol=1e-3)


def test_no_backbone_is_left_out():
    assert set(BACKBONES["image"]) <= set(SHRUNK)


@pytest.mark.parametrize("name", SHRUNK)
def test_backbone(name, tmp_path):
    rate = 3e-3 if name in ("rcnn", "small-cnn") else 0.05
    keys = {"model.name": name, "model.args": SHRUNK[name], "loss.name": "ical", "train.learning_rate": rate}
    assert_learnt_and_reloads(train_digits(tmp_path, keys))


@pytest.mark.parametrize("name", LOSSES["single-label"])
def test_loss_on_images(name, tmp_path):
    assert_learnt_and_reloads(train_digits(tmp_path, {"loss.name": name, "loss.lambda": 0.5}))


@pytest.mark.parametrize("name", LOSSES["single-label"])
def test_loss_on_text(name, tickets, tmp_path):
    run = train_locally(tickets | {"storage": tmp_path, "loss.name": name, "loss.lambda": 0.1})
    assert run.result()["metrics"]["test_accuracy"] > 0.8
    again = ical_ray.evaluate(run.folder.local, {"data.path": tickets["data.test_path"]})
    assert again["classes"] == run.result()["classes"]


@pytest.mark.parametrize(
    "keys",
    [
        {"model.head": "normalised"},
        {"loss.class_weights": "balanced"},
        {"train.precision": "bfloat16"},
        {"train.fast": False, "train.schedule": "step", "train.epochs": 6},
        {"train.compile": True},
    ],
    ids=str,
)
def test_setting(keys, tmp_path):
    assert_learnt_and_reloads(train_digits(tmp_path, keys))


@pytest.mark.parametrize("name", ["cnn-rand", "lstm"])
def test_a_word_network_keeps_float32_on_a_cpu_with_bfloat16(tickets, tmp_path, monkeypatch, name):
    monkeypatch.setattr("ical_ray.runs.learners.has_native_bfloat16", lambda device: True)
    keys = {"data.path": tickets["data.path"], "model.name": name, "train.precision": "auto", "train.epochs": 1}
    assert train_locally(keys | {"storage": tmp_path}).result()["precision"] == "float32"


@pytest.mark.parametrize("freeze", [True, False])
def test_a_pretrained_backbone(pretrained_resnet, tmp_path, freeze):
    keys = {"model.name": pretrained_resnet, "model.args.size": 32, "model.freeze": freeze, "train.folds": 1}
    run = train_digits(tmp_path, keys | {"train.epochs": 30 if freeze else 2})
    assert_learnt_and_reloads(run, at_least=0.6)
    stem = load_file(run.folder.local / "model.safetensors")["backbone.network.conv1.weight"]
    assert torch.equal(stem, timm.create_model(pretrained_resnet[5:], pretrained=True).conv1.weight) is freeze


def test_lambda_zero_is_softmax_exactly(tmp_path):
    runs = (
        train_digits(tmp_path, {"loss.name": name, "loss.lambda": 0, "train.epochs": 1}) for name in ("ical", "softmax")
    )
    assert len({(run.folder / "model.safetensors").read() for run in runs}) == 1


def test_a_last_batch_of_one_row_does_not_break_batchnorm(tmp_path):
    keys = {"model.name": "lsoftmax-cifar10", "model.args.widths": [8], "train.batch_size": 727}
    run = train_digits(tmp_path, keys)
    assert run.record()["data"]["rows"]["train"] % 727 == 1
    assert np.isfinite(run.predictions("test")[0]).all()


def test_a_collapse_with_a_finite_loss_is_reported(tmp_path):
    keys = {"loss.name": "lsoftmax", "loss.margin": 8, "loss.args": {"beta_start": 0, "beta_min": 0}}
    (warning,) = train_digits(tmp_path, keys | {"train.learning_rate": 0.03}).result()["warnings"]
    assert "commonest class" in warning
    assert "loss.args.beta_min" in warning


def test_cnn_learns_trec(real_data, tmp_path):
    keys = {"data.name": "trec", "data.path": real_data / "text/trec", "loss.name": "ical", "train.epochs": 3}
    assert train_locally(keys | {"storage": tmp_path}).result()["metrics"]["test_accuracy"] > 0.8
