"""A kept model as an MLflow model."""

import base64
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import contextmanager, suppress
from importlib.metadata import packages_distributions, requires
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import ical_ray
from tests.support.requests import request_forms
from tests.support.samples import picture, train_locally, write_csv


@pytest.fixture(scope="module")
def storage(tmp_path_factory):
    """The tests share its MLflow database, which takes seconds to make."""
    return tmp_path_factory.mktemp("served")


def logged(folder, storage, name):
    """Asking for a finished run again delivers it to the tracker."""
    shutil.copytree(folder, storage / name)
    return ical_ray.train({"name": name, "storage": storage, "tracking.register": f"{name}@champion"})


def downloaded(result, folder):
    from mlflow import MlflowClient

    model = MlflowClient(result["tracking_uri"]).get_logged_model(result["model_uri"].removeprefix("models:/"))
    assert (model.source_run_id, model.status) == (result["run_id"], "READY")
    return shutil.copytree(model.artifact_location.removeprefix("file://"), folder)


@contextmanager
def served(result, log):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]

    def ask(body):
        """Send a text as CSV, or else JSON. Return the predictions, or the message of a refusal."""
        kind, content = ("text/csv", body) if isinstance(body, str) else ("application/json", json.dumps(body))
        address = f"http://127.0.0.1:{port}/invocations"
        try:
            answer = urllib.request.urlopen(urllib.request.Request(address, content.encode(), {"Content-Type": kind}))
        except urllib.error.HTTPError as refusal:
            answer = refusal
        with answer:
            return json.load(answer)[{200: "predictions", 400: "message"}[answer.status]]

    model = f"models:/{result['name']}@champion"
    command = ["mlflow", "models", "serve", "-m", model, "--env-manager", "local", "--port", str(port)]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    variables = os.environ | {"MLFLOW_TRACKING_URI": result["tracking_uri"], "PATH": path}
    with log.open("w") as file:
        server = subprocess.Popen(
            command, env=variables, stdout=file, stderr=file, cwd=log.parent, start_new_session=True
        )
    try:
        for _ in range(600):
            assert server.poll() is None, log.read_text()
            with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/ping"):
                break
            time.sleep(0.2)
        yield ask
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def answers(table):
    rows = table.select(["prediction", "confidence", "familiarity"]).to_pylist()
    return [pytest.approx(row, abs=1e-5) for row in rows]


def test_the_server_labels_texts_as_ical_predict_does(finished_run, storage, tmp_path):
    texts = ["my login is locked", "refund 配送", "007", "1.50", "true", "NA", "None", ""]
    result = logged(finished_run, storage, "texts")
    expected = answers(
        ical_ray.predict(finished_run, write_csv(tmp_path / "new.csv", [("id", "text"), *enumerate(texts)]))
    )
    with served(result, tmp_path / "log") as ask:
        assert ask({"dataframe_records": [{"id": 1, "text": text} for text in texts]}) == expected
        for body in request_forms([{"text": text} for text in texts]):
            assert ask(body) == expected, body
        assert ask("text\n007\n1.50\ntrue\n") == expected[2:5]
        for body in "text\nNA\n", "text\nNone\n", 'text\n""\n', *request_forms([{"text": None}]):
            assert "Row 1, column 'text': This model reads texts, and was given null" in ask(body), body
        for body in request_forms([{"text": "refund"}, {"text": None}]):
            assert "Row 2, column 'text'" in ask(body), body

        (top,) = ask({"inputs": texts[:1], "params": {"top_k": 2}})
        (loaded,) = ical_ray.load(finished_run).predict(texts[0], top_k=2)
        assert top["top_labels"] == loaded["top_labels"]
        assert top["top_confidences"] == pytest.approx(loaded["top_confidences"], abs=1e-5)
        for top_k in 0, -1, 1.5, "2", True:
            assert "top_k" in ask({"inputs": texts, "params": {"top_k": top_k}})
    assert ical_ray.train({"name": "texts", "storage": storage})["model_uri"] == result["model_uri"]


