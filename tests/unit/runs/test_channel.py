"""What the worker and the driver leave to each other, and what neither waits for."""

import threading

import pytest

from ical_ray.errors import DiskFullError, JobError, StorageError
from ical_ray.io.paths import Location, locate
from ical_ray.runs import checkpoints
from ical_ray.runs.channel import Channel
from ical_ray.runs.folder import HISTORY, RESULT, Run
from ical_ray.runs.progress import Progress
from ical_ray.runs.receiver import Receiver
from ical_ray.runs.trainer import train_worker
from ical_ray.training.group import Group
from ical_ray.training.loop import State
from tests.support import learners
from tests.support.samples import begin_locally


def test_the_loop_ends_while_the_storage_still_holds_its_first_write(tickets, tmp_path, monkeypatch):
    job, data, run = begin_locally(tickets | {"storage": tmp_path})
    last_epoch_has_begun = threading.Event()
    written = []
    write = Location.write

    def write_late(location, content):
        assert last_epoch_has_begun.wait(120), "The loop waits for the storage"
        written.append(location)
        write(location, content)

    def on_epoch(history):
        if len(history) == job.epochs - 1:
            last_epoch_has_begun.set()

    monkeypatch.setattr(Location, "write", write_late)
    with Receiver(run, Channel()) as receiver:
        train_worker(job, data, run, Group(), channel=receiver.channel, on_epoch=on_epoch)
        assert {location.parent for location in written} == {run.checkpoints}
        assert len(written) <= 3  # those that waited gave way to the newest
        assert checkpoints.names_in(run.checkpoints)[-1] == "step-000000000088.safetensors"
    assert run.result()["epochs"] == len(run.history()) == 8


def test_a_checkpoint_that_cannot_be_written_is_not_passed_over(tmp_path, monkeypatch):
    def refuse(location, content):
        raise DiskFullError("No room")

    monkeypatch.setattr(Location, "write", refuse)
    with checkpoints.CheckpointWriter(locate(tmp_path)) as writer:
        writer.save(learners.learner("cnn-rand"), State())
        with pytest.raises(DiskFullError):
            writer.wait()


def test_the_history_is_stored_seldom_and_whole_when_the_run_breaks_off(tmp_path):
    run = Run(locate(tmp_path))
    history = [{"epoch": epoch} for epoch in (1, 2, 3)]
    with Receiver(run, Channel()) as receiver:
        for epochs in 1, 2, 3:
            receiver.channel.report(Progress(epochs, 9, 9, history[:epochs], None, None, [], "attempt", 0))
            assert receiver.poll().latest == {"epoch": epochs}
        assert run.history()[0] == history[0]
    assert (run.history(), run.finished) == (history, False)


def test_a_result_outlives_a_write_that_fails_and_a_command_that_lost_the_name(tmp_path, monkeypatch):
    run = Run(locate(tmp_path))
    failures = [StorageError("Input/output error")]
    write = Location.write

    def fail_once(location, content):
        if failures:
            raise failures.pop()
        write(location, content)

    monkeypatch.setattr(Location, "write", fail_once)
    monkeypatch.setattr("ical_ray.runs.receiver.SECONDS_BETWEEN_WRITES", 0)
    with Receiver(run, Channel()) as late:
        late.channel.report(Progress(1, 9, 9, [1], None, None, [], "attempt", 0))
        with Receiver(run, Channel()) as holder:
            holder.channel.deliver({HISTORY: b"[1, 2, 3]", RESULT: b"{}"})
    assert (run.finished, run.history(), failures) == (True, [1, 2, 3], [])


def test_a_file_that_is_replaced_while_it_is_read_is_read_again(tmp_path, monkeypatch):
    """Arrow asks S3 for the file's length, and then for so many bytes of what is there by then."""
    run = Run(locate(tmp_path))
    run.write(HISTORY, b"[1, 2")
    with pytest.raises(JobError, match=r"history\.json is damaged"):
        run.history()
    contents = iter([b"[1, ", b"[1, 2, ", b"[1, 2, 3]"])
    monkeypatch.setattr(Location, "read", lambda location: next(contents))
    assert run.history() == [1, 2, 3]
