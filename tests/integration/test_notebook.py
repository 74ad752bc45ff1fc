"""The example notebook in a real kernel, followed by cells that try what a notebook's user does."""

from pathlib import Path

import nbformat
import pytest

from tests.support.kernel import execute, printed, shown

EXAMPLE = Path(__file__).parents[2] / "examples/tickets.ipynb"
MORE_CELLS = {
    "mapping": """
import json, pickle, yaml
assert isinstance(result, dict) and json.loads(json.dumps(result)) == result
assert type(pickle.loads(pickle.dumps(result))) is dict
assert yaml.safe_dump(result) == yaml.dump(result) == yaml.safe_dump(dict(result))
audit""",
    "edited": """
del result["metrics"]["test_accuracy"]
result""",
    "list": "ical_ray.list_runs()",
    "markup": """
odd = tickets.replace({"billing": "<img src=x onerror=alert(1)>", "account": "[red]a\\x1b[2J"})
ical_ray.inspect({"data.path": odd})""",
    "raises_divergence": """
job = keys | {"data.path": tickets}
ical_ray.train(job, {"train.optimizer": "sgd", "train.learning_rate": 1e30})""",
    "after_failure": "print('after the failure')",
    "raises_interrupt": """
import os, signal, sys, threading, time
from pathlib import Path

folder = Path(result["run_dir"]).with_name("interrupted-in-a-kernel")
streams = sys.stdout, sys.stderr

def wait_for_an_epoch(folder):
    while not (folder / "history.json").exists():
        time.sleep(0.02)

def print_and_interrupt():
    wait_for_an_epoch(folder)
    print("from a thread", flush=True)
    os.kill(os.getpid(), signal.SIGINT)

threading.Thread(target=print_and_interrupt).start()
ical_ray.train(job, {"name": folder.name, "train.epochs": 10_000})""",
    "after_interrupt": """
assert (sys.stdout, sys.stderr) == streams
assert "from a thread" not in (folder / "ray.log").read_text()
print("after the interrupt")""",
    "during_a_run": """
from ical_ray.backends.output import last_line, printing_to

class Noisy:
    def __str__(self):
        print("from within our code")
        return ""

with printing_to(folder / "other.log"):
    print("from the user")
    last_line(Noisy())
assert (folder / "other.log").read_text() == "from within our code\\n"
""",
    "own_logging": """
import logging
logging.basicConfig(format="mine: %(message)s")
ical_ray.train({"name": result["name"]});""",
}


@pytest.fixture(scope="module")
def cells():
    return execute(nbformat.read(EXAMPLE, as_version=4), MORE_CELLS)


def cell_with(cells, source):
    return next(cell for cell in cells.values() if source in cell.source)


def test_the_example_is_stored_without_outputs():
    assert not any(cell.get("outputs") for cell in nbformat.read(EXAMPLE, as_version=4).cells)


def test_notices_and_a_bar_show_while_the_work_goes_on(cells):
    training = cell_with(cells, "ical_ray.train(")
    assert "3 classes; " in printed(training)
    assert "Training on" in printed(training)  # which is logged while a library's prints go to the log
    assert "100%  epoch 4/4" in shown(training, "display_data")
    assert "100%" in shown(cell_with(cells, "ical_ray.audit("), "display_data")
    assert printed(cells["own_logging"], "stderr").count("has already finished") == 1
    assert "has already finished" not in printed(cells["own_logging"])


def test_a_result_displays_as_the_summary(cells):
    training = cell_with(cells, "ical_ray.train(")
    for form in "text/plain", "text/html":
        assert "Test accuracy" in shown(training, "execute_result", form)
    assert "frame-cnn-rand-" in shown(cells["list"], "execute_result", "text/html")
    assert "frame, position 0: shipping → billing" in shown(cells["mapping"], "execute_result")


def test_an_edited_result_displays_as_a_dict(cells):
    assert shown(cells["edited"], "execute_result").startswith("{'")


def test_users_text_stays_text_in_a_summary(cells):
    page = shown(cells["markup"], "execute_result", "text/html")
    assert "&lt;img src=x" in page
    assert "<img" not in page
    assert r"[red]a\x1b[2J" in shown(cells["markup"], "execute_result")


def test_no_output_is_swallowed(cells):
    assert printed(cell_with(cells, '"Test accuracy:"')).startswith("Test accuracy: ")
    assert cells["raises_divergence"].outputs[-1].ename == "DivergedError"
    assert printed(cells["after_failure"]) == "after the failure\n"
    assert "from a thread\n" in printed(cells["raises_interrupt"])
    assert cells["raises_interrupt"].outputs[-1].ename == "KeyboardInterrupt"
    assert printed(cells["after_interrupt"]) == "after the interrupt\n"
    assert printed(cells["during_a_run"]) == "from the user\n"
