"""Whole runs on a real Ray, with a real MLflow."""

import contextlib
import json
import logging
import os
import pty
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from ical_ray.pipelines.draft import Drafter
from mlflow import MlflowClient

import ical_ray
from ical_ray.backends.ray.data import Preparer
from ical_ray.config.defaults import resolve
from ical_ray.data.dataset import Dataset
from ical_ray.io.paths import locate
from ical_ray.runs.folder import FILES, Run
from tests.support.confined import confined, listening
from tests.support.samples import prepare_locally, train_locally

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def storage(tmp_path_factory):
    return tmp_path_factory.mktemp("storage")


def command(keys):
    return [sys.executable, "-m", "ical_ray", "train", *(f"{key}={value}" for key, value in keys.items()), "--json"]


def ical_train(cluster, keys):
    return subprocess.run(
        command(keys), env=os.environ | {"RAY_ADDRESS": cluster}, capture_output=True, text=True, timeout=400
    )


@pytest.fixture
def strict_machine(tmp_path_factory):
    """A command's prefix and variables, for a routable address, a read-only HOME and a long TMPDIR."""
    home, temporary = tmp_path_factory.mktemp("home"), tmp_path_factory.mktemp("long" * 7) / ("er" * 30)
    temporary.mkdir()
    shutil.copy(Path.home() / "ray_bootstrap_config.yaml", home)
    left_out = ("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "XDG_CACHE_HOME", "RAY_AUTH_TOKEN")
    variables = {name: value for name, value in os.environ.items() if name not in left_out}
    return confined(home), variables | {"HOME": str(home), "TMPDIR": str(temporary), "GLOO_SOCKET_IFNAME": "near"}


def test_the_demo_at_a_terminal_with_an_embedded_ray(tmp_path, strict_machine):
    (ours, theirs), (prefix, variables) = pty.openpty(), strict_machine
    demo = [sys.executable, "-m", "ical_ray", "train", ROOT / "jobs/digits.yaml", f"storage={tmp_path}", "name=demo"]
    with subprocess.Popen(
        [*prefix, *demo], stdout=theirs, stderr=theirs, cwd=tmp_path, env=variables | {"TERM": "xterm"}
    ) as process:
        os.close(theirs)
        output, addresses = b"", set()
        with contextlib.suppress(OSError):  # how a pseudo-terminal ends
            while chunk := os.read(ours, 65536):  # the spinner keeps this turning
                output += chunk
                with contextlib.suppress(OSError):  # the command has just ended
                    addresses |= listening(process.pid)
    os.close(ours)
    screen = re.sub(r"\x1b\[[?\d;]*\w", "", output.decode())
    assert process.returncode == 0, screen
    assert {address.is_loopback for address in addresses} == {True}, addresses
    assert re.search(r"epoch \d+/20 .* 0:00:\d\d left", screen)
    for expected in "2 workers with 1 CPU each", "Test accuracy", "Smallest angle", str(tmp_path / "demo"):
        assert expected in screen
    assert not re.search(r"INFO|pid=|Dataset", screen)
    assert "Started training worker group of size 2" in (tmp_path / "demo/ray.log").read_text()
    assert ical_ray.evaluate(tmp_path / "demo")["metrics"]["test_accuracy"] >= 0.95
    assert sorted(path.name for path in (tmp_path / "demo").iterdir()) == sorted(FILES)
    assert MlflowClient(f"sqlite:///{tmp_path}/mlflow.db").search_runs(["1"])[0].info.status == "FINISHED"


def test_two_ray_workers_give_the_result_of_one_process(cluster, tickets, storage, tmp_path):
    (vectors := tmp_path / "v.txt").write_text(
        "".join(f"{word} {' '.join(['0.1'] * 16)}\n" for word in ("my", "refund"))
    )
    keys = tickets | {"storage": storage, "model.args.dropout": 0, "model.vectors": vectors, "train.epochs": 2}
    result, alone = ical_ray.train(keys, ["scaling.workers=2"]), train_locally(keys)

    assert (result["metrics"]["val_rows"], result["metrics"]["test_rows"]) == (21, 30)
    assert result["report"] == f"{result['run_dir']}/report.html"
    assert 0 < result["vector_coverage"]["tokens"] < 0.5
    run = Run.open_finished(result["run_dir"])
    np.testing.assert_allclose(run.predictions("val")[0], alone.predictions("val")[0], atol=1e-4)
    assert [r["loss"] for r in run.history()] == pytest.approx([r["loss"] for r in alone.history()], rel=1e-4)
    tracked = MlflowClient(result["tracking_uri"]).get_run(result["run_id"]).data
    assert tracked.metrics["test_accuracy"] == result["metrics"]["test_accuracy"]
    assert tracked.tags["ical.model_uri"] == result["model_uri"]


@pytest.mark.cluster
def test_an_interrupted_run_resumes_by_name_on_other_workers(cluster, tickets, storage):
    place, history = {"storage": storage, "name": "007"}, storage / "007/history.json"
    first = command(tickets | place | {"scaling.workers": 2, "train.epochs": 80})
    with subprocess.Popen(
        first, env=os.environ | {"RAY_ADDRESS": cluster}, stderr=subprocess.PIPE, text=True
    ) as process:
        while not history.exists() and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGTERM)  # which is answered as Ctrl-C is
        assert "To resume, repeat the command with name=007" in process.communicate(timeout=120)[1]
    assert process.returncode == 130
    before = json.loads(history.read_text())
    assert len(before) < 80

    done = ical_train(cluster, place | {"scaling.workers": 1})
    result = json.loads(done.stdout)
    assert "Resuming 007" in done.stderr
    assert re.findall("Warning: (.*), so .* will differ", done.stderr) == ["scaling.workers was 2 and is now 1"]
    assert json.loads(history.read_text())[: len(before)] == before
    client = MlflowClient(result["tracking_uri"])
    (tracked,) = client.search_runs(["1"], "run_name = '007'")
    assert (tracked.info.status, tracked.data.params["scaling.workers"]) == ("FINISHED", "2")
    assert sorted(metric.step for metric in client.get_metric_history(result["run_id"], "loss")) == list(range(1, 81))


