"""What an image model is shown: the whole image, at a size that suits it. Stored runs keep their centre crop."""

import json

import numpy as np
import pytest
import torch
from PIL import Image

import ical_ray
from ical_ray.config.given import given_keys
from ical_ray.config.keys import keys_of
from ical_ray.pipelines.registry import parse_model_config, pipeline_of
from ical_ray.runs.resolved_job import resolve_job
from tests.support.samples import completed_job, picture, train_locally

UNTRAINED = {"model.args.pretrained": False, "model.args.size": 64}
DINOV2 = "timm:vit_small_patch14_dinov2.lvd142m"


def strip(colour, shade=128):
    """A wide grey image, whose last columns have the colour."""
    image = np.full((40, 200, 3), shade, np.uint8)
    image[:, -4:] = colour
    return image


@pytest.fixture(scope="module")
def strips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("strips")
    for name, colour in ("red", (255, 0, 0)), ("blue", (0, 0, 255)):
        (folder / name).mkdir()
        for row in range(20):
            Image.fromarray(strip(colour, 120 + row)).save(folder / name / f"{row}.png")
    return folder


def sees_the_edge(pipeline):
    model = pipeline.build().eval()
    with torch.no_grad():
        red, blue = (model.features(torch.from_numpy(pipeline.encode([strip(colour)]))) for colour in (255, 0))
    return not torch.equal(red, blue)


@pytest.mark.parametrize(
    "keys",
    [
        {"model.name": "resnet-20", "model.args.depth": 8},
        {"model.name": "timm:test_resnet.r160_in1k", **UNTRAINED},
        {"model.name": "torchvision:shufflenet_v2_x0_5", **UNTRAINED},
        {"model.name": "timm:vit_tiny_patch16_224", **UNTRAINED, "model.args.size": 40},  # two and a half patches
    ],
    ids=lambda keys: keys["model.name"],
)
def test_an_object_at_the_edge_counts_unless_the_job_crops(strips, keys):
    whole, cropped = (
        resolve_job(given_keys({"data.path": strips, "model.centre_crop": crops} | keys)).pipeline
        for crops in (None, True)
    )
    assert sees_the_edge(whole)
    assert not sees_the_edge(cropped)


def test_a_model_json_without_the_key_keeps_its_librarys_crop(strips):
    keys = {"data.path": strips, "model.name": "torchvision:shufflenet_v2_x0_5", "model.centre_crop": True}
    document = resolve_job(given_keys(keys | UNTRAINED)).pipeline.config.model_dump()
    del document["inputs"]["centre_crop"]
    backbone = pipeline_of(parse_model_config(document)).build().backbone
    assert (backbone.resize, backbone.crop) == (73, 64)


def test_the_default_learns_from_the_edge_and_stores_its_inputs(strips, pretrained_dinov2, tmp_path):
    run = train_locally({"data.path": strips, "model.args.size": 56, "storage": tmp_path})
    stored = json.loads((run.folder / "model.json").read())
    assert (stored["backbone"], stored["args"]["pooling"]) == (pretrained_dinov2, "class-and-mean")
    assert (stored["args"]["size"], stored["inputs"]["centre_crop"]) == (56, False)
    found = ical_ray.load(run.folder.local).predict([strip((255, 0, 0), 145), strip((0, 0, 255), 145)])
    assert [row["prediction"] for row in found] == ["red", "blue"]


@pytest.mark.parametrize(("sides", "size"), [((32, 32), 112), ((20, 64), 168), ((500, 375), 224)])
def test_dinov2s_size_suits_the_training_images(tmp_path, sides, size):
    for part, rows, part_sides in ("train", 12, sides), ("test", 30, (40, 40)):
        for row in range(rows):
            folder = tmp_path / part / "ab"[row % 2]
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"{row}.png").write_bytes(picture((row, 0, 0), part_sides))
    keys = {"data.path": tmp_path / "train", "data.test_path": tmp_path / "test"}
    config = resolve_job(given_keys(keys | {"model.name": DINOV2, "model.args.pretrained": False})).pipeline.config
    assert (config.args["size"], config.inputs.shape) == (size, (size, size, 3))


RESNET = {"model.name": "timm:resnet18.a1_in1k"}
PROPOSALS = {"hypotheses.generator": "edgeboxes", "hypotheses.count": 500}
FORMAT_1 = {"data.rules_version": 1}


@pytest.mark.parametrize(
    ("task", "given", "expected"),
    [
        ("single-label", FORMAT_1, RESNET | {"model.freeze": True}),
        ("single-label", FORMAT_1 | {"model.name": DINOV2}, {"model.args.pooling": "own", "train.learning_rate": 5e-4}),
        ("single-label", {"model.args.pretrained": False}, RESNET),
        ("multi-label", {}, {"model.name": DINOV2, "hypotheses.generator": "grid", "hypotheses.count": 91}),
        ("multi-label", {"hypotheses.edge_model": "model.yml.gz"}, {"model.name": DINOV2} | PROPOSALS),
        ("multi-label", {"hypotheses.mode": "whole"}, {"model.name": DINOV2, "model.args.pooling": "class-and-mean"}),
        ("multi-label", {"hypotheses.mode": "whole", "hypotheses.own_size": True}, RESNET),
        ("multi-label", {"hypotheses.mode": "crops"}, RESNET | PROPOSALS),
        ("multi-label", RESNET, PROPOSALS | {"hypotheses.scale": 1.3}),
        ("multi-label", FORMAT_1, RESNET | PROPOSALS | {"hypotheses.scale": 1.3}),
    ],
)
def test_the_defaults_suit_the_job(task, given, expected):
    keys = keys_of(completed_job({"data.path": "images"} | given, "image", task))
    assert {key: keys[key] for key in expected} == expected
