"""Whatever breaks on the local backend, the run ends as an unbroken one does, and is in MLflow once."""

import logging
import os
import signal

import pytest

import ical_ray
from tests.support.commands import (
    Command,
    free_port,
    has_logged_an_epoch,
    marking,
    mlflow_server,
    wait_until,
    wait_until_nothing_is_left,
)
from tests.support.faults import check_as_if_unbroken, cut_newest_checkpoint, filled, small_disk, wait_for_checkpoint
from tests.support.gate import LAMBDA, after_epoch, gate_in
from tests.support.samples import write_tickets


@pytest.fixture(scope="module")
def job(tickets, tmp_path_factory):
    """Its runs share one MLflow database, which takes seconds to make."""
    tracker = f"sqlite:///{tmp_path_factory.mktemp('tracker')}/mlflow.db"
    return tickets | LAMBDA | {"scaling.cpus_per_worker": 1, "scaling.use_gpu": "false", "tracking.uri": tracker}


@pytest.fixture(scope="module")
def unbroken(job, tmp_path_factory):
    result = ical_ray.train(job, {"storage": tmp_path_factory.mktemp("unbroken")})
    assert result["backend"] == "local"
    return result


@pytest.fixture
def gate(tmp_path):
    with gate_in(tmp_path / "gate") as gate:
        yield gate


@pytest.fixture
def keys(job, unbroken, gate, tmp_path, caplog):
    """The keys of the unbroken run, with the gate and another storage."""
    caplog.set_level(logging.INFO, "ical_ray")
    return job | gate.keys | {"storage": tmp_path / "runs"}


@pytest.fixture
def environment():
    with marking() as variables:
        yield variables


def held_command(keys, gate, environment, epoch):
    """Start `ical train`, and return it once it waits in the middle of the epoch after this one."""
    gate.hold_at(after_epoch(epoch))
    command = Command("train", keys, environment)
    (worker,) = command.until_held(gate)
    assert worker.pid == command.process.pid
    return command


def test_ctrl_c_and_then_sigterm(keys, unbroken, gate, environment, caplog):
    keys["name"] = "stopped"
    for epoch, number in (2, signal.SIGINT), (4, signal.SIGTERM):
        command = held_command(keys, gate, environment, epoch)
        os.killpg(command.process.pid, number)
        assert "To resume, repeat the command with name=stopped" in command.ends(130)
        wait_until_nothing_is_left(environment)

    gate.open()
    check_as_if_unbroken(ical_ray.train(keys), unbroken)
    assert "Going on from step 44 of 88" in caplog.text


def test_ctrl_c_while_features_are_computed_leaves_nothing_in_the_cache(job, encoder, environment, tmp_path):
    data = write_tickets(tmp_path / "many.csv", 40_000)  # 79 blocks, of which the first is awaited
    keys = {"data.path": data, "model.name": f"hf:{encoder}", "tracking.uri": job["tracking.uri"]}
    command = Command("train", keys | {"storage": tmp_path / "runs"}, environment)
    cache = tmp_path / "runs/.prepared"
    command.until(lambda: any(cache.glob("*/*/*.parquet")))
    command.press_ctrl_c()
    said = command.ends(130)
    assert "Computing features" in said
    assert "Training on" not in said
    assert not list(cache.iterdir())


def test_the_command_is_killed_with_its_newest_checkpoint_half_written(keys, unbroken, gate, environment, caplog):
    keys["name"] = "killed"
    command = held_command(keys, gate, environment, epoch=4)
    run = wait_for_checkpoint(keys, epoch=4)
    command.process.kill()
    command.ends(-signal.SIGKILL)
    wait_until_nothing_is_left(environment)
    damaged, step_before = cut_newest_checkpoint(run)

    gate.open()
    check_as_if_unbroken(ical_ray.train(keys), unbroken)
    assert f"Skipping the damaged checkpoint {damaged}" in caplog.text
    assert f"Going on from step {step_before} of 88" in caplog.text
    assert "lease" not in " ".join(caplog.messages)
    assert "will differ" not in caplog.text


def test_a_worker_that_raises_is_restarted_as_often_as_the_job_allows(keys, unbroken, gate):
    keys |= {"name": "restarted", "train.max_failures": 1}
    gate.fail_once_at(after_epoch(2))
    result = ical_ray.train(keys)
    check_as_if_unbroken(result, unbroken)
    assert "The gate fails at step 27" in (keys["storage"] / "restarted/ray.log").read_text()

    gate.fail_once_at(after_epoch(2))
    gate.fail_once_at(after_epoch(4))
    with pytest.raises(ical_ray.TrainingError, match=r"after 1 restarts \(train.max_failures\): .* at step 49"):
        ical_ray.train(keys | {"name": "given-up"})


def test_of_two_commands_with_one_name_one_is_refused(keys, unbroken, gate, environment):
    gate.hold_at(after_epoch(2))
    commands = [Command("train", keys | {"name": "twice"}, environment) for _ in range(2)]
    (refused,) = wait_until(lambda: [command for command in commands if command.process.poll() is not None])
    (holder,) = set(commands) - {refused}
    assert f"twice is in use by process {holder.process.pid} on" in refused.ends(2)
    gate.open()
    check_as_if_unbroken(holder.result(), unbroken)


def test_the_disk_is_full_while_saving(keys, unbroken, gate, environment, tmp_path, caplog):
    with small_disk(tmp_path / "disk") as disk:
        keys |= {"name": "full", "storage": disk}
        command = held_command(keys, gate, environment, epoch=2)
        wait_for_checkpoint(keys, epoch=2)
        with filled(disk):
            gate.open()
            said = command.ends(1)
        assert "No space left on device. Make room, and repeat the command" in said
        assert "restart" not in said
        assert not list(disk.rglob("*.staged"))

        check_as_if_unbroken(ical_ray.train(keys), unbroken)
    assert "Going on from step 22 of 88" in caplog.text
    assert "damaged" not in caplog.text


def test_the_tracker_dies_and_a_repeat_delivers_what_it_missed(keys, unbroken, gate, environment, tmp_path):
    port = free_port()
    with mlflow_server(tmp_path, port) as uri:
        keys |= {"name": "untracked", "tracking.uri": uri}
        command = held_command(keys, gate, environment, epoch=2)
        command.until(lambda: has_logged_an_epoch(uri))
        assert "Warning" not in command.said
    command.until_it_says("Training goes on")
    gate.open()
    assert command.result()["run_id"] is None
    assert command.said.count("Training goes on") == 1
    assert "To deliver the run later, repeat the command with name=untracked" in command.said

    with mlflow_server(tmp_path, port):
        result = ical_ray.train(keys)
        check_as_if_unbroken(result, unbroken)
    assert result["model_uri"]
