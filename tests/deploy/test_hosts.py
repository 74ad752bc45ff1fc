"""`ray job submit` on separate hosts, which have only a bucket in common. The commands are those of docs/clusters.md.

Starting a job's workers takes far longer than its training, so each job here shows several things.
"""

import csv
import io
import os
import re
import shlex
import shutil
import time
from urllib.parse import urlsplit

import pytest
from mlflow import MlflowClient

import ical_ray
from ical_ray.io.paths import locate
from ical_ray.runs import checkpoints
from ical_ray.runs.folder import FILES, Run
from ical_ray.studies.folder import Study
from tests.support.buckets import emulator_settings, s3_bucket
from tests.support.cluster import EXPORTS, INSTALL, MANUAL, SUBMIT, Cluster, with_more
from tests.support.commands import (
    ROOT,
    check_equal,
    check_tracked_once,
    free_port,
    mlflow_server,
    wait_until,
    wait_until_gone,
)
from tests.support.gate import CODE, LAMBDA, Gate, after_epoch
from tests.support.hosts import ADDRESSES, HOME, network

STORAGE = "s3://ours/my%20runs"
GATED = {"loss.name": "py:gated:GatedSoftmax", "loss.args.gate": "/tmp/gate"}
TRAIN, COMPARE, TUNE = re.findall(r"^ray job submit (?:.*\\\n)*.*\n", SUBMIT, re.MULTILINE)
SECONDS_TO_NOTICE = int(re.search(r"\| (\d+) s \| Ray has given the node up", MANUAL)[1])
NOISE = r"\x1b\[\?|\r|pid=|Dataset|Traceback|Warning"


@pytest.fixture(scope="module")
def switch():
    with network() as switch:
        yield switch


@pytest.fixture(scope="module")
def bucket(switch):
    """Makes the bucket `ours`. Gives the variables with which a host reaches it, through the switch."""
    with emulator_settings(), s3_bucket():
        port = urlsplit(os.environ["AWS_ENDPOINT_URL"]).port
        switch.publish(ADDRESSES["switch"], port)
        keys = {name: os.environ[name] for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION")}
        yield keys | {"AWS_ENDPOINT_URL": f"http://{ADDRESSES['switch']}:{port}"}


@pytest.fixture(scope="module")
def cluster(switch, bucket, tmp_path_factory):
    """Only its head reaches MLflow. `work` in the head's home holds job files and `py:` code, and not the package."""
    port = free_port()
    with mlflow_server(tmp_path_factory.mktemp("mlflow"), port) as uri:
        places = {"ICAL_STORAGE": STORAGE, "MLFLOW_TRACKING_URI": uri}
        cluster = Cluster(switch, bucket | places | {"RAY_JOB_STOP_WAIT_TIME_S": "60"})  # this machine may be busy
        cluster.head.publish("127.0.0.1", port)
        work = checkout(cluster.head.path(f"{HOME}/work"), "jobs", "tune_spaces", "examples")
        shutil.copy(CODE / "gated.py", work)
        (work / "one_trial.yaml").write_text("space: {train.learning_rate: {grid: [0.5]}}\n")
        yield cluster


@pytest.fixture(scope="module")
def digits(cluster):
    """The log of the run `digits`, for which each node has installed the package from the job's working directory."""
    files = "ical_ray", "jobs", "pyproject.toml", "README.md", "LICENSE", "runtime-env.yaml"
    checkout(cluster.head.path(f"{HOME}/checkout"), *files)
    with cluster.without_ical_ray():
        assert "No module named ical_ray" in cluster.run("python -m ical_ray").ends(1)
        return cluster.run(f"{EXPORTS}cd checkout\n{with_more(INSTALL, 'name=digits')}").ends(0)


@pytest.fixture(scope="module")
def remote_tickets(tickets, bucket):
    keys = dict(tickets)
    for key in "data.path", "data.val_path", "data.test_path":
        keys[key] = f"s3://ours/data/{key}.csv"
        locate(keys[key]).write(locate(tickets[key]).read())
    return keys


def checkout(folder, *names):
    folder.mkdir()
    for name in names:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, folder / name)
    return folder


