import http.server
import json
import shutil
import socket
import sqlite3
import sys
import threading
from contextlib import closing
from pathlib import Path

import boto3
import mlflow
import pytest
from mlflow import MlflowClient
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore
from mlflow.tracking._tracking_service.utils import _tracking_store_registry

from ical_ray.config.job import Scaling, Tracking
from ical_ray.io.paths import locate
from ical_ray.tracking import tracker
from ical_ray.tracking.database import create_database, database_uri
from ical_ray.tracking.experiment import Experiment
from ical_ray.tracking.logger import MlflowLogger
from tests.support.cli import ical
from tests.support.commands import free_port, mlflow_server, serving
from tests.support.samples import begin_locally, fit_locally

FORMAT_1 = Path(__file__).parents[1] / "format_1"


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


def test_a_deleted_experiment_stays_deleted_and_has_a_successor(tickets, tmp_path, caplog):
    job, _, run = begin_locally(tickets | {"storage": tmp_path})
    logger = MlflowLogger(job, run)
    run_id = logger.sync("RUNNING")
    client = MlflowClient(logger.uri)
    for successor in "ical (2)", "ical (3)":
        client.delete_experiment(client.get_run(run_id).info.experiment_id)
        run_id = logger.sync("RUNNING")
        assert client.get_experiment(client.get_run(run_id).info.experiment_id).name == successor
        assert logger.sync("FAILED") == run_id
        assert caplog.text.count(f"'ical' is deleted, so this goes to '{successor}'") == 1
    assert MlflowLogger(job, run).sync("FAILED") == run_id
    assert {experiment.name for experiment in client.search_experiments()} == {"Default", "ical (3)"}


def test_an_artifact_store_that_fails_leaves_no_run_running_and_gets_its_files_later(tmp_path, monkeypatch):
    def repeat():
        done = ical("tune", FORMAT_1 / "data/space.yaml", f"storage={tmp_path}", "name=search", "--json")
        assert done.exit_code == 0, done.output
        return json.loads(done.stdout), done.stderr

    shutil.copytree(FORMAT_1 / "runs/search", tmp_path / "search")
    create_database(tmp_path)
    client = MlflowClient(database_uri(tmp_path))
    experiment = client.create_experiment("ical", "s3://ours/files")
    port = free_port()
    with serving(port, "moto.server", "-H", "127.0.0.1", "-p", port) as endpoint:
        monkeypatch.delenv("AWS_PROFILE", raising=False)
        for name, value in {"ENDPOINT_URL": endpoint, "ACCESS_KEY_ID": "id", "SECRET_ACCESS_KEY": "key"}.items():
            monkeypatch.setenv(f"AWS_{name}", value)
        with monkeypatch.context() as uninstalled:
            uninstalled.setitem(sys.modules, "boto3", None)
            assert "it needs the module boto3" in repeat()[1]
        result, said = repeat()
        assert "NoSuchBucket" in said
        assert result["run_id"] is None
        assert [run.info.status for run in client.search_runs([experiment])] == ["FINISHED"] * 3
        assert not client.search_logged_models([experiment])

        boto3.client("s3", region_name="us-east-1").create_bucket(Bucket="ours")
        result, said = repeat()
        assert "MLflow at" not in said
        assert client.get_logged_model(result["model_uri"].removeprefix("models:/")).status == "READY"
        for run in client.search_runs([experiment]):
            assert "job.yaml" in {file.path for file in client.list_artifacts(run.info.run_id)}
            assert "ical.lacks_files" not in run.data.tags


def test_a_tracker_without_its_plugin_says_what_is_missing(tickets, storage, caplog):
    remedies = {"arn:aws:sagemaker:x": "Install sagemaker-mlflow", "localhost:5000": "starts with http://"}
    for uri, remedy in remedies.items():
        job, _, run = begin_locally(tickets | {"storage": storage, "tracking.uri": uri})
        assert MlflowLogger(job, run).sync("RUNNING") is None
        assert remedy in caplog.text


def test_a_plugin_finds_the_tracker_set_and_chooses_where_files_go(tickets, tmp_path, monkeypatch):
    seen = []

    def open_store(store_uri, artifact_uri):
        seen.append(mlflow.get_tracking_uri())
        return SqlAlchemyStore(database_uri(tmp_path), str(tmp_path / "the plugin's"))

    monkeypatch.setitem(_tracking_store_registry._registry, "arn", open_store)
    create_database(tmp_path)
    before = mlflow.get_tracking_uri()
    job, _, run = begin_locally(tickets | {"storage": tmp_path, "tracking.uri": "arn:aws:sagemaker:ours"})
    run_id = MlflowLogger(job, run).sync("FAILED")
    assert (seen, mlflow.get_tracking_uri()) == (["arn:aws:sagemaker:ours"], before)
    assert (tmp_path / "the plugin's/1" / run_id / "artifacts/job.yaml").exists()


class Workspace(http.server.BaseHTTPRequestHandler):
    """Stands in for Databricks, as far as finding and creating an experiment goes."""

    def do_GET(self):
        if self.path.endswith("/scim/v2/Me"):
            self.answer(200, {"userName": "me@example.com"})
        else:
            self.answer(404, {"error_code": "RESOURCE_DOES_NOT_EXIST", "message": "There is none."})

    def do_POST(self):
        self.server.created.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.answer(200, {"experiment_id": "7"})

    def answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


def test_on_databricks_an_experiment_is_a_path_in_the_users_folder(tmp_path, monkeypatch):
    with http.server.HTTPServer(("127.0.0.1", 0), Workspace) as server:
        server.created = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        variables = {"HOST": f"http://127.0.0.1:{server.server_port}", "TOKEN": "token", "AUTH_TYPE": "pat"}
        for name, value in variables.items():
            monkeypatch.setenv(f"DATABRICKS_{name}", value)
        for name in "ical", "/Shared/ours":
            Experiment("databricks", Tracking(experiment=name), locate(tmp_path)).open()
        server.shutdown()
    assert server.created == [{"name": "/Users/me@example.com/ical"}, {"name": "/Shared/ours"}]
