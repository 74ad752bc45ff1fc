"""Real commands, servers and clusters, and what is left of them afterwards."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import requests
from mlflow import MlflowClient

from ical_ray.runs.folder import Run

MARK = "ICAL_TEST_MARK"
ROOT = Path(__file__).parents[2]


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"{condition} did not come true in {seconds} s"
        time.sleep(0.05)
    return result


def marked(mark):
    """The living descendants of a process that was given this mark, whoever has adopted them."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(MARK) == mark and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


@contextmanager
def marking():
    """Variables for processes that are all to be gone when the block ends."""
    # Ray renames its workers over the memory that shows their environment, but for its end.
    variables = {"SPT_NOENV": "1", MARK: uuid.uuid4().hex}
    try:
        yield variables
    finally:
        while left := marked(variables[MARK]):
            for process in left:
                with suppress(psutil.Error):
                    process.kill()


class Command:
    """`ical VERB … --json`, in a process group of its own as at a terminal."""

    def __init__(self, verb, keys, environment, before=(), cwd=None):
        self.output, self.errors = tempfile.TemporaryFile("w+"), tempfile.NamedTemporaryFile()  # noqa: SIM115
        settings = [f"{key}={value}" for key, value in keys.items()]
        self.process = subprocess.Popen(
            [*before, sys.executable, "-m", "ical_ray", verb, *settings, "--json"],
            stdout=self.output,
            stderr=self.errors,
            env=os.environ | environment,
            cwd=cwd,
            start_new_session=True,
        )

    @property
    def said(self):
        return Path(self.errors.name).read_text()

    def until(self, condition):
        wait_until(lambda: condition() or self.process.poll() is not None)
        assert condition(), self.said

    def until_it_says(self, text):
        self.until(lambda: text in self.said)

    def until_epoch(self, run, epoch):
        self.until(lambda: len(run.history()) >= epoch)

    def ends(self, status):
        assert self.process.wait(400) == status, self.said
        assert "Traceback" not in self.said
        return self.said

    def result(self):
        self.ends(0)
        self.output.seek(0)
        return json.load(self.output)

    def press_ctrl_c(self):
        os.killpg(self.process.pid, signal.SIGINT)


def workers_among(processes, name="RayTrainWorker"):
    found = []
    for process in processes:
        with suppress(psutil.Error):
            found += [process] * "".join(process.cmdline()).startswith(f"ray::{name}")
    return found


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def serving(port, *command):
    def answers():
        assert server.poll() is None, f"{command} has ended"
        with suppress(requests.RequestException):
            return requests.get(f"http://127.0.0.1:{port}/health", timeout=5) is not None

    with marking() as variables:
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        variables = variables | {
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"
        }  # seven processes that nothing here uses
        server = subprocess.Popen([sys.executable, "-m", *map(str, command)], env=os.environ | variables, **quiet)
        wait_until(answers)
        yield f"http://127.0.0.1:{port}"
    server.wait()


def mlflow_server(folder, port):
    places = "--backend-store-uri", f"sqlite:///{folder}/server.db", "--artifacts-destination", folder / "artifacts"
    return serving(port, "mlflow", "server", "--host", "127.0.0.1", "--port", port, "--workers", 1, *places)


def check_tracked_once(result):
    client, history = MlflowClient(result["tracking_uri"]), Run.open_finished(result["run_dir"]).history()
    experiment = client.get_experiment_by_name("ical").experiment_id
    (tracked,) = client.search_runs([experiment], f"run_name = '{result['name']}'")
    assert (tracked.info.run_id, tracked.info.status) == (result["run_id"], "FINISHED")
    for name in "loss", "val_accuracy":
        logged = sorted((metric.step, metric.value) for metric in client.get_metric_history(result["run_id"], name))
        assert logged == [(record["epoch"], record[name]) for record in history]


def check_equal(result, unbroken):
    ours, theirs = (Run.open_finished(own["run_dir"]) for own in (result, unbroken))
    assert [record["loss"] for record in ours.history()] == [record["loss"] for record in theirs.history()]
    assert (ours.folder / "model.safetensors").read() == (theirs.folder / "model.safetensors").read()
    assert ours.result() == theirs.result()