def ical(*arguments, keys):
    return shlex.join(["python", "-m", "ical_ray", *arguments, *(f"{key}={value}" for key, value in keys.items())])


class Gates:
    """A gate on each node, since they share no folder."""

    def __init__(self, cluster, step):
        self.gates = [Gate(host.path("/tmp/gate")) for host in cluster.nodes.values()]
        for gate in self.gates:
            shutil.rmtree(gate.folder, ignore_errors=True)
            gate.folder.mkdir()
            gate.hold_at(step)

    def hold_a_worker_each(self):
        return all(any(gate.folder.glob("waiting-*")) for gate in self.gates)

    def open(self):
        for gate in self.gates:
            gate.open()


def newest_checkpoint(run):
    """Return the step of the newest checkpoint that is in the bucket."""
    return max((int(re.search(r"\d+", name)[0]) for name in checkpoints.names_in(run.checkpoints)), default=0)


def test_the_runtime_env_installs_the_package_and_ddp_workers_meet_across_hosts(cluster, digits):
    for expected in "Training on 2 workers", "epoch 20/20", "Test accuracy", "succeeded":
        assert expected in digits
    assert not re.search(NOISE, digits), digits
    run = Run.open_finished(f"{STORAGE}/digits")
    assert ical_ray.evaluate(run.folder.uri)["metrics"]["test_accuracy"] >= 0.95
    ranks_at = re.findall(r"ip=([\d.]+), pid=\d+\) world_rank", (run.folder / "ray.log").read().decode())
    assert sorted(ranks_at) == [ADDRESSES["one"], ADDRESSES["two"]]
    for host in cluster.head, *cluster.nodes.values():
        assert list(host.path("/tmp/ray").glob("session_2*/runtime_resources/pip/*/virtualenv/bin/ical"))


def test_a_job_that_is_submitted_again_is_not_trained_again(cluster, digits):
    assert "digits has already finished" in cluster.run(f"{EXPORTS}cd work\n{TRAIN}").ends(0)


def test_trials_that_hold_every_core_stream_from_s3_and_leave_the_working_directory_alone(cluster):
    script = with_more(COMPARE, "scaling.stream_above_mb=0 train.epochs=2 --json")
    job = cluster.run(f"{EXPORTS}cd work\n{script}")
    result = job.result()
    ended = re.findall(r"^\[(\d)/4\] (softmax|py:examples.focal:Focal)", job.said, re.MULTILINE)
    assert [count for count, _ in ended] == ["1", "2", "3", "4"], job.said
    assert sorted(loss for _, loss in ended) == ["py:examples.focal:Focal"] * 2 + ["softmax"] * 2
    assert not re.search(NOISE, job.said), job.said
    assert [(arm["status"], arm["mean"] > 0.8) for arm in result["arms"]] == [("finished", True)] * 2
    assert Study(locate(result["run_dir"])).findings()["arms"] == result["arms"]
    assert (locate(result["run_dir"]) / "report.html").exists()
    children = MlflowClient(result["tracking_uri"]).search_runs(
        ["1"], f"tags.mlflow.parentRunId = '{result['run_id']}'"
    )
    assert [child.info.status for child in children] == ["FINISHED"] * 4

    def files_in(folder):
        found = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
        return {path for path in found if "__pycache__" not in path.parts}

    for host in cluster.head, *cluster.nodes.values():
        (copied,) = host.path("/tmp/ray").glob("session_2*/runtime_resources/working_dir_files/*/examples")
        assert files_in(copied.parent) == files_in(cluster.head.path(f"{HOME}/work"))


