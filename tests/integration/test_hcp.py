"""HCP from a folder to predictions."""

import csv
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image, ImageDraw
from typer.testing import CliRunner

import ical_ray
from ical_ray.cli.app import app
from ical_ray.config.given import given_keys
from ical_ray.config.keys import one_job
from ical_ray.errors import JobError
from ical_ray.losses.registry import LOSSES
from ical_ray.pipelines.registry import pipeline_of
from ical_ray.report.of_run import write_run_report
from ical_ray.report.score_sentences import left_out
from ical_ray.runs import checkpoints
from ical_ray.runs.learners import build_learner, build_stage
from ical_ray.runs.resolved_job import JobResolver, resolve_job
from ical_ray.studies.design import design
from ical_ray.training.group import Group
from tests.support.browser import check_readable
from tests.support.samples import COLOURS, annotation, begin_locally, fit_locally, train_locally, write_scenes

ROOT = Path(__file__).parents[2]
CROPS = {"hypotheses.mode": "crops", "hypotheses.clusters": 3}


@pytest.fixture(scope="module")
def trained(scenes, tmp_path_factory):
    return train_locally(scenes | {"train.epochs": 6, "storage": tmp_path_factory.mktemp("runs"), "name": "colours"})


def images_in(folder):
    return sorted(Path(folder).glob("JPEGImages/*"))


def weights_of(run):
    return safetensors.torch.load((run.folder / "model.safetensors").read())


def hypothesis_stage(job, data):
    _, views = pipeline_of(data.config, data.files).stages(job, data)
    return build_stage(job, data, views, Group())


def test_it_learns_and_finds_each_label_where_it_is(trained):
    metrics = trained.result()["metrics"]
    assert metrics["test_map"] == metrics["test_map_all_points"] > 0.95
    assert (metrics["map_method"], metrics["test_rows"], metrics["classes_left_out"]) == ("all-points", 21, [])
    assert [epoch["stage"] for epoch in trained.history()] == ["image"] * 6 + ["hypothesis"] * 6

    image = Image.new("RGB", (1000, 400), "grey")  # longer than hypotheses.max_side
    for left, name in (50, "=green"), (750, "青 007"):
        ImageDraw.Draw(image).rectangle((left, 100, left + 200, 300), COLOURS[name])
    (found,) = ical_ray.load(trained.folder.local).predict(np.asarray(image))
    middles = {name: (box[0] + box[2]) / 2 for name, box in zip(found["prediction"], found["boxes"], strict=True)}
    assert middles == {"=green": pytest.approx(150, abs=150), "青 007": pytest.approx(850, abs=150)}
    assert found["confidence"] == sorted(found["confidence"], reverse=True)


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize(
    "keys",
    [
        {"loss.name": "squared", "hypotheses.pool": "probabilities"},
        {"hypotheses.clusters": 3, "hypotheses.stages": "hypothesis", "hypotheses.generator": "edgeboxes"},
        CROPS | {"loss.name": "cross-entropy", "model.head": "cosine"},
        CROPS | {"hypotheses.stages": "image", "hypotheses.normalise": False},
        {"hypotheses.mode": "whole"},
        {"hypotheses.mode": "whole", "hypotheses.own_size": True},
    ],
    ids=str,
)
def test_a_loaded_model_repeats_its_runs_scores(scenes, tmp_path, request, keys, frozen):
    if frozen:
        keys = keys | {
            "model.name": request.getfixturevalue("pretrained_resnet"),
            "model.args.depth": None,
            "model.args.size": 32,
        }
    run = train_locally(scenes | keys | {"model.freeze": frozen, "train.epochs": 1, "storage": tmp_path})
    logits = ical_ray.load(run.folder.local).logits(images_in(scenes["data.test_path"]))
    np.testing.assert_allclose(logits, run.predictions("test")[0], atol=2e-3)
    assert logits.std(axis=0).min() > 2e-3


@pytest.mark.parametrize(
    "keys",
    [
        {"train.epochs": 15},
        {"hypotheses.generator": "uniform", "hypotheses.count": 20, "hypotheses.clusters": 3},
        {"model.freeze": False, "model.args.size": 28, "hypotheses.stages": "hypothesis", "train.batch_size": 41},
    ],
    ids=["default", "proposals", "fine-tuned"],
)
def test_a_model_on_a_patch_grid_repeats_its_runs_scores(scenes, pretrained_dinov2, tmp_path, keys):
    data = {key: value for key, value in scenes.items() if key.startswith("data.")}
    run = train_locally(data | {"model.args.size": 42, "train.epochs": 1, "storage": tmp_path} | keys)
    assert (run.keys()["model.name"], run.model_config().hypotheses.patch_grid) == (pretrained_dinov2, True)
    logits = ical_ray.load(run.folder.local).logits(images_in(scenes["data.test_path"]))
    np.testing.assert_allclose(logits, run.predictions("test")[0], atol=2e-3)
    assert logits.std(axis=0).min() > 2e-3
    if "train.epochs" in keys:
        assert run.result()["metrics"]["test_map"] > 0.9


