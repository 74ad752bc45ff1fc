"""Several nodes, an object store, a tracking server, and an autoscaler."""

import csv
import io
import json
import os
import re
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import boto3
import psutil
import pytest
from mlflow import MlflowClient
from ray.autoscaler._private.fake_multi_node.node_provider import FAKE_HEAD_NODE_ID, FakeMultiNodeProvider
from ray.cluster_utils import Cluster

import ical_ray
from ical_ray.config.job import Data
from ical_ray.data.sources import read_dataset
from ical_ray.data.text.vectors import load_vectors
from ical_ray.io.lease import leased
from ical_ray.io.paths import locate
from ical_ray.runs.folder import FILES, Run
from tests.support.commands import (
    MARK,
    Command,
    check_tracked_once,
    free_port,
    marked,
    marking,
    mlflow_server,
    serving,
    wait_until_gone,
    wait_until_nothing_is_left,
)
from tests.support.faults import ON_TWO_WORKERS, check_as_if_unbroken, place_of_the_unbroken_run
from tests.support.gate import after_epoch, gate_in
from tests.support.samples import write_scenes


@pytest.fixture(scope="module")
def bucket():
    """Puts a file or a folder in the bucket `ours`, and returns its URI."""
    port = free_port()
    with serving(port, "moto.server", "-H", "127.0.0.1", "-p", port) as endpoint, pytest.MonkeyPatch.context() as patch:
        patch.delenv("AWS_PROFILE", raising=False)
        variables = {"ENDPOINT_URL": endpoint, "ACCESS_KEY_ID": "id", "SECRET_ACCESS_KEY": "key", "REGION": "us-east-1"}
        for name, value in variables.items():
            patch.setenv(f"AWS_{name}", value)
        client = boto3.client("s3")
        client.create_bucket(Bucket="ours")

        def put(path):
            path = Path(path)
            for file in filter(Path.is_file, [path, *path.rglob("*")]):
                client.put_object(Bucket="ours", Key=f"data/{file.relative_to(path.parent)}", Body=file.read_bytes())
            return f"s3://ours/data/{path.name}"

        yield put


class Nodes:
    """A head for the driver alone, and nodes with room for a worker each."""

    def __init__(self, variables):
        self.variables = variables
        self.workers = []
        quick_to_miss_a_node = {"health_check_initial_delay_ms": 1000, "health_check_period_ms": 500}
        head = {"num_cpus": 0, "include_dashboard": False, "_system_config": quick_to_miss_a_node}
        with self._marked():
            self.cluster = Cluster(initialize_head=True, head_node_args=head)

    def add(self):
        with self._marked():
            self.workers.append(self.cluster.add_node(num_cpus=1))

    def remove(self):
        self.cluster.remove_node(self.workers.pop(), allow_graceful=False)

    def wait_until_no_worker_trains(self):
        def is_train_worker(process):
            with suppress(psutil.Error):
                return "".join(process.cmdline()).startswith("ray::RayTrainWorker")

        wait_until_gone(list(filter(is_train_worker, marked(self.variables[MARK]))))

    @contextmanager
    def _marked(self):
        with pytest.MonkeyPatch.context() as patch:
            for name, value in self.variables.items():
                patch.setenv(name, value)
            yield


@pytest.fixture(scope="module")
def nodes(bucket):
    """It starts after the bucket, so that the nodes have its address."""
    with marking() as variables:
        nodes = Nodes(variables)
        yield nodes
        nodes.cluster.shutdown()


@pytest.fixture
def two_nodes(nodes):
    """The variables of a command that joins that cluster. A node that an earlier test removed is replaced."""
    while len(nodes.workers) < 2:
        nodes.add()
    with marking() as variables:
        yield variables | {"RAY_ADDRESS": nodes.cluster.address}


@pytest.fixture
def gate(tmp_path):
    with gate_in(tmp_path / "gate") as gate:
        yield gate


@pytest.fixture(scope="module")
def remote(tickets, bucket, tmp_path_factory):
    """A job with nothing on this machine's disks."""
    with mlflow_server(tmp_path_factory.mktemp("mlflow"), free_port()) as uri:
        data = {key: bucket(path) for key, path in tickets.items() if key.endswith("path")}
        yield tickets | data | {"storage": "s3://ours/my%20runs", "tracking.uri": uri}