@pytest.mark.cluster
def test_a_non_finite_loss_stops_the_run_with_a_message(cluster, tickets, storage):
    keys = {
        "storage": storage,
        "name": "wild",
        "train.optimizer": "sgd",
        "train.learning_rate": 1e30,
        "scaling.workers": 2,
    }
    done = ical_train(cluster, tickets | keys)
    assert (done.returncode, done.stdout) == (1, "")
    assert re.search(r"The loss is (nan|inf) by step 11.*Lower train.learning_rate", done.stderr)
    assert "Traceback" not in done.stderr
    assert (
        MlflowClient(f"sqlite:///{storage}/mlflow.db").search_runs(["1"], "run_name = 'wild'")[0].info.status
        == "FAILED"
    )


def test_a_job_that_can_never_be_scheduled_is_refused_and_leaves_nothing(cluster, tickets, tmp_path):
    with pytest.raises(ical_ray.JobError, match=r"needs 3 workers with 1 CPU each, but the cluster has.* 2 CPUs"):
        ical_ray.train(tickets, {"storage": tmp_path, "scaling.workers": 3})
    assert not list(tmp_path.iterdir())


def test_ray_data_prepares_many_blocks_in_order_and_only_once(cluster, tmp_path, caplog):
    dataset = Dataset.of(
        "text", {"train": ([f"w{row} and" if row < 5000 else "" for row in range(10_000)], "ab" * 5000)}
    )
    caplog.set_level(logging.INFO, "ical_ray")

    def times_prepared(max_tokens):
        job = resolve({"model.name": "cnn-rand", "data.max_tokens": max_tokens}, "text")
        draft = Drafter().draft(job, dataset, None)
        prepared = Preparer(locate(tmp_path)).prepare(dataset, draft)
        words = np.array(["", "?", *prepared.lexicon])[prepared.inputs]
        assert [" ".join(row).strip() for row in words] == dataset.inputs.to_pylist()
        return caplog.text.count("with Ray Data")

    assert [times_prepared(3), times_prepared(3), times_prepared(4)] == [1, 1, 2]
    for part in tmp_path.rglob("*.parquet"):
        part.write_bytes(b"damaged")
    assert times_prepared(3) == 3
    for manifest in tmp_path.rglob("manifest.json"):
        manifest.write_text(manifest.read_text().replace('"and"', '"or"'))
    assert times_prepared(3) == 4


def test_ray_data_decodes_images_as_prediction_does(cluster, tmp_path):
    resolved, examples = prepare_locally({"data.name": "digits"})
    np.testing.assert_array_equal(
        Preparer(locate(tmp_path)).prepare(resolved.dataset, resolved.draft).inputs, examples.inputs
    )


def test_ray_data_computes_a_frozen_backbones_features_once(cluster, pretrained_resnet, tmp_path, caplog):
    caplog.set_level(logging.INFO, "ical_ray")
    keys = {"data.name": "digits", "model.name": pretrained_resnet, "model.args.size": 32, "model.freeze": True}
    for loss in "softmax", "arcface":
        resolved, examples = prepare_locally(keys | {"loss.name": loss})
        prepared = Preparer(locate(tmp_path)).prepare(resolved.dataset, resolved.draft)
        np.testing.assert_allclose(prepared.inputs, examples.inputs, atol=1e-3)
    assert caplog.text.count("Computing features with Ray Data") == 1