@pytest.mark.parametrize(("generator", "rows"), [("edgeboxes", 500), ("grid", None)])
def test_only_a_search_for_boxes_takes_prediction_to_ray(scenes, generator, rows):
    assert resolve_job(scenes | {"hypotheses.generator": generator}).pipeline.rows_for_ray == rows


@pytest.mark.parametrize("loss", LOSSES["multi-label"])
def test_the_ical_term_joins_each_loss(scenes, tmp_path, loss):
    def first_loss(weight):
        job, data, _ = begin_locally(scenes | {"loss.name": loss, "loss.lambda": weight, "storage": tmp_path})
        learner = build_learner(job, data, Group())
        stage = hypothesis_stage(job, data)
        penalty = ical_ray.losses.ical_penalty(learner.model.head.weight).item()
        return learner.step(next(stage.loader.batches(1))).item(), penalty

    (plain, penalty), (joined, _) = first_loss(0), first_loss(7)
    assert joined == pytest.approx(plain + 7 * penalty)


class Killed(Exception):
    pass


@pytest.mark.parametrize("epochs_done", [1, 2, 3])
def test_a_run_resumes_bit_for_bit_in_either_stage_and_between_them(scenes, tmp_path, epochs_done):
    def die(history):
        if len(history) == epochs_done:
            raise Killed

    keys = scenes | CROPS | {"storage": tmp_path}
    unbroken, (job, data, run) = train_locally(keys), begin_locally(keys)
    with pytest.raises(Killed):
        fit_locally(job, data, run, die)
    assert checkpoints.restore(run.checkpoints, build_learner(job, data, Group()), pytest.fail).step == 6 * epochs_done
    fit_locally(job, data, run)
    torch.testing.assert_close(weights_of(run), weights_of(unbroken), rtol=0, atol=0)
    assert run.result() == unbroken.result()


@pytest.mark.parametrize(("name", "size"), [("torchvision:alexnet", 227), ("torchvision:vgg16", 32)])
def test_the_papers_networks_step_at_its_rates_for_each_layer_group(scenes, tmp_path, name, size):
    shrunk = {key: value for key, value in scenes.items() if key.startswith(("data.", "hypotheses."))} | {
        "data.name": None,
        "model.name": name,
        "model.args.size": size,
        "model.args.pretrained": False,
        "train.batch_size": 2,
        "train.weight_decay": 0,
        "train.momentum": 0,
        "hypotheses.clusters": 2,
    }
    job, data, _ = begin_locally(one_job(given_keys(ROOT / "jobs/hcp-table-1.yaml", shrunk | {"storage": tmp_path})))
    learner = build_learner(job, data, Group())
    stage = hypothesis_stage(job, data)
    network, ratios = learner.model.backbone.network, {}
    layers = {
        "conv": network.features[0],
        "fc": network.classifier[-3 if "alex" in name else 0],
        "head": learner.model.head,
    }
    for group, layer in layers.items():
        layer.bias.data.zero_()
        layer.bias.register_hook(lambda gradient, group=group: ratios.update({group: gradient.norm().item()}))
    learner.step(next(stage.loader.batches(1)), 0.5, stage.rate_factor)  # in the second third
    rates = {group: layer.bias.norm().item() / ratios[group] for group, layer in layers.items()}
    assert rates == pytest.approx({"conv": 1e-5, "fc": 2e-5, "head": 1e-4}, rel=1e-3)


def test_a_moved_run_carries_bings_model(scenes, real_data, tmp_path):
    model_dir = shutil.copytree(real_data / "proposals/bing", tmp_path / "bing")
    run = train_locally(
        scenes | {"hypotheses.generator": "bing", "hypotheses.model_dir": model_dir, "storage": tmp_path}
    )
    logits, moved = run.predictions("test")[0], run.folder.local.rename(tmp_path / "moved")
    shutil.rmtree(model_dir)
    np.testing.assert_allclose(ical_ray.load(moved).logits(images_in(scenes["data.test_path"])), logits, atol=1e-4)
    (moved / "proposals/ObjNessB2W8I.idx.yml.gz").unlink()
    with pytest.raises(JobError, match="proposals is missing or damaged"):
        ical_ray.load(moved)