def test_the_server_labels_images_and_reads_no_path(colours_run, storage, tmp_path):
    (tmp_path / "new").mkdir()
    for name, colour in ("a", (230, 0, 0)), ("b", (0, 0, 230)):
        (tmp_path / f"new/{name}.png").write_bytes(picture(colour))
    files = sorted((tmp_path / "new").iterdir())
    cells = [base64.b64encode(file.read_bytes()).decode() for file in files]
    expected = answers(ical_ray.predict(colours_run, tmp_path / "new"))

    def bodies(cells):
        return "\n".join(["image", *cells]), *request_forms([{"image": cell} for cell in cells])

    with served(logged(colours_run, storage, "images"), tmp_path / "log") as ask:
        for body in bodies(cells):
            assert ask(body) == expected, body
        path = str(files[0])
        for cell in path, "new/a.png", base64.b64encode(path.encode()).decode():
            for body in bodies([cell]):
                assert isinstance(ask(body), str), body
        assert "No path or URL is opened" in ask(f"image\n{path}\n")
        assert "was given null" in ask({"inputs": [None]})


def with_their_requirements(names):
    found, waiting = set(), list(names)
    while waiting:
        if (name := canonicalize_name(waiting.pop())) not in found:
            found.add(name)
            needs = map(Requirement, requires(name) or [])
            waiting += [need.name for need in needs if not need.marker or need.marker.evaluate({"extra": ""})]
    return found


# Hides every package that installing the pins would not bring, Ray and the installed ical-ray among them.
WITH_THE_PINS_ALONE = """
import json, sys
sys.modules.update(dict.fromkeys(json.loads(sys.argv[2])))
import mlflow, pandas
model = mlflow.pyfunc.load_model(sys.argv[1])
assert sys.modules["ical_ray"].__file__.startswith(sys.argv[1])
inputs = {"image": [open(sys.argv[3], "rb").read()]} if sys.argv[3:] else {"text": ["my login"]}
print(model.predict(pandas.DataFrame(inputs)).to_json(orient="records"))
"""


@pytest.mark.parametrize("kind", ["hf", "py", "hcp"])
def test_a_model_runs_on_its_own_code_and_pins(tickets, encoder, scenes, storage, tmp_path, kind):
    text = {"data.path": tickets["data.path"]}
    jobs = {
        "hf": text | {"model.name": f"hf:{encoder}"},
        "py": text | {"model.name": "py:examples.bag_of_words:bag_of_words"},
        "hcp": scenes | {"hypotheses.generator": "edgeboxes", "hypotheses.stages": "image"},
    }
    run = train_locally(jobs[kind] | {"train.epochs": 1, "storage": tmp_path / "trained"}).folder.local
    folder = downloaded(logged(run, storage, kind), tmp_path / "model")
    assert not [file for file in folder.rglob("*") if file.suffix in (".pkl", ".pickle", ".pt")]

    pins = [Requirement(line) for line in (folder / "requirements.txt").read_text().split()]
    assert all(str(pin.specifier).startswith("==") for pin in pins)
    brought = with_their_requirements(pin.name for pin in pins) | {"ical-ray"}
    hidden = [own for own, names in packages_distributions().items() if not brought & {*map(canonicalize_name, names)}]
    assert "ray" in hidden
    image = [f"{scenes['data.path']}/JPEGImages/001.png"] if kind == "hcp" else []
    command = [sys.executable, "-c", WITH_THE_PINS_ALONE, folder, json.dumps(hidden), *image]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    (found,) = json.loads(done.stdout)
    (expected,) = ical_ray.load(run, trust_code=True).predict(image or "my login")
    assert found == expected | {key: pytest.approx(expected[key], abs=1e-5) for key in ("confidence", "familiarity")}
