"""Whole runs on a real Ray, with a real MLflow."""

import logging
import os
import re
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from mlflow import MlflowClient

import ical_ray
from ical_ray.runs.folder import FILES, Run
from tests.support.commands import ROOT, at_a_terminal, wait_until_nothing_is_left
from tests.support.confined import confined, listening
from tests.support.samples import train_locally, write_tickets


@pytest.fixture(scope="module")
def storage(tmp_path_factory):
    return tmp_path_factory.mktemp("storage")


@pytest.fixture
def strict_machine(tmp_path_factory):
    """A command's prefix and variables, for a routable address, a read-only HOME and a long TMPDIR."""
    home = tmp_path_factory.mktemp("home")
    temporary = tmp_path_factory.mktemp("long" * 7) / ("er" * 30)
    temporary.mkdir()
    shutil.copy(Path.home() / "ray_bootstrap_config.yaml", home)
    left_out = ("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "XDG_CACHE_HOME", "RAY_AUTH_TOKEN")
    variables = {name: value for name, value in os.environ.items() if name not in left_out}
    return confined(home), variables | {"HOME": str(home), "TMPDIR": str(temporary), "GLOO_SOCKET_IFNAME": "near"}


def test_the_demo_at_a_terminal_with_an_embedded_ray(tmp_path, strict_machine, embedded):
    prefix, variables = strict_machine
    addresses = set()

    def note_addresses(process):
        with suppress(OSError):  # the command has just ended
            addresses.update(listening(process.pid))

    demo = [sys.executable, "-m", "ical_ray", "train", ROOT / "jobs/digits.yaml", f"storage={tmp_path}", "name=demo"]
    # Ray counts a GPU that torch cannot use.
    demo.append("scaling.use_gpu=")
    variables = variables | {"RAY_OVERRIDE_RESOURCES": '{"GPU": 1}', "CUDA_VISIBLE_DEVICES": "99"}
    screen = at_a_terminal([*prefix, *demo], note_addresses, cwd=tmp_path, env=variables | embedded | {"TERM": "xterm"})
    wait_until_nothing_is_left(embedded)

    assert {address.is_loopback for address in addresses} == {True}, addresses
    assert re.search(r"epoch \d+/20 .* 0:00:\d\d left", screen)
    assert "Backend: ray, since there are 2 workers" in screen
    assert "Using the CPUs, since torch cannot use the GPUs that Ray counts" in screen
    for expected in "2 workers with 1 CPU each", "Test accuracy", "Smallest angle", str(tmp_path / "demo"):
        assert expected in screen
    assert not re.search(r"INFO|pid=|Dataset", screen)
    assert "Started training worker group of size 2" in (tmp_path / "demo/ray.log").read_text()
    assert ical_ray.evaluate(tmp_path / "demo")["metrics"]["test_accuracy"] >= 0.95
    assert sorted(path.name for path in (tmp_path / "demo").iterdir()) == sorted(FILES)
    assert MlflowClient(f"sqlite:///{tmp_path}/mlflow.db").search_runs(["1"])[0].info.status == "FINISHED"


def test_two_ray_workers_give_the_result_of_one_process(cluster, tickets, storage, tmp_path):
    vectors = tmp_path / "v.txt"
    vectors.write_text("".join(f"{word} {' '.join(['0.1'] * 16)}\n" for word in ("my", "refund")))
    keys = tickets | {"storage": storage, "model.args.dropout": 0, "model.vectors": vectors, "train.epochs": 2}
    result = ical_ray.train(keys, ["scaling.workers=2"])
    alone = train_locally(keys | {"storage": tmp_path})

    assert (result["metrics"]["val_rows"], result["metrics"]["test_rows"]) == (21, 30)
    assert result["report"] == f"{result['run_dir']}/report.html"
    assert 0 < result["vector_coverage"]["tokens"] < 0.5
    run = Run.open_finished(result["run_dir"])
    np.testing.assert_allclose(run.predictions("val")[0], alone.predictions("val")[0], atol=1e-4)
    assert [r["loss"] for r in run.history()] == pytest.approx([r["loss"] for r in alone.history()], rel=1e-4)
    tracked = MlflowClient(result["tracking_uri"]).get_run(result["run_id"]).data
    assert tracked.metrics["test_accuracy"] == result["metrics"]["test_accuracy"]
    assert tracked.tags["ical.model_uri"] == result["model_uri"]


def test_two_ray_workers_share_out_the_folds_and_the_linear_members(cluster, encoder, storage, tmp_path):
    # 65 rows leave one for the last batch, and so none for the second worker.
    keys = {"data.path": write_tickets(tmp_path / "t.csv", 65), "model.name": f"hf:{encoder}", "model.dropout": 0}
    keys |= {"train.epochs": 2, "train.batch_size": 16}
    run = Run.open_finished(ical_ray.train(keys | {"storage": storage, "scaling.workers": 2})["run_dir"])
    alone = train_locally(keys | {"storage": tmp_path})
    np.testing.assert_allclose(run.predictions("test")[0], alone.predictions("test")[0], atol=1e-2)
    texts = ["my refund", "parcel tracking again"]
    ours, theirs = (ical_ray.load(folder.folder.local).logits(texts) for folder in (run, alone))
    np.testing.assert_allclose(ours, theirs, atol=1e-2)


def test_a_non_finite_loss_stops_every_worker_with_a_message(cluster, tickets, storage):
    wild = {"train.optimizer": "sgd", "train.learning_rate": 1e30}
    with pytest.raises(ical_ray.TrainingError, match=r"^The loss is (nan|inf) by step 11.*Lower train.learning_rate"):
        ical_ray.train(tickets | wild, {"storage": storage, "name": "wild", "scaling.workers": 2})
    (tracked,) = MlflowClient(f"sqlite:///{storage}/mlflow.db").search_runs(["1"], "run_name = 'wild'")
    assert tracked.info.status == "FAILED"


def test_a_job_that_can_never_be_scheduled_is_refused_and_leaves_nothing(cluster, tickets, tmp_path, caplog):
    caplog.set_level(logging.INFO, "ical_ray")
    with pytest.raises(ical_ray.JobError, match=r"needs 3 workers with 1 CPU each, but the cluster has.* 2 CPUs"):
        ical_ray.train(tickets, {"storage": tmp_path, "scaling.workers": 3})
    assert "Backend: ray, since this process is connected to it" in caplog.text
    assert not list(tmp_path.iterdir())