def test_predict_writes_lists_for_an_image_a_folder_or_a_table(trained, scenes, tmp_path):
    folder, images = trained.folder.local, images_in(scenes["data.test_path"])
    printed = CliRunner().invoke(app, ["predict", str(folder), scenes["data.test_path"]])
    rows = list(csv.DictReader(io.StringIO(printed.stdout)))
    assert [row["image"] for row in rows] == list(map(str, images))
    expected = ical_ray.load(folder).predict(images)
    assert {len(own["prediction"]) for own in expected} >= {0, 1, 2}
    for row, own in zip(rows, expected, strict=True):
        assert (json.loads(row["prediction"]), json.loads(row["boxes"])) == (own["prediction"], own["boxes"])
        assert json.loads(row["confidence"]) == pytest.approx(own["confidence"], abs=1e-6)
    (tmp_path / "one.csv").write_text(f"image\n{images[1]}\n")
    assert ical_ray.predict(folder, tmp_path / "one.csv").to_pylist() == ical_ray.predict(folder, images[1]).to_pylist()


def test_evaluate_matches_classes_by_name_and_names_those_left_out(trained, scenes, tmp_path):
    folder, stored = trained.folder.local, trained.result()
    assert ical_ray.evaluate(folder)["classes"] == stored["classes"]
    assert ical_ray.evaluate(folder, {"data.path": scenes["data.test_path"]})["classes"] == stored["classes"]

    other = write_scenes(tmp_path / "other", 2)
    Image.new("RGB", (80, 64), COLOURS["青 007"]).save(other / "JPEGImages/001.png")
    (other / "Annotations/001.xml").write_text(annotation("青 007"), encoding="utf-8")
    metrics = ical_ray.evaluate(folder, {"data.path": other})["metrics"]
    assert (metrics["test_map"], metrics["classes_left_out"]) == (1, ["<b>red</b>", "=green"])
    assert left_out(metrics) == "mAP and F1 leave out what no test row has: “<b>red</b>” and “=green”."
    (other / "Annotations/000.xml").write_text(annotation("green"))
    result = ical_ray.evaluate(folder, {"data.path": other})
    assert (result["unknown_label_rows"], result["classes"]["green"]["ap"]) == (1, 0)
    with pytest.raises(JobError, match=r"gives any number of labels for each row, and data\.name=digits has one label"):
        ical_ray.evaluate(folder, {"data.name": "digits"})


def test_the_test_rows_move_no_threshold(scenes, tmp_path):
    first, second = (
        train_locally(scenes | {"train.epochs": 1, "data.test_path": path, "storage": tmp_path})
        for path in (scenes["data.test_path"], write_scenes(tmp_path / "other", 9))
    )
    assert first.model_config().label_sets.thresholds == pytest.approx(
        second.model_config().label_sets.thresholds, abs=1e-5
    )


def test_the_report_draws_each_box_where_it_is(trained, page):
    write_run_report(trained, resolve_job(trained.keys()).dataset)
    check_readable(page, trained.report)
    assert sorted(page.locator("#classes td bdi").all_text_contents()) == sorted(COLOURS)
    assert page.locator(".example .id").count() == page.locator(".scene").count()
    scene = page.locator(".scene").first
    image, box = scene.locator("img").bounding_box(), scene.locator(".box").last.bounding_box()
    drawn = np.array([box["x"] - image["x"], box["y"] - image["y"], box["width"], box["height"]])
    left, top, right, bottom = trained.boxes("test")[trained.predictions("test")[0][:, 0].argmax(), 0]
    assert drawn / ([image["width"], image["height"]] * 2) == pytest.approx(
        [left, top, right - left, bottom - top], abs=0.02
    )


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"loss.name": "softmax"}, "softmax is for single-label data.*binary-cross-entropy"),
        ({"model.name": "small-cnn", "model.args.depth": None}, "no feature map.*hypotheses.mode=crops"),
        ({"hypotheses.mode": "whole", "hypotheses.stages": "both"}, "no hypotheses to fine-tune on"),
        ({"model.name": None, "model.args.depth": None, "model.args.pooling": "class-and-mean"}, "each box's patches"),
        ({"hypotheses.own_size": True}, "own_size is for hypotheses.mode=whole"),
        ({"hypotheses.mode": "crops", "hypotheses.clusters": 0}, "Set hypotheses.clusters"),
        ({"loss.class_weights": "balanced"}, "is for rows of one label"),
        ({"model.hidden": 8}, "no model.hidden"),
        ({"train.augment": "flip"}, "HCP takes none of"),
        ({"data.name": "digits", "data.path": None, "data.val_path": None, "data.test_path": None}, "VOC-style folder"),
    ],
)
def test_a_job_that_cannot_work_is_refused_before_any_work(scenes, keys, message):
    with pytest.raises(JobError, match=message):
        resolve_job(scenes | keys)


def test_arms_that_differ_only_in_an_idle_key_are_refused(scenes):
    arms = {"a": {}, "b": {"hypotheses.count": 7}}
    with pytest.raises(JobError, match="are the same job"):
        design(scenes | {"name": "one", "hypotheses.mode": "whole", "compare.arms": arms}, JobResolver())
