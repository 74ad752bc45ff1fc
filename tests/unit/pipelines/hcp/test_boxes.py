"""A box's features, and pooling across boxes. Only torch and torchvision are needed."""

import pytest
import torch
from torch.nn import functional as F

from ical_ray.models.classifier import CachedFeatures, Head
from ical_ray.models.pixels import Pixels
from ical_ray.models.registry import factory_of
from ical_ray.pipelines.hcp.boxes import (
    crop_features,
    has_feature_map,
    has_patch_grid,
    patch_features,
    pool_boxes,
    shared_features,
    warp,
)
from ical_ray.pipelines.hcp.model import HypothesisClassifier, Settings

PIXELS = Pixels(32, 32, [0.5] * 3, [0.25] * 3)
WHOLE = torch.tensor([[0.0, 0, 1, 1]])


def backbone(name, **args):
    torch.manual_seed(0)
    return factory_of(name, "image")(PIXELS, **args, **({"pretrained": False} if ":" in name else {})).eval()


def noise(height, width):
    return torch.randint(256, (height, width, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


def test_a_warp_takes_the_boxs_own_pixels():
    image = noise(40, 80)
    box = torch.tensor([[10 / 80, 4 / 40, 26 / 80, 20 / 40]])
    assert torch.equal(warp(image, box, 16)[0], image[4:20, 10:26])
    halved = F.avg_pool2d(image[4:20, 10:26].permute(2, 0, 1).float(), 2).permute(1, 2, 0)
    torch.testing.assert_close(warp(image, box, 8)[0].float(), halved, atol=0.51, rtol=0)


def test_pooling_is_the_mean_of_the_map_under_each_cell():
    feature_map = torch.randn(5, 3, 4, dtype=torch.float64)
    fine = feature_map.repeat_interleave(10, 1).repeat_interleave(10, 2)
    box = torch.tensor([[3 / 40, 7 / 30, 33 / 40, 25 / 30]], dtype=torch.float64)
    for grid in (1, 1), (2, 3), (6, 6):
        torch.testing.assert_close(
            pool_boxes(feature_map, box, *grid)[0], F.adaptive_avg_pool2d(fine[:, 7:25, 3:33], grid)
        )


@pytest.mark.parametrize(
    ("name", "side"),
    [
        ("resnet-20", 48),
        ("timm:resnet18", 96),
        ("torchvision:alexnet", 227),
        ("torchvision:vgg16", 224),
        ("torchvision:efficientnet_b0", 64),
    ],
)
@torch.no_grad()
def test_the_whole_image_as_a_shared_box_gives_the_networks_own_features(name, side):
    network, image = backbone(name), noise(side, side)
    assert has_feature_map(network)
    torch.testing.assert_close(
        shared_features(network, image, WHOLE), network.unresized(image[None]), atol=1e-4, rtol=1e-4
    )


@pytest.mark.parametrize("name", ["small-cnn", "timm:vit_tiny_patch16_224", "timm:swin_tiny_patch4_window7_224"])
def test_a_network_without_a_feature_map_is_known(name):
    assert not has_feature_map(backbone(name))


@pytest.mark.parametrize("name", ["timm:vit_tiny_patch16_224", "timm:deit_tiny_distilled_patch16_224"])
@torch.no_grad()
def test_a_box_on_a_transformer_is_the_mean_of_the_patches_under_it(name):
    network, images = backbone(name, size=32), noise(32, 32)[None]
    assert has_patch_grid(network)
    patches = network.network.forward_features(network.standardise(images))[0, -4:]
    top_right, bottom = [0.5, 0, 1, 0.5], [0, 0.5, 1, 1]
    features = patch_features(network, images, torch.tensor([[top_right, bottom]]))
    torch.testing.assert_close(features[0], torch.stack([patches[1], patches[2:].mean(dim=0)]))


@pytest.mark.parametrize("name", ["small-cnn", "timm:test_resnet"])
def test_a_network_without_a_patch_grid_is_known(name):
    assert not has_patch_grid(backbone(name))


@torch.no_grad()
def test_crops_are_scored_in_batches_of_a_fixed_size():
    network, image, batches = backbone("resnet-20", depth=8), noise(64, 64), []
    corners = torch.rand(25, 2) / 2
    boxes = torch.cat([corners, corners + 0.4], dim=1).repeat(2, 1)
    all_at_once = network(warp(image, boxes, 32))
    network.scoring_rows = 10
    network.register_forward_hook(lambda module, inputs, output: batches.append(len(output)))
    torch.testing.assert_close(crop_features(network, image, boxes, 32), all_at_once)
    assert batches == [10, 10, 5]


def plain_head(**settings):
    model = HypothesisClassifier(CachedFeatures(2), Head(2, 2), Settings(None, normalise=False, **settings))
    model.head.weight.data = torch.eye(2)
    return model


def test_each_class_keeps_its_best_hypothesis_and_only_that_gets_a_gradient():
    model, features = plain_head(), torch.tensor([[[1.0, 5], [3, 4], [2, 0]]], requires_grad=True)
    scores, places = model.locate(features)
    assert (scores.tolist(), places.tolist()) == ([[3, 5]], [[1, 0]])
    model.logits(features).sum().backward()
    assert features.grad.tolist() == [[[0, 1], [1, 0], [0, 0]]]


def test_the_softmax_comes_after_the_maximum_or_before_it():
    features = torch.tensor([[[1.0, 5], [3, 4], [2, 0]]])
    after, before = plain_head(classes_compete=True), plain_head(classes_compete=True, pool_probabilities=True)
    torch.testing.assert_close(after(features).sigmoid(), features.amax(dim=1).softmax(dim=1))
    torch.testing.assert_close(before(features).sigmoid(), features.softmax(dim=2).amax(dim=1))
    assert before.locate(features)[1].tolist() == [[2, 0]]
