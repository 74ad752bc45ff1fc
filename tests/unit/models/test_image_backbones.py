from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
from PIL import Image
from torch import nn
from torchvision import models

from ical_ray.data.image.images import decode
from ical_ray.models.classifier import Classifier, Head
from ical_ray.models.pixels import Pixels
from ical_ray.models.registry import factory_of
from ical_ray.runs.checkpoints import serialise

CIFAR = Pixels(32, 32, [0.5] * 3, [0.25] * 3)


def classifier(name, classes, **args):
    with torch.device("meta"):
        backbone = factory_of(name, "image")(CIFAR, **args)
        return Classifier(backbone, Head(backbone.width, classes, "bias-free" if "lsoftmax" in name else "linear"))


def count(model):
    return sum(parameter.numel() for parameter in model.parameters())


@pytest.mark.parametrize(
    ("name", "for_10", "for_100"),
    [
        ("resnet-110", 1_730_522, 1_736_372),
        ("resnet-164", 1_703_258, 1_726_388),
        ("densenet-bc-100-12", 769_162, 800_032),
        ("resnext-29-8x64d", 34_426_698, 34_518_948),
        ("wrn-28-10", 36_479_194, 36_536_884),
    ],
)
def test_published_parameter_counts(name, for_10, for_100):
    assert [count(classifier(name, classes)) for classes in (10, 100)] == [for_10, for_100]


@pytest.mark.parametrize(
    ("name", "args", "millions"),
    [("resnet-20", {}, 0.27), ("rcnn", {}, 1.86), ("wrn-28-10", {"depth": 40, "width": 4}, 8.95)],
)
def test_counts_that_are_published_rounded(name, args, millions):
    assert round(count(classifier(name, 10, **args)) / 1e6, 2) == millions


@pytest.mark.parametrize(
    ("name", "classes", "args", "expected"),
    [
        ("lsoftmax-cifar10", 10, {}, 1_536_064),
        ("lsoftmax-cifar100", 100, {}, 9_343_968),
        ("lsoftmax-cifar10", 10, {"widths": (64, 128, 256), "hidden": 512}, 4_836_672),
    ],
)
def test_lsoftmax_networks_without_their_prelu_slopes(name, classes, args, expected):
    model = classifier(name, classes, **args)
    assert count(model) - sum(count(layer) for layer in model.modules() if isinstance(layer, nn.PReLU)) == expected


@pytest.mark.parametrize("name", ["timm:resnet18.a1_in1k", "torchvision:resnet18"])
@pytest.mark.parametrize("side", [32, 400])
def test_a_library_backbone_sees_what_its_own_transform_gives(name, side):
    image = Image.fromarray(np.random.default_rng(0).integers(40, 215, (8, 8, 3), dtype=np.uint8)).resize((side, side))
    backbone = factory_of(name, "image")(replace(CIFAR, centre_crop=True), pretrained=False).eval()
    if name.startswith("timm"):
        transform = timm.data.create_transform(**timm.data.resolve_model_data_config(backbone.network))
    else:
        transform = models.ResNet18_Weights.DEFAULT.transforms()
    backbone.network = nn.Identity()
    stored = min(side, backbone.resize)
    seen = backbone(torch.from_numpy(decode([image], (stored, stored, 3), backbone.interpolation)))
    torch.testing.assert_close(seen[0], transform(image), rtol=0, atol=0.03)  # under two grey levels


@pytest.mark.parametrize("name", ["squeezenet1_1", "mobilenet_v3_small", "googlenet", "shufflenet_v2_x0_5"])
def test_torchvision_networks_lose_their_last_layer_and_read_grey_images(name):
    backbone = factory_of(f"torchvision:{name}", "image")(Pixels(8, 8, [0.5], [0.5]), pretrained=False, size=64)
    assert backbone.width in (512, 1024)
    assert backbone(torch.zeros(2, 8, 8, 1, dtype=torch.uint8)).shape == (2, backbone.width)


@pytest.mark.parametrize("name", ["timm:vit_tiny_patch16_224", "torchvision:vit_b_32", "timm:coat_lite_tiny"])
def test_a_transformer_takes_another_size_and_its_tied_weights_are_saved(name):
    backbone = factory_of(name, "image")(CIFAR, pretrained=False, size=64)
    assert backbone(torch.zeros(2, 32, 32, 3, dtype=torch.uint8)).shape == (2, backbone.width)
    assert safetensors.torch.load(serialise(backbone.state_dict())).keys() == backbone.state_dict().keys()


@torch.no_grad()
def test_class_and_mean_joins_the_class_token_and_the_patches_without_the_registers():
    args = {"pretrained": False, "size": 28, "pooling": "class-and-mean"}
    backbone = factory_of("timm:vit_small_patch14_reg4_dinov2", "image")(CIFAR, **args).eval()
    images = torch.randint(256, (2, 28, 28, 3), dtype=torch.uint8)
    tokens = backbone.network.forward_features(backbone.standardise(images))
    parts = [part / part.norm(dim=1, keepdim=True) for part in (tokens[:, 0], tokens[:, -4:].mean(dim=1))]
    assert backbone.width == 768
    torch.testing.assert_close(backbone(images), 50**0.5 * torch.cat(parts, dim=1))


def test_class_and_mean_is_refused_for_a_network_without_a_class_token():
    with pytest.raises(ValueError, match="for vision transformers with a class token"):
        factory_of("timm:test_resnet", "image")(CIFAR, pretrained=False, pooling="class-and-mean")


def test_an_oblong_image_is_cut_or_squashed():
    stripes = np.repeat(np.array([[0, 255, 255, 0]], dtype=np.uint8), 2, axis=0)
    assert decode([stripes], (2, 2, 1), "nearest").ravel().tolist() == [255] * 4
    assert decode([stripes], (2, 2, 1), "box", squash=True).ravel().tolist() == [128] * 4


def test_a_cpu_scores_few_large_images_at_once_unless_a_number_is_set(monkeypatch):
    backbone = factory_of("timm:test_resnet", "image")(CIFAR, pretrained=False, size=224)
    model = Classifier(backbone, Head(backbone.width, 2))
    for threads, rows in (1, 5), (2, 10), (64, 41):
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        assert model.scoring_rows == rows
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    model.set_scoring_rows(100)
    assert model.scoring_rows == 100