def test_a_worker_on_each_node_streams_from_s3_and_resumes_there(two_nodes, remote, gate):
    keys = remote | gate.keys | {"name": "né", "scaling.workers": 2, "scaling.stream_above_mb": 0, "train.epochs": 4}
    run = Run(locate(remote["storage"]) / "né")
    gate.hold_at(after_epoch(2))
    first = Command("train", keys, two_nodes)
    raylets = {worker.ppid() for worker in first.until_held(gate, 2)}
    assert len(raylets) == 2
    first.process.terminate()  # which is answered as Ctrl-C is
    assert "To resume, repeat the command with name=né" in first.ends(130)
    gate.open()
    again = Command("train", keys, two_nodes)
    result = again.result()

    assert "Going on from step 22 of 44" in again.said
    assert "Warning" not in again.said
    assert result["metrics"]["test_accuracy"] > 0.9
    assert run.folder.names() == sorted(FILES)
    assert (run.folder / "ray.log").read().count(b"world_rank=1") == 2
    check_tracked_once(result)
    assert "model.json" in {file.path for file in MlflowClient(remote["tracking.uri"]).list_artifacts(result["run_id"])}
    listed = {run["name"]: run for run in ical_ray.list_runs({"storage": remote["storage"]})["runs"]}[result["name"]]
    assert (listed["state"], listed["score"]) == ("finished", result["metrics"]["test_accuracy"])

    scored = ical_ray.evaluate(result["run_dir"], {"data.path": remote["data.test_path"]})
    assert scored["metrics"]["test_accuracy"] == result["metrics"]["test_accuracy"]
    ical_ray.predict(result["run_dir"], remote["data.test_path"], output="s3://ours/out/labelled.csv")
    rows = list(csv.DictReader(io.StringIO((locate("s3://ours/out") / "labelled.csv").read().decode("utf-8-sig"))))
    assert sum(row["prediction"] == row["label"] for row in rows) == round(30 * result["metrics"]["test_accuracy"])


def test_trials_that_hold_every_core_can_stream_from_s3(two_nodes, remote):
    keys = remote | {"scaling.stream_above_mb": 0, "compare.seeds": 2, "train.epochs": 4}
    result = Command("compare", keys, two_nodes).result()
    assert [arm["mean"] > 0.8 for arm in result["arms"]] == [True, True]
    assert [arm["status"] for arm in result["arms"]] == ["finished"] * 2
    client = MlflowClient(remote["tracking.uri"])
    children = client.search_runs(["1"], f"tags.mlflow.parentRunId = '{result['run_id']}'")
    assert [child.info.status for child in children] == ["FINISHED"] * 4
    assert (locate(result["run_dir"]) / "report.html").exists()


def test_storage_that_the_nodes_do_not_share_is_found_before_any_work(two_nodes, tickets, tmp_path):
    """The path is one, and each process finds its own working directory behind it."""
    command = Command("train", tickets | {"storage": "/proc/self/cwd/runs"}, two_nodes, cwd=tmp_path)
    assert re.search(r"does not share the storage.*Set storage to an s3://", command.ends(2))
    assert "Tokenising" not in command.said
    assert not list((tmp_path / "runs").iterdir())


def test_a_node_is_removed_and_another_comes(nodes, two_nodes, tickets, gate, tmp_path, tmp_path_factory):
    job = tickets | ON_TWO_WORKERS
    unbroken = Command("train", job | place_of_the_unbroken_run(tmp_path_factory), two_nodes).result()

    gate.hold_at(after_epoch(2))
    command = Command("train", job | gate.keys | {"storage": tmp_path / "runs"}, two_nodes)
    command.until_held(gate, 2)
    nodes.remove()
    command.until_it_says("Waiting for nodes")
    gate.open()
    nodes.add()
    check_as_if_unbroken(command.result(), unbroken)
    assert "needs 2 workers with 1 CPU each, and the cluster has room for 1" in command.said
    wait_until_nothing_is_left(two_nodes)
    nodes.wait_until_no_worker_trains()


def test_a_node_that_never_comes_fails_the_job(nodes, two_nodes, tickets, gate, tmp_path):
    keys = tickets | gate.keys | {"storage": tmp_path / "runs", "scaling.workers": 2, "scaling.wait_minutes": 0.05}
    gate.hold_at(after_epoch(1))
    command = Command("train", keys, two_nodes)
    command.until_held(gate, 2)
    nodes.remove()
    assert "No node came in 0.05 minutes (scaling.wait_minutes)" in command.ends(1)
    nodes.wait_until_no_worker_trains()


def test_every_kind_of_data_reads_from_s3_as_from_a_disk(bucket, real_data, tmp_path):
    for name, folder in (None, write_scenes(tmp_path / "scenes", 12)), ("trec", real_data / "text/trec"):
        there, here = (read_dataset(Data(name=name, path=path)) for path in (bucket(folder), str(folder)))
        assert there.fingerprint == here.fingerprint
    vectors = tmp_path / "v.txt"
    vectors.write_text("my 1 2\n")
    assert load_vectors(bucket(vectors)).matrix.tolist() == [[1, 2]]
    vectors.write_text("")
    with pytest.raises(ical_ray.JobError, match=r"s3://ours/data/v\.txt holds no vectors"):
        load_vectors(bucket(vectors))


