"""HCP on a real Ray, with a real MLflow."""

from pathlib import Path

import numpy as np
import pytest
from mlflow import MlflowClient

import ical_ray
from ical_ray.cli.summary import print_comparison, print_run, print_search
from ical_ray.report.formatting import whole_percent
from ical_ray.report.score_sentences import describe_test_score
from ical_ray.runs.folder import Run
from tests.support.browser import check_readable
from tests.support.commands import ROOT
from tests.support.samples import COLOURS

pytestmark = pytest.mark.usefixtures("cluster")


def test_the_crops_job_on_two_workers(scenes, pretrained_resnet, real_data, tmp_path, capsys):
    keys = {key: value for key, value in scenes.items() if key.startswith("data.")} | {
        "data.name": None,
        "model.args.size": 32,
        "train.epochs": 2,
        "storage": tmp_path,
        "hypotheses.count": 20,
        "hypotheses.generator": "bing",
        "hypotheses.model_dir": real_data / "proposals/bing",
    }
    result = ical_ray.train(ROOT / "jobs/voc-crops.yaml", keys)
    run = Run.open_finished(result["run_dir"])
    assert "Started training worker group of size 2" in (run.folder / "ray.log").read().decode()
    assert (result["epochs"], result["metrics"]["test_rows"]) == (4, 21)
    assert result["metrics"]["test_map"] > 0.8
    images = sorted(Path(scenes["data.test_path"]).glob("JPEGImages/*"))
    np.testing.assert_allclose(ical_ray.load(result["run_dir"]).logits(images), run.predictions("test")[0], atol=1e-3)

    client = MlflowClient(result["tracking_uri"])
    tracked = client.get_run(result["run_id"]).data
    assert (tracked.params["hypotheses.mode"], tracked.metrics["test_map"]) == ("crops", result["metrics"]["test_map"])
    assert len(client.get_metric_history(result["run_id"], "val_map")) == 4
    assert not client.list_artifacts(result["run_id"], "proposals")  # the MLflow model has them
    print_run(result)
    assert f"{describe_test_score(result['metrics'])} on 21 rows, all-points" in capsys.readouterr().out


def test_compare_judges_map_and_gives_each_classs_ap(scenes, tmp_path, page, capsys):
    arms = {"hcp": {}, "<i>unmoved": {"hypotheses.mode": "whole", "train.learning_rate": 1e-9, "train.epochs": 1}}
    keys = {"compare.arms": arms, "compare.seeds": 4, "train.epochs": 3, "storage": tmp_path}
    result = ical_ray.compare(scenes | keys)
    baseline, other = result["arms"]
    assert (result["metric"], baseline["verdict"]) == ("test_map", None)
    assert other["interval"][0] < other["difference"] == pytest.approx(other["mean"] - baseline["mean"])
    assert other["difference"] < -0.1
    for arm in result["arms"]:
        assert list(arm["class_ap"]) == sorted(COLOURS)
        assert np.mean(list(arm["class_ap"].values())) == pytest.approx(arm["mean"])
    assert any("random scores reach" in warning for warning in other["warnings"])
    check_readable(page, result["report"])
    assert page.locator(".aps tr").nth(2).locator("td").all_text_contents() == [
        "=green",
        *(whole_percent(arm["class_ap"]["=green"]) for arm in result["arms"]),
    ]
    print_comparison(result)
    assert "test mAP on one split with 4 seeds" in capsys.readouterr().out


def test_tune_ranks_on_validation_map_and_its_winner_predicts(scenes, tmp_path, page, capsys):
    grids = {"train.learning_rate": {"grid": [1e-9, 0.01]}, "hypotheses.count": {"grid": [10, 20]}}  # two waves
    result = ical_ray.tune({"job": scenes, "space": grids}, {"storage": tmp_path})
    assert (result["metric"], result["best"]["train.learning_rate"]) == ("val_map", 0.01)
    assert all(trial["epochs"] > 2 for trial in result["trials"])  # none is judged on its image stage
    assert result["metrics"]["val_map"] == max(trial["val_map"] for trial in result["trials"])
    rescored = ical_ray.evaluate(result["run_dir"], {"data.path": scenes["data.test_path"]})
    assert rescored["metrics"]["test_micro_f1"] == result["metrics"]["test_micro_f1"]
    check_readable(page, result["report"])
    assert page.locator(".scene").count()
    print_search(result)
    assert "Test mAP" in capsys.readouterr().out