def test_a_search_as_a_job(cluster):
    job = cluster.run(f"{EXPORTS}cd work\n{with_more(TUNE, 'train.epochs=2 --json')}")
    result = job.result()
    assert "[6/6]" in job.said
    assert not re.search(NOISE, job.said), job.said
    assert len(Study(locate(f"{STORAGE}/search")).findings()["trials"]) == 6
    assert result["metrics"]["test_accuracy"] > 0.8


def test_a_trials_workers_meet_across_hosts_and_end_when_its_job_is_stopped(cluster, remote_tickets):
    keys = remote_tickets | GATED | LAMBDA | {"scaling.workers": 2, "name": "nested"}
    gates = Gates(cluster, after_epoch(1))
    job = cluster.submit(ical("tune", "one_trial.yaml", keys=keys), "work")
    job.until(gates.hold_a_worker_each)
    workers = cluster.train_workers()

    job_id = re.search(r"Job '(\w+)' submitted", job.said)[1]
    cluster.run(f"{EXPORTS}ray job stop {job_id}").ends(0)
    assert re.search(r"(?s)To resume, repeat the command with name=nested.*was stopped", job.ends(0))
    wait_until_gone(workers)


def test_commands_that_fail_give_their_status_and_fail_the_job(cluster):
    wild = {"scaling.workers": 1, "scaling.backend": "local", "train.optimizer": "sgd", "train.learning_rate": 1e30}
    mistakes = [{"storage": "runs"}, {"tracking.uri": "sqlite:///mlflow.db"}, {"storage": f"{HOME}/runs"}]
    script = "".join(f"{ical('train', 'jobs/digits.yaml', keys=keys)}; echo status $?; " for keys in mistakes)
    script += ical("train", "jobs/digits.yaml", keys=wild)
    said = cluster.submit(shlex.join(["sh", "-c", script]), "work").ends(1)

    storage, tracker, unshared, diverged = re.split(r"^status 2$", said, maxsplit=3, flags=re.MULTILINE)
    assert "is in this Ray job's temporary working directory" in storage
    assert "is in this Ray job's temporary working directory" in tracker
    assert re.search(r"The node (one|two) does not share the storage.*Set storage to an s3://", unshared)
    assert "Ray Data" not in unshared
    assert not list(cluster.head.path(f"{HOME}/runs").iterdir())
    assert re.search(r"(?s)Error: The loss is .*Job '\w+' failed.*exit code 1", diverged)

    unauthorised = cluster.run(f"{EXPORTS}RAY_AUTH_TOKEN=another ray job submit -- true")
    assert unauthorised.process.wait(400) == 1
    assert re.search(r"(?i)token", unauthorised.said)


def test_a_caller_who_is_connected_through_ray_client_is_told_to_submit_a_job(cluster):
    program = "import ical_ray, ray; ray.init('ray://127.0.0.1:10001'); ical_ray.train({'data.name': 'digits'})"
    # Ray's proxy forks beside gRPC's threads, which kills about one server in 15: ray-project/ray#63202.
    for _ in range(5):
        caller = cluster.run(EXPORTS + shlex.join(["python", "-c", program]))
        assert caller.process.wait(400) == 1
        if "Starting Ray client server failed" not in caller.said:
            break
    assert re.search(r"JobError: This process is connected through Ray Client.*ray job submit", caller.said), (
        caller.said
    )


