"""Real commands, servers and clusters, and what is left of them afterwards."""

import json
import os
import pty
import re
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
    """Return the living descendants of a process that was given this mark, whoever has adopted them."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(MARK) == mark and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_until_gone(processes, seconds=60):
    wait_until(lambda: not any(map(is_alive, processes)), seconds)


def wait_until_nothing_is_left(environment, seconds=60):
    """Wait for the end of every process that was started with these variables of `marking`."""
    wait_until(lambda: not marked(environment[MARK]), seconds)


@contextmanager
def marking():
    """Give variables for processes that are all to be gone when the block ends."""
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

    def __init__(self, verb, keys, environment, arguments=(), cwd=None):
        self.output = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.errors = tempfile.NamedTemporaryFile()  # noqa: SIM115
        settings = [f"{key}={value}" for key, value in keys.items()]
        self.process = subprocess.Popen(
            [sys.executable, "-m", "ical_ray", verb, *arguments, *settings, "--json"],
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

    def until_held(self, gate, workers=1):
        """Return the workers' processes, once so many wait at the gate."""
        self.until(lambda: len(gate.waiting()) == workers)
        return gate.waiting()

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


def at_a_terminal(command, on_output=lambda process: None, **settings):
    """Run the command on a pseudo-terminal, and return all that it drew. It must succeed."""
    reader, terminal = pty.openpty()
    output = b""
    with subprocess.Popen(command, stdout=terminal, stderr=terminal, **settings) as process:
        os.close(terminal)
        with suppress(OSError):  # how a pseudo-terminal ends
            while chunk := os.read(reader, 65536):  # the spinner keeps this turning
                output += chunk
                on_output(process)
    os.close(reader)
    screen = re.sub(r"\x1b\[[?\d;]*\w", "", output.decode())
    assert process.returncode == 0, screen
    return screen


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
        # Otherwise MLflow starts seven processes that nothing here uses.
        variables = variables | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
        server = subprocess.Popen([sys.executable, "-m", *map(str, command)], env=os.environ | variables, **quiet)
        wait_until(answers)
        yield f"http://127.0.0.1:{port}"
    server.wait()


def mlflow_server(folder, port):
    places = "--backend-store-uri", f"sqlite:///{folder}/server.db", "--artifacts-destination", folder / "artifacts"
    return serving(port, "mlflow", "server", "--host", "127.0.0.1", "--port", port, "--workers", 1, *places)


def has_logged_an_epoch(tracking_uri):
    client = MlflowClient(tracking_uri)
    experiment = client.get_experiment_by_name("ical")
    return experiment and any(run.data.metrics for run in client.search_runs([experiment.experiment_id]))


def check_tracked_once(result):
    client = MlflowClient(result["tracking_uri"])
    history = Run.open_finished(result["run_dir"]).history()
    experiment = client.get_experiment_by_name("ical").experiment_id
    (tracked,) = client.search_runs([experiment], f"run_name = '{result['name']}'")
    assert (tracked.info.run_id, tracked.info.status) == (result["run_id"], "FINISHED")
    for name in "loss", "val_accuracy":
        logged = sorted((metric.step, metric.value) for metric in client.get_metric_history(result["run_id"], name))
        assert logged == [(record["epoch"], record[name]) for record in history]


def check_equal(result, expected_result):
    """Two runs have ended alike, bit for bit."""
    run = Run.open_finished(result["run_dir"])
    expected = Run.open_finished(expected_result["run_dir"])
    assert [record["loss"] for record in run.history()] == [record["loss"] for record in expected.history()]
    for name in "model.json", "model.safetensors", "predictions.parquet":
        assert (run.folder / name).read() == (expected.folder / name).read(), name
    assert run.result() == expected.result()
