import socket
import sqlite3
from contextlib import closing

import pytest
from mlflow import MlflowClient

from ical_ray.config.job import Scaling
from ical_ray.tracking import tracker
from ical_ray.tracking.database import create_database, database_uri
from ical_ray.tracking.logger import MlflowLogger
from tests.support.commands import free_port, mlflow_server
from tests.support.samples import begin_locally, fit_locally


@pytest.fixture(scope="module")
def storage(tmp_path_factory):
    return tmp_path_factory.mktemp("my runs é")


def test_a_run_is_mirrored_whole_and_repeating_adds_nothing(tickets, storage, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tags = {"tracking.tags.team@../x": "search", "tracking.experiment": "it's mine"}
    job, data, run = begin_locally(tickets | tags | {"storage": storage, "scaling.workers": 2})
    mirror = MlflowLogger(job, run)
    run_id, client = mirror.sync("RUNNING"), MlflowClient(mirror.uri)
    fit_locally(job, data, run)
    resumed = MlflowLogger(job.model_copy(update={"scaling": Scaling(workers=1)}), run)
    statuses = ["FAILED", "RUNNING", "FINISHED", "FINISHED"]
    for status in statuses:
        assert resumed.sync(status) == run_id
        assert client.get_run(run_id).info.status == status

    data, result = client.get_run(run_id).data, run.result()
    expected = {"loss.lambda": "0.1", "model.args.maps": "150", "scaling.workers": "2", "train.epochs": "8"}
    assert expected.items() <= data.params.items()
    assert data.params["data.fingerprint"] == run.record()["data"]["fingerprint"]
    assert data.tags["latest.scaling.workers"] == "1"
    assert "search" in data.tags.values()
    assert data.tags["version.torch"] == run.record()["versions"]["torch"]
    for name in "loss", "val_accuracy", "min_angle_degrees", "rows_per_second":
        logged = sorted((metric.step, metric.value) for metric in client.get_metric_history(run_id, name))
        assert logged == [(record["epoch"], record[name]) for record in run.history()]
    assert [m.value for m in client.get_metric_history(run_id, "test_accuracy")] == [result["metrics"]["test_accuracy"]]
    assert len([name for name in data.metrics if name.startswith("test_recall/")]) == 3
    assert {"job.yaml", "model.json", "predictions.parquet"} <= {f.path for f in client.list_artifacts(run_id)}
    assert not list(tmp_path.iterdir())


def test_a_tracker_that_is_down_costs_a_warning_and_no_credential_is_kept(tickets, storage, caplog):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        job, _, run = begin_locally(tickets | {"storage": storage, "tracking.uri": f"http://me:hunter2@{address}"})
        assert MlflowLogger(job, run).sync("FINISHED") is None
    assert f"MLflow at http://{address} failed" in caplog.text
    assert "hunter2" not in "".join(r.getMessage() for r in caplog.records if r.name.startswith("ical_ray"))
    assert run.keys()["tracking.uri"] == f"http://{address}"


def test_a_tracker_that_never_answers_is_warned_of_once(tickets, storage, caplog):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        uri = f"http://127.0.0.1:{silent.getsockname()[1]}"
        job, _, run = begin_locally(tickets | {"storage": storage, "tracking.uri": uri})
        (mirror := MlflowLogger(job, run)).check()
        assert mirror.sync("RUNNING") is None
    assert [record.getMessage() for record in caplog.records] == [
        f"MLflow at {uri} failed (no answer in 4 s). Training goes on."
    ]


def test_a_tracker_that_comes_up_late_is_sent_every_epoch(tickets, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(tracker, "SECONDS_AFTER_A_FAILURE", 0)
    keys = {"storage": tmp_path, "tracking.uri": f"http://127.0.0.1:{(port := free_port())}", "train.epochs": 60}
    job, data, run = begin_locally(tickets | keys)
    mirror = MlflowLogger(job, run)
    assert mirror.sync("RUNNING") is None
    assert "failed (no connection). Training goes on" in caplog.text
    fit_locally(job, data, run)
    with mlflow_server(tmp_path, port):
        history = MlflowClient(mirror.uri).get_metric_history(mirror.sync("RUNNING"), "loss")
    assert sorted(metric.step for metric in history) == list(range(1, 61))


def test_the_database_lies_in_storage_whatever_that_is_called(tickets, tmp_path):
    job, _, run = begin_locally(tickets | {"storage": tmp_path / "a%20b?c"})
    assert MlflowLogger(job, run).sync("RUNNING")
    assert [path.name for path in tmp_path.iterdir()] == ["a%20b?c"]
    assert (tmp_path / "a%20b?c/mlflow.db").exists()


def test_the_first_database_appears_whole_and_is_never_replaced(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
    create_database(tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == ["mlflow.db"]
    MlflowClient(database_uri(tmp_path)).create_experiment("kept")
    create_database(tmp_path)
    with closing(sqlite3.connect(tmp_path / "mlflow.db")) as connection:
        assert ("kept",) in connection.execute("select name from experiments").fetchall()
    create_database(tmp_path / "other")
    assert [found.name for found in MlflowClient(database_uri(tmp_path / "other")).search_experiments()] == ["Default"]
