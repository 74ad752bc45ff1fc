"""Whatever breaks, the run ends as an unbroken one does, is in MLflow once, and leaves no process."""

import os
import subprocess
import time
from pathlib import Path

import pytest
from ray.cluster_utils import Cluster

from ical_ray.io.paths import locate
from ical_ray.runs.folder import FILES, Run
from ical_ray.studies.folder import Study
from tests.support.commands import (
    MARK,
    Command,
    check_equal,
    check_tracked_once,
    free_port,
    marked,
    marking,
    mlflow_server,
    wait_until,
    workers_among,
)

pytestmark = [pytest.mark.slow, pytest.mark.cluster]
AGENT_SECONDS = 120  # when its node is killed, an agent of Ray's tries for a minute to report that


@pytest.fixture(scope="module")
def job(tickets, tmp_path_factory):
    scaling = {"scaling.workers": 2, "scaling.cpus_per_worker": 1, "scaling.use_gpu": "false"}
    return tickets | scaling | {"train.epochs": 100, "storage": tmp_path_factory.mktemp("faults")}


@pytest.fixture(scope="module")
def unbroken(job):
    with marking() as variables:
        return Command("train", job | {"name": "unbroken"}, variables).result()


@pytest.fixture
def environment():
    with marking() as variables:
        yield variables


@pytest.fixture
def check(job, unbroken, environment):
    others = set(job["storage"].glob(".lease*"))

    def as_if_unbroken(result):
        check_equal(result, unbroken)
        check_tracked_once(result)
        assert sorted(os.listdir(result["run_dir"])) == sorted(FILES)  # noqa: PTH208
        assert not set(Path(result["run_dir"]).parent.glob(".lease*")) - others
        wait_until(lambda: not marked(environment[MARK]), AGENT_SECONDS)

    return as_if_unbroken


def under_way(job, name, environment, **settings):
    command = Command("train", job | {"name": name}, environment, **settings)
    command.until_epoch(run := Run(locate(job["storage"]) / name), 5)
    return command, run


def test_a_worker_is_killed(job, environment, check):
    command, _ = under_way(job, "worker", environment)
    workers_among(marked(environment[MARK]))[0].kill()
    check(command.result())
    assert "A worker failed. Training has restarted from step" in command.said


