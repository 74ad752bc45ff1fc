"""Holds a run at a chosen step, so that a test can break something there without a race and without a long run.

The gate is an ordinary `py:` loss, in gated_code/gated.py. With the same `loss.lambda`, it trains as `ical` does.
"""

import os
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

# The loss is a top-level module, since loading users' code imports its whole package anew.
CODE = Path(__file__).with_name("gated_code")
STEPS_IN_AN_EPOCH = 11  # of the `tickets` job
LAMBDA = {"loss.lambda": 0.1}


def after_epoch(epoch):
    """Return a step of the `tickets` job in the middle of the epoch that follows this one."""
    return epoch * STEPS_IN_AN_EPOCH + 5


class Gate:
    def __init__(self, folder):
        self.folder = folder
        self.keys = {"loss.name": "py:gated:GatedSoftmax", "loss.args.gate": str(folder)} | LAMBDA
        self.step = None

    def hold_at(self, step):
        """Hold every worker that has taken this many steps. Those that wait at another step go on."""
        (self.folder / f"hold-{step}").touch()
        if step != self.step:
            self.open()
        self.step = step

    def open(self):
        (self.folder / f"hold-{self.step}").unlink(missing_ok=True)
        self.step = None

    def waiting(self):
        """Return the living processes that are held."""
        processes = []
        for ticket in self.folder.glob(f"waiting-{self.step}-*"):
            with suppress(psutil.NoSuchProcess):
                process = psutil.Process(int(ticket.name.rpartition("-")[2]))
                if process.status() != psutil.STATUS_ZOMBIE:
                    processes.append(process)
        return processes

    def let_through(self, process):
        """Let one process go on. The next that comes to this step is held."""
        (self.folder / f"waiting-{self.step}-{process.pid}").unlink()

    def kill(self, process):
        process.kill()
        self.let_through(process)  # it may take a moment to die, and must not count as waiting

    def fail_once_at(self, step):
        (self.folder / f"fail-{step}").touch()


@contextmanager
def gate_in(folder):
    """Give a gate whose loss this process and its commands can import."""
    folder.mkdir()
    gate = Gate(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(CODE)
        patch.setenv("PYTHONPATH", str(CODE), prepend=os.pathsep)
        try:
            yield gate
        finally:
            gate.open()
