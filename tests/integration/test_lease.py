import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from ical_ray.errors import JobError
from ical_ray.io.lease import LAPSE_SECONDS, leased
from ical_ray.io.paths import locate

HOLD = """
import sys, time
from ical_ray.io.lease import leased
from ical_ray.io.paths import Location, locate
with leased(locate(sys.argv[1]), "job"):
    print(flush=True)
    time.sleep(60)
"""


@pytest.fixture
def storage(tmp_path):
    return locate(tmp_path / "runs")


@contextmanager
def holder(storage, elsewhere=False, first=""):
    """A process with another folder for temporary files cannot be told from one on another machine."""
    variables = {"TMPDIR": str(storage.local.parent)} if elsewhere else {}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", first + HOLD, storage.uri]
    with subprocess.Popen(command, env=os.environ | variables, **pipes) as process:
        assert process.stdout.readline()
        yield process
        process.kill()


def age(storage, seconds):
    (claim,) = storage.local.glob(".lease*")
    os.utime(claim, (time.time() - seconds,) * 2)


@pytest.mark.parametrize("elsewhere", [False, True])
def test_a_living_holder_keeps_its_name_and_no_other(storage, elsewhere):
    with holder(storage, elsewhere) as process:
        with pytest.raises(JobError, match=f"job is in use by process {process.pid}"), leased(storage, "job"):
            pass
        with leased(storage, "another"):
            assert len(list(storage.local.iterdir())) == 2


def test_a_dead_holder_on_this_machine_is_not_waited_for(storage, caplog):
    caplog.set_level("INFO")
    with holder(storage):
        pass
    with leased(storage, "job"):
        assert not caplog.text
    assert not list(storage.local.iterdir())


def test_a_dead_holder_elsewhere_is_waited_for_until_its_lease_lapses(storage, caplog):
    caplog.set_level("INFO")
    with holder(storage, elsewhere=True):
        pass
    age(storage, LAPSE_SECONDS - 2)
    lapse = time.time() + 1.9
    with leased(storage, "job"):
        assert time.time() > lapse
    assert "its lease lapses within a minute" in caplog.text


def test_a_holder_that_stood_still_stops_once_it_finds_its_lease_taken(storage):
    with holder(storage, elsewhere=True) as process:
        process.send_signal(signal.SIGSTOP)
        age(storage, LAPSE_SECONDS + 1)
        with leased(storage, "job"):
            process.send_signal(signal.SIGCONT)
            assert "TrainingError: The lease on job is gone" in process.communicate(timeout=30)[1]
            assert len(list(storage.local.iterdir())) == 1


@pytest.mark.parametrize("deafen", ["signal(SIGINT, SIG_IGN)", "pthread_sigmask(SIG_BLOCK, {SIGINT})"])
def test_a_holder_that_was_started_deaf_to_ctrl_c_stops_too(storage, deafen):
    with holder(storage, first=f"from signal import *; {deafen}") as process:
        next(storage.local.glob(".lease*")).unlink()
        assert "The lease on job is gone" in process.communicate(timeout=30)[1]


def test_of_many_that_ask_at_once_exactly_one_holds(storage):
    start, answered = threading.Barrier(6), threading.Barrier(6, timeout=30)

    def ask(_):
        start.wait()
        try:
            with leased(storage, "job"):
                answered.wait()
                return True
        except JobError:
            answered.wait()
            return False

    with ThreadPoolExecutor(6) as pool:
        for _ in range(5):
            assert sum(pool.map(ask, range(6))) == 1