def test_the_main_workers_link_is_cut_and_the_run_ends_as_an_unbroken_one(cluster, digits):
    keys = GATED | {"loss.lambda": 1, "name": "cut", "train.max_failures": 1}
    run = Run(locate(STORAGE) / "cut")
    steps_in_an_epoch = 23
    gates = Gates(cluster, 2 * steps_in_an_epoch + 10)
    job = cluster.submit(ical("train", "jobs/digits.yaml", "--json", keys=keys), "work")
    job.until(lambda: gates.hold_a_worker_each() and newest_checkpoint(run) == 2 * steps_in_an_epoch)
    (log,) = cluster.head.path("/tmp").glob("ical-*/ray.log")
    address = wait_until(lambda: re.search(r"ip=([\d.]+), pid=\d+\) world_rank=0", log.read_text()))[1]
    (host,) = (host for host in cluster.nodes.values() if host.address == address)
    (main_worker,) = host.processes("ray::RayTrainWorker")
    workers = cluster.train_workers()

    cluster.switch.cut(host)
    cut_at = time.monotonic()
    gates.open()
    wait_until_gone([main_worker], SECONDS_TO_NOTICE)
    assert "has lost" not in job.said  # so it has never lived beside its successor
    wait_until(
        lambda: f"The cluster has lost {host.name} ({address})" in job.said,
        cut_at + SECONDS_TO_NOTICE - time.monotonic(),
    )
    job.until_it_says("needs 2 workers with 1 CPU each, and the cluster has room for 1")
    wait_until_gone(workers)  # the other was blocked in Gloo

    cluster.switch.mend(host)
    cluster.join(host)
    result = job.result()
    assert f"Training has restarted from step {2 * steps_in_an_epoch} of" in job.said
    check_equal(result, {"run_dir": f"{STORAGE}/digits"})
    check_tracked_once(result)
    assert run.folder.names() == sorted(FILES)
    assert not [entry for entry in locate(STORAGE).entries() if entry.base_name.startswith(".lease")]
    wait_until_gone(cluster.train_workers())


def test_a_job_that_streams_from_s3_waits_for_a_node_in_vain_and_resumes_with_another(cluster, remote_tickets):
    keys = remote_tickets | GATED | LAMBDA | {"scaling.workers": 2, "scaling.stream_above_mb": 0, "train.epochs": 4}
    entrypoint = ical("train", "--json", keys=keys | {"name": "né", "scaling.wait_minutes": 0.05})
    run = Run(locate(STORAGE) / "né")
    gates = Gates(cluster, after_epoch(2))
    first = cluster.submit(entrypoint, "work")
    first.until(lambda: gates.hold_a_worker_each() and newest_checkpoint(run) == 22)
    workers = cluster.train_workers()
    for raylet in cluster.nodes["two"].processes("raylet/raylet"):
        raylet.terminate()  # the node takes its leave, so that the head need not wait for it
    assert re.search(r"(?s)No node came in 0.05 minutes \(scaling.wait_minutes\).*exit code 1", first.ends(1))
    wait_until_gone(workers)

    gates.open()
    cluster.replace("two")
    again = cluster.submit(entrypoint, "work")
    result = again.result()

    assert "Going on from step 22 of 44" in again.said
    before, after = again.said.split("Warning: 2 workers will train this model little faster than one")
    assert not re.search(NOISE, before + after), again.said
    assert result["metrics"]["test_accuracy"] > 0.9
    assert run.folder.names() == sorted(FILES)
    assert (run.folder / "ray.log").read().count(b"Started training worker group of size 2") == 2  # one by each job
    check_tracked_once(result)
    assert "model.json" in {file.path for file in MlflowClient(result["tracking_uri"]).list_artifacts(result["run_id"])}
    listed = {run["name"]: run for run in ical_ray.list_runs({"storage": STORAGE})["runs"]}[result["name"]]
    assert (listed["state"], listed["score"]) == ("finished", result["metrics"]["test_accuracy"])

    scored = ical_ray.evaluate(result["run_dir"], {"data.path": keys["data.test_path"]})
    assert scored["metrics"]["test_accuracy"] == result["metrics"]["test_accuracy"]
    ical_ray.predict(result["run_dir"], keys["data.test_path"], output="s3://ours/out/labelled.csv")
    rows = list(csv.DictReader(io.StringIO((locate("s3://ours/out") / "labelled.csv").read().decode("utf-8-sig"))))
    assert sum(row["prediction"] == row["label"] for row in rows) == round(30 * result["metrics"]["test_accuracy"])