def test_the_driver_is_killed_with_its_newest_checkpoint_half_written(job, environment, check):
    command, run = under_way(job, "driver", environment)
    command.process.kill()
    wait_until(lambda: not workers_among(marked(environment[MARK])), 60)
    *older, newest = sorted(run.checkpoints.local.glob("*.safetensors"))
    assert 1 <= len(older) <= 2
    newest.write_bytes(newest.read_bytes()[: newest.stat().st_size // 2])
    (run.folder.local / ".0123.staged").write_bytes(b"half")

    again = Command("train", job | {"name": "driver"}, environment)
    check(again.result())
    assert f"Passing over the damaged checkpoint {newest}" in again.said
    assert f"Going on from step {int(older[-1].stem[5:])} of 1,100" in again.said
    assert "lease" not in again.said
    assert "will differ" not in again.said


def test_ctrl_c(job, environment, check):
    command, _ = under_way(job, "stopped", environment)
    command.press_ctrl_c()
    assert "To resume, repeat the command with name=stopped" in command.ends(130)
    wait_until(lambda: not marked(environment[MARK]), 60)
    check(Command("train", job | {"name": "stopped"}, environment).result())


def test_of_two_commands_with_one_name_one_is_refused(job, environment, check):
    commands = [Command("train", job | {"name": "twice"}, environment) for _ in range(2)]
    (refused,) = wait_until(lambda: [own for own in commands if own.process.poll() is not None])
    (holder,) = set(commands) - {refused}
    assert f"twice is in use by process {holder.process.pid} on" in refused.ends(2)
    check(holder.result())


@pytest.fixture
def small_disk(tmp_path):
    """A folder that is a disk of 64 MB to the commands that follow a prefix, that prefix, and our own way there."""
    script = f"mount -t tmpfs -o size=64m small '{tmp_path}' && echo mounted && exec sleep 1000"
    own_mounts = ["unshare", "--mount", "--map-root-user"]
    with subprocess.Popen([*own_mounts, "sh", "-c", script], stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("needs a mount namespace")
        enter = ["nsenter", f"--target={holder.pid}", "--mount", "--user", "--preserve-credentials"]
        yield tmp_path, enter, Path(f"/proc/{holder.pid}/root{tmp_path}")
        holder.kill()


def test_the_disk_is_full_while_saving(job, environment, check, small_disk):
    storage, enter, seen = small_disk
    keys = job | {"name": "full", "storage": storage, "tracking.uri": f"sqlite:///{job['storage']}/mlflow.db"}
    command = Command("train", keys, environment, before=enter)
    command.until_epoch(run := Run(locate(seen) / "full"), 5)
    with (seen / "ballast").open("wb", buffering=0) as ballast:
        while command.process.poll() is None:  # pruning a checkpoint frees some room
            with pytest.raises(OSError, match="No space"):  # noqa: PT012
                while True:
                    ballast.write(bytes(2**16))
            time.sleep(0.01)
    said = command.ends(1)
    assert "No space left on device. Make room, and repeat the command" in said
    assert "restart" not in said
    assert not list(run.folder.local.rglob("*.staged"))

    (seen / "ballast").unlink()
    again = Command("train", keys, environment, before=enter)
    check(again.result() | {"run_dir": run.folder.uri})
    assert "Going on from step" in again.said
    assert "damaged" not in again.said


def test_the_tracker_dies_and_a_repeat_delivers_what_it_missed(job, environment, check, tmp_path):
    port = free_port()
    with mlflow_server(tmp_path, port) as uri:
        keys = job | {"name": "untracked", "tracking.uri": uri}
        command, _ = under_way(keys, "untracked", environment)
        assert "Warning" not in command.said
    assert (command.result()["run_id"], command.said.count("Training goes on")) == (None, 1)
    assert "To deliver the run later, repeat the command with name=untracked" in command.said
    with mlflow_server(tmp_path, port):
        check(result := Command("train", keys, environment).result())
    assert result["model_uri"]


@pytest.fixture
def nodes(monkeypatch):
    """A head for the driver alone, and two nodes with room for a worker each."""
    with marking() as variables:
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 0, "include_dashboard": False})
        workers = [cluster.add_node(num_cpus=1) for _ in range(2)]
        yield cluster, workers, variables[MARK]
        cluster.shutdown()


def test_a_node_is_removed_and_another_comes(job, environment, check, nodes):
    cluster, workers, mark = nodes
    command, _ = under_way(job, "node", environment | {"RAY_ADDRESS": cluster.address})
    cluster.remove_node(workers[0], allow_graceful=False)
    command.until_it_says("Waiting for nodes")
    cluster.add_node(num_cpus=1)
    check(command.result())
    assert "needs 2 workers with 1 CPU each, and the cluster has room for 1" in command.said
    wait_until(lambda: not workers_among(marked(mark)), 60)


def test_a_killed_driver_frees_the_cluster_and_a_node_that_never_comes_fails_the_job(job, environment, nodes):
    (cluster, workers, mark), keys = nodes, job | {"train.epochs": 2000}
    command, run = under_way(keys, "lonely", joined := environment | {"RAY_ADDRESS": cluster.address})
    command.process.kill()
    wait_until(lambda: not workers_among(marked(mark)), 60)

    again = Command("train", keys | {"name": "lonely", "scaling.wait_minutes": 0.1}, joined)
    again.until_epoch(run, len(run.history()) + 2)
    cluster.remove_node(workers[1], allow_graceful=False)
    assert "No node came in 0.1 minutes (scaling.wait_minutes)" in again.ends(1)
    wait_until(lambda: not workers_among(marked(mark)), 60)


def test_a_comparison_outlives_a_trials_worker_and_its_driver(job, environment):
    arms = {"compare.arms.a.train.seed": 0, "compare.arms.b.loss.lambda": 1, "compare.seeds": 2}
    keys = job | arms | {"scaling.workers": 1, "train.checkpoint_minutes": 0.01}
    unbroken = Command("compare", keys | {"name": "whole-comparison"}, environment).result()

    command = Command("compare", keys | {"name": "comparison"}, environment)
    study = Study(locate(job["storage"]) / "comparison")
    command.until_epoch(study.trial(1), 5)
    workers_among(marked(environment[MARK]), "ImplicitFunc")[0].kill()
    command.until_it_says("failed, and is restarted")
    command.until_epoch(study.trial(4), 5)
    command.process.kill()
    wait_until(lambda: not workers_among(marked(environment[MARK]), "ImplicitFunc"), 60)

    assert Command("compare", keys | {"name": "comparison"}, environment).result()["arms"] == unbroken["arms"]
    for ours, theirs in zip(study.trials(), Study(locate(unbroken["run_dir"])).trials(), strict=True):
        assert (ours.folder / "predictions.parquet").read() == (theirs.folder / "predictions.parquet").read()
    wait_until(lambda: not marked(environment[MARK]), AGENT_SECONDS)