def test_a_name_on_s3_is_held_once_and_a_missing_bucket_is_named(bucket, tickets):
    with leased(locate("s3://ours/runs"), "held"), pytest.raises(ical_ray.JobError, match="held is in use"):
        ical_ray.train(tickets, {"storage": "s3://ours/runs", "name": "held"})
    with pytest.raises(ical_ray.JobError, match="s3://absent"):
        ical_ray.train(tickets, {"storage": "s3://absent/runs", "name": "held"})


@contextmanager
def autoscaler(version, resources):
    """Ray's own autoscaler, which may start two nodes on this machine beside a head without cores."""
    head = "ray.head.default"
    port = free_port()
    # Under its own type, this provider needs a file of defaults that Ray's wheel lacks.
    provider = {"type": "external", "module": f"{FakeMultiNodeProvider.__module__}.FakeMultiNodeProvider"}
    provider |= {"gcs_address": f"127.0.0.1:{port}", "launch_multiple": True}
    provider |= dict.fromkeys(["use_node_id_as_ip", "disable_node_updaters", "disable_launch_config_check"], True)
    config = {
        "cluster_name": "test",
        "max_workers": 2,
        "provider": provider | {"head_node_id": FAKE_HEAD_NODE_ID},
        "head_node_type": head,
        "available_node_types": {
            head: {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
            "small": {"resources": resources, "node_config": {}, "min_workers": 0, "max_workers": 2},
        },
        "upscaling_speed": 1.0,
        "idle_timeout_minutes": 10,
        **{name: {} for name in ("auth", "docker", "file_mounts")},
        **{f"{name}_commands": [] for name in ("initialization", "setup", "head_setup", "worker_setup")},
        **{name: [] for name in ("head_start_ray_commands", "worker_start_ray_commands", "cluster_synced_files")},
    }
    of_the_head = {
        "RAY_FAKE_CLUSTER": "1",
        "AUTOSCALER_UPDATE_INTERVAL_S": "1",
        "RAY_OVERRIDE_NODE_ID_FOR_TESTING": FAKE_HEAD_NODE_ID,
    }
    if version == 2:
        of_the_head |= {"RAY_enable_autoscaler_v2": "1", "RAY_CLOUD_INSTANCE_ID": FAKE_HEAD_NODE_ID}
    with tempfile.TemporaryDirectory() as scratch, marking() as variables:
        file = Path(scratch, "cluster.yaml")
        file.write_text(json.dumps(config))
        ray = Path(sys.executable).with_name("ray")
        variables = variables | {"RAY_TMPDIR": scratch, "RAY_AUTH_MODE": "token"}
        subprocess.run(
            [ray, "get-auth-token", "--generate"], env=os.environ | variables, capture_output=True, check=True
        )
        options = [f"--port={port}", "--num-cpus=0", "--include-dashboard=false", f"--autoscaling-config={file}"]
        subprocess.run([ray, "start", "--head", *options], env=os.environ | variables | of_the_head, check=True)
        yield variables | {"RAY_ADDRESS": f"127.0.0.1:{port}"}


def test_a_job_waits_for_the_autoscalers_nodes_unless_they_can_never_come(tickets, tmp_path):
    keys = tickets | {"storage": tmp_path, "train.epochs": 2}
    with autoscaler(2, {"CPU": 1}) as environment:
        command = Command("train", keys | {"scaling.workers": 2}, environment)
        assert command.result()["epochs"] == 2
        assert re.search(r"Waiting for nodes, 30 minutes at most: .* room for 0\nThe nodes are there", command.said)
        refused = Command("train", keys | {"scaling.workers": 3}, environment).ends(2)
        assert "the autoscaler can add no more that fit, and the cluster has 2 CPUs" in refused


def test_the_older_autoscaler_is_waited_for_too_and_its_gpus_are_tried(tmp_path):
    script = (
        "import ray; from ical_ray.backends.ray.nodes import admit; from ical_ray.config.job import Scaling; "
        "from ical_ray.io.paths import locate; ray.init(); "
        f"print(*admit([Scaling(workers=2)], locate('{tmp_path}'), False, True))"
    )
    with autoscaler(1, {"CPU": 2, "GPU": 9}) as environment:  # more than a real machine's torch sees
        done = subprocess.run(
            [sys.executable, "-c", script], env=os.environ | environment, capture_output=True, text=True, timeout=300
        )
    assert "2 workers with 1 CPU each" in done.stdout, done.stderr
    assert "Using the CPUs, since torch cannot use the GPUs that Ray counts" in done.stderr
