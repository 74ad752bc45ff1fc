"""Whole runs on the local backend, and the cache of preprocessed rows."""

import logging
import os
import re
import sys
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from mlflow import MlflowClient
from typer.testing import CliRunner

import ical_ray
from ical_ray.backends.local import LocalBackend
from ical_ray.cli.app import app
from ical_ray.config.given import given_keys
from ical_ray.io.paths import locate
from ical_ray.runs.folder import FILES
from ical_ray.runs.preprocessor import Preprocessor
from ical_ray.runs.resolved_job import resolve_job
from tests.support.commands import at_a_terminal
from tests.support.samples import prepare_locally, train_locally, write_csv


@pytest.fixture(scope="module")
def storage(tmp_path_factory):
    return tmp_path_factory.mktemp("storage")


@pytest.fixture
def steps_run_for(tmp_path, caplog):
    """A function that preprocesses a job, and returns the first word of each step that was not in the cache."""
    caplog.set_level(logging.INFO, "ical_ray.backends")

    def preprocess(keys):
        caplog.clear()
        prepare_locally(keys | {"storage": tmp_path})
        return [record.message.split()[0] for record in caplog.records if record.name == "ical_ray.backends.local"]

    return preprocess


def test_digits_at_a_terminal_never_imports_ray(storage, tmp_path):
    (tmp_path / "ray.py").write_text("import os\nos._exit(99)\n")  # found first, from the working directory
    command = [sys.executable, "-m", "ical_ray", "train", "data.name=digits", f"storage={storage}", "name=digits"]
    screen = at_a_terminal(command, cwd=tmp_path, env=os.environ | {"TERM": "xterm"})

    assert re.search(r"epoch \d+/20 .* 0:00:\d\d left", screen)
    for expected in (
        "Backend: local",
        "Training on 1 worker",
        "Test accuracy",
        "Commonest class",
        str(storage / "digits"),
    ):
        assert expected in screen
    assert not re.search(r"INFO|Warning", screen)
    assert ical_ray.evaluate(storage / "digits")["metrics"]["test_accuracy"] >= 0.95
    assert sorted(path.name for path in (storage / "digits").iterdir()) == sorted(FILES)
    (tracked,) = MlflowClient(f"sqlite:///{storage}/mlflow.db").search_runs(["1"], "run_name = 'digits'")
    assert tracked.info.status == "FINISHED"


def test_a_non_finite_loss_stops_the_run_with_a_message(tickets, storage):
    keys = tickets | {"storage": storage, "name": "wild", "train.optimizer": "sgd", "train.learning_rate": 1e30}
    settings = [f"{key}={value}" for key, value in keys.items()]
    done = CliRunner().invoke(app, ["train", *settings, "--json"], catch_exceptions=False)
    assert (done.exit_code, done.stdout) == (1, "")
    assert re.search(r"The loss is (nan|inf) by step 11.*Lower train.learning_rate", done.stderr)
    assert "Traceback" not in done.stderr
    assert "restart" not in done.stderr
    (tracked,) = MlflowClient(f"sqlite:///{storage}/mlflow.db").search_runs(["1"], "run_name = 'wild'")
    assert tracked.info.status == "FAILED"


def test_many_blocks_are_preprocessed_in_order_and_only_once(tmp_path, caplog):
    texts = [f"w{row} and" if row < 5000 else "" for row in range(10_000)]
    rows = zip(texts, "ab" * 5000, strict=True)
    path = write_csv(tmp_path / "texts.csv", [("text", "label"), *rows])
    caplog.set_level(logging.INFO, "ical_ray")

    def times_preprocessed(max_tokens):
        keys = {"data.path": path, "model.name": "cnn-rand", "data.max_tokens": max_tokens, "storage": tmp_path}
        resolved, data = prepare_locally(keys)
        lexicon = sorted({word for text in texts for word in text.split()})
        words = np.array(["", "?", *lexicon])[data.arrays["inputs"]]
        assert [" ".join(row).strip() for row in words] == resolved.dataset.inputs.to_pylist()
        assert "and" in data.config.inputs.vocabulary
        return caplog.messages.count("Tokenising")

    assert [times_preprocessed(3), times_preprocessed(3), times_preprocessed(4)] == [1, 1, 2]
    for part in tmp_path.rglob("*.parquet"):
        part.write_bytes(b"damaged")
    assert times_preprocessed(3) == 3
    for manifest in tmp_path.rglob("manifest.json"):
        manifest.write_text(manifest.read_text().replace('"and"', '"or"'))
    assert times_preprocessed(3) == 4


def test_images_are_decoded_as_prediction_decodes_them(tmp_path):
    resolved, data = prepare_locally({"data.name": "digits", "storage": tmp_path})
    np.testing.assert_array_equal(data.arrays["inputs"], resolved.pipeline.encode(resolved.dataset.inputs.to_pylist()))


def test_a_frozen_backbones_features_are_computed_once(pretrained_resnet, steps_run_for):
    keys = {"data.name": "digits", "model.name": pretrained_resnet, "model.args.size": 32, "model.freeze": True}
    assert steps_run_for(keys | {"loss.name": "softmax"}) == ["Computing"]
    assert steps_run_for(keys | {"loss.name": "arcface"}) == []


def test_hcp_repeats_only_the_steps_that_differ(scenes, pretrained_resnet, steps_run_for):
    crops = scenes | {"hypotheses.mode": "crops", "hypotheses.clusters": 3}
    frozen = scenes | {"model.name": pretrained_resnet, "model.args.depth": None, "hypotheses.clusters": 3}
    assert steps_run_for(crops) == ["Proposing", "Clustering", "Warping"]
    assert steps_run_for(crops | {"loss.name": "squared"}) == []
    assert steps_run_for(crops | {"hypotheses.clusters": 2}) == ["Clustering", "Warping"]
    assert steps_run_for(frozen) == ["Computing"]


def test_a_step_that_fails_is_reported_by_its_own_words(tmp_path):
    resolved = resolve_job(given_keys({"data.name": "digits"}))
    inputs = pa.array([b"no image"] * len(resolved.dataset.labels), resolved.dataset.inputs.type)
    damaged = replace(resolved, dataset=replace(resolved.dataset, inputs=inputs))
    with pytest.raises(ical_ray.JobError, match="Cannot read some bytes as an image"):
        Preprocessor(locate(tmp_path)).train_data(damaged, LocalBackend())
    assert not list((tmp_path / ".prepared").iterdir())


@pytest.mark.parametrize(("metric", "separator"), [("macro-f1", None), ("balanced-accuracy", None), ("micro-f1", "|")])
def test_train_metric_chooses_the_epoch(tickets, tmp_path, metric, separator):
    keys = {"model.name": "cnn-rand", "model.args.dim": 8, "train.epochs": 4, "train.keep": "best", "storage": tmp_path}
    run = train_locally(tickets | keys | {"train.metric": metric, "data.label_separator": separator})
    key = f"val_{metric.replace('-', '_')}"
    scores = [epoch[key] for epoch in run.history()]
    result = run.result()
    assert scores[result["best_epoch"] - 1] == max(scores) == pytest.approx(result["metrics"][key])
    assert result["metrics"]["metric"] == ical_ray.evaluate(run.folder.local)["metrics"]["metric"] == metric
