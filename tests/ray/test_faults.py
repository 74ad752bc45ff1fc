"""Whatever breaks on Ray, the run ends as an unbroken one does, is in MLflow once, and leaves no process."""

import logging
import re
import signal

import pytest
from mlflow import MlflowClient

import ical_ray
from ical_ray.io.paths import locate
from ical_ray.studies.folder import Study
from tests.support.commands import (
    Command,
    check_tracked_once,
    has_logged_an_epoch,
    marking,
    wait_until_gone,
    wait_until_nothing_is_left,
)
from tests.support.faults import (
    ON_TWO_WORKERS,
    check_as_if_unbroken,
    cut_newest_checkpoint,
    filled,
    place_of_the_unbroken_run,
    small_disk,
    wait_for_checkpoint,
)
from tests.support.gate import after_epoch

AGENT_SECONDS = 120  # when its node is killed, an agent of Ray's tries for a minute to report that


@pytest.fixture(scope="module")
def job(tickets):
    return tickets | ON_TWO_WORKERS


@pytest.fixture(scope="module")
def unbroken(cluster, job, tmp_path_factory):
    return ical_ray.train(job, place_of_the_unbroken_run(tmp_path_factory))


def test_a_run_on_an_embedded_ray_outlives_a_killed_worker_a_killed_driver_and_ctrl_c(
    job, unbroken, gate, embedded, tmp_path
):
    """One run meets all three, since each start of Ray takes longer than the run."""
    keys = job | gate.keys | {"storage": tmp_path / "runs", "name": "broken"}

    gate.hold_at(after_epoch(2))
    first = Command("train", keys, embedded)
    workers = first.until_held(gate, 2)
    first.until_it_says("epoch 2/8")
    wait_for_checkpoint(keys, epoch=2)
    gate.kill(workers[0])
    gate.hold_at(after_epoch(4))
    workers = first.until_held(gate, 2)
    first.until_it_says("A worker failed. Training has restarted from step 22 of 88")

    run = wait_for_checkpoint(keys, epoch=4)
    first.process.kill()
    wait_until_gone(workers)
    damaged, step_before = cut_newest_checkpoint(run)

    gate.hold_at(after_epoch(6))
    with marking() as variables:
        second = Command("train", keys, variables)
        second.until_held(gate, 2)
        second.until_it_says("epoch 6/8")
        second.press_ctrl_c()
        said = second.ends(130)
        wait_until_nothing_is_left(variables)
    assert f"Skipping the damaged checkpoint {damaged}" in said
    assert f"Going on from step {step_before} of 88" in said
    assert "lease" not in said
    assert "will differ" not in said
    assert "To resume, repeat the command with name=broken" in said

    gate.open()
    check_as_if_unbroken(ical_ray.train(keys), unbroken)
    wait_until_nothing_is_left(embedded, AGENT_SECONDS)


def test_a_full_disk_stops_every_worker_without_a_restart(job, unbroken, gate, joined, tmp_path, caplog):
    with small_disk(tmp_path / "disk") as disk:
        keys = job | gate.keys | {"storage": disk, "name": "full", "tracking.uri": f"sqlite:///{tmp_path}/mlflow.db"}
        gate.hold_at(after_epoch(2))
        command = Command("train", keys, joined)
        command.until_held(gate, 2)
        wait_for_checkpoint(keys, epoch=2)
        with filled(disk):
            gate.open()
            said = command.ends(1)
        assert "No space left on device. Make room, and repeat the command" in said
        assert "restart" not in said
        assert not list(disk.rglob("*.staged"))

        caplog.set_level(logging.INFO, "ical_ray")
        check_as_if_unbroken(ical_ray.train(keys), unbroken)
    assert "Going on from step 22 of 88" in caplog.text
    assert "damaged" not in caplog.text


def test_a_killed_driver_frees_the_cluster_and_resumes_by_name_on_other_workers(job, gate, joined, tmp_path, caplog):
    place = {"storage": tmp_path / "runs", "name": "007"}
    gate.hold_at(after_epoch(2))
    command = Command("train", job | gate.keys | place, joined)
    workers = command.until_held(gate, 2)
    run = wait_for_checkpoint(place, epoch=2)
    command.until(lambda: len(run.history()) == 2 and has_logged_an_epoch(f"sqlite:///{place['storage']}/mlflow.db"))
    command.process.kill()
    command.ends(-signal.SIGKILL)
    wait_until_gone(workers)
    before = run.history()

    gate.open()
    caplog.set_level(logging.INFO, "ical_ray")
    one_worker = {"scaling.workers": 1, "scaling.cpus_per_worker": 1, "scaling.backend": "local"}
    result = ical_ray.train(place | one_worker | {"loss.name": gate.keys["loss.name"]})
    assert "Resuming 007" in caplog.text
    assert re.findall(r"(scaling\..*), so .* will differ", caplog.text) == ["scaling.workers was 2 and is now 1"]
    assert (run.history()[:2], len(run.history())) == (before, 8)
    check_tracked_once(result)
    assert MlflowClient(result["tracking_uri"]).get_run(result["run_id"]).data.params["scaling.workers"] == "2"


def test_a_comparison_outlives_a_trials_worker_and_its_driver(job, gate, joined, embedded, tmp_path):
    arms = {"compare.arms.a.train.seed": 0, "compare.arms.b.loss.lambda": 1, "compare.seeds": 2}
    settings = {"scaling.workers": 1, "train.epochs": 4, "train.checkpoint_minutes": 1e-6, "storage": tmp_path / "runs"}
    keys = job | gate.keys | arms | settings
    unbroken = ical_ray.compare(keys | {"name": "unbroken"})

    gate.hold_at(after_epoch(2))
    command = Command("compare", keys | {"name": "broken"}, joined)
    workers = command.until_held(gate, 2)
    gate.kill(workers[0])
    command.until_it_says("failed, and is restarted")
    for worker in command.until_held(gate, 2):
        gate.let_through(worker)

    workers = command.until_held(gate, 2)  # those of the last two trials
    study = Study(locate(keys["storage"]) / "broken")
    assert [trial.finished for trial in study.trials()] == [True, True, False, False]
    command.process.kill()
    wait_until_gone(workers)

    gate.open()
    assert Command("compare", keys | {"name": "broken"}, embedded).result()["arms"] == unbroken["arms"]
    for trial, expected in zip(study.trials(), Study(locate(unbroken["run_dir"])).trials(), strict=True):
        assert (trial.folder / "predictions.parquet").read() == (expected.folder / "predictions.parquet").read()
    wait_until_nothing_is_left(embedded, AGENT_SECONDS)
