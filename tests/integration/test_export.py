"""`ical export`. Tracing takes seconds, so each kind of pipeline is exported once, for all of its tests."""

import csv
import json
import runpy
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from PIL import Image
from typer.testing import CliRunner

import ical_ray
from ical_ray import JobError
from ical_ray.cli.app import app
from ical_ray.exports import tracing
from ical_ray.exports.folder import whole_folder
from tests.support import samples

FORMAT_1 = Path(__file__).parents[1] / "format_1"
ABSTAINING = {"abstain.precision": 0.6}
TEXTS = ["refund my invoice", "", "  PARCEL\r\ncourier ", "配送 🙂", "my password is locked again " * 40, "login"]
KINDS = ["ensemble", "words", "images", "hcp"]
# Neither these nor the installed package may be imported by an export.
LARGE = ("ical_ray", "mlflow", "onnx", "pandas", "pyarrow", "pydantic", "ray", "scipy", "torch", "transformers")
UNFAITHFUL = """
import torch
from torch import nn

class Bag(nn.Module):
    def __init__(self, words, *, fault="none"):
        super().__init__()
        self.table = nn.Embedding(words.count, 8)
        self.fault = fault

    def forward(self, tokens):
        features = self.table(tokens).mean(dim=1)
        if self.fault == "branches":
            return features if tokens.sum() > 9 else -features
        return -features if torch.compiler.is_exporting() else features
"""


@dataclass
class Export:
    run: Path
    folder: Path
    inputs: list
    result: dict

    def load(self):
        return load(self.folder)


def load(folder):
    return runpy.run_path(str(folder / "classifier.py"))["load"](folder)


def exported(run, tmp_path_factory, inputs, overrides=None, int8=False):
    folder = tmp_path_factory.mktemp("export")  # which exists, and is empty
    return Export(run, folder, inputs, ical_ray.export(run, folder, overrides, int8=int8))


def assert_same_answers(found, expected, tolerance=2e-3):
    assert [list(row) for row in found] == [list(row) for row in expected]
    for ours, theirs in zip(found, expected, strict=True):
        for key, value in theirs.items():
            is_number = key in ("confidence", "familiarity", "top_confidences")
            assert ours[key] == (pytest.approx(value, abs=tolerance) if is_number else value), key


@pytest.fixture(scope="module")
def ensemble(tickets, tmp_path_factory):
    """The default's members on a tiny encoder: multi-label, from two columns, and with a class that it never saw."""
    folder = tmp_path_factory.mktemp("ensemble")
    keys = {"data.text_columns": ["subject", "body"], "data.label_column": "label", "data.label_separator": ";"}
    keys["data.time_column"] = "day"  # with which a class may come after training
    for day, key in enumerate(["data.path", "data.val_path", "data.test_path"], 1):
        with Path(tickets[key]).open(encoding="utf-8", newline="") as file:
            _, *rows = csv.reader(file)
        table = [[*text.split(" ", 1), f"{label};urgent" if "please" in text else label] for text, label in rows]
        if key == "data.test_path":
            table.append(["never", "seen", "a new class"])
        dated = [[*row, f"2024-01-0{day}"] for row in table]
        keys[key] = samples.write_csv(folder / f"{key}.csv", [["subject", "body", "label", "day"], *dated])
    keys |= {"model.name": f"hf:{samples.write_encoder(folder / 'encoder', layers=2)}", "train.epochs": 4}
    run = samples.train_locally(keys | {"storage": folder / "runs"})
    assert run.model_config().untrained_classes == ["a new class"]
    inputs = [{"subject": subject, "body": text} for subject, text in zip([None, "please"] * 3, TEXTS, strict=True)]
    return exported(run.folder.local, tmp_path_factory, inputs, ABSTAINING)


@pytest.fixture(scope="module")
def words(finished_run, tmp_path_factory):
    return exported(finished_run, tmp_path_factory, TEXTS, ABSTAINING)


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    files = sorted((FORMAT_1 / "data/colours").glob("*/*.png"))
    inputs = [files[0], str(files[-1]), files[1].read_bytes(), Image.new("RGBA", (50, 9), (200, 0, 0, 99))]
    return exported(FORMAT_1 / "runs/images", tmp_path_factory, [*inputs, np.zeros((7, 30), np.uint8)])


@pytest.fixture(scope="module")
def hcp(scenes, tmp_path_factory):
    keys = scenes | {"hypotheses.generator": "grid", "hypotheses.count": 14, "storage": tmp_path_factory.mktemp("hcp")}
    files = sorted(Path(scenes["data.test_path"]).glob("JPEGImages/*.png"))[1:6]
    inputs = [*files, Image.open(files[0]).resize((900, 400))]
    return exported(samples.train_locally(keys).folder.local, tmp_path_factory, inputs)


@pytest.fixture(scope="module")
def int8(tickets, tmp_path_factory):
    """A fine-tuned decoder."""
    folder = tmp_path_factory.mktemp("tuned")
    keys = {key: value for key, value in tickets.items() if key.startswith("data.")}
    keys |= {"model.name": f"hf:{samples.write_encoder(folder / 'decoder', 'gpt2')}", "model.freeze": False}
    run = samples.train_locally(keys | {"storage": folder / "runs", "train.batch_size": 8, "train.learning_rate": 0.03})
    return exported(run.folder.local, tmp_path_factory, TEXTS, ABSTAINING, int8=True)


@pytest.mark.parametrize("kind", KINDS)
def test_an_export_answers_as_the_run_does(kind, request):
    export = request.getfixturevalue(kind)
    model = export.load()
    own = ical_ray.load(export.run, ABSTAINING if export.result["abstention"] else None)
    expected = own.predict(export.inputs, top_k=2)
    assert any(row["prediction"] for row in expected)
    assert_same_answers(model.predict(export.inputs, top_k=2), expected)
    assert_same_answers(model.predict(export.inputs[0]), own.predict(export.inputs[:1]))
    assert (model.classes, model.modality, model.text_columns) == (own.classes, own.modality, own.text_columns)
    assert model.predict([]) == []
    assert model.probabilities([]).shape == (0, len(own.classes))


def test_tables_and_many_rows_keep_their_order(ensemble):
    model = ensemble.load()
    expected = model.predict(ensemble.inputs)
    assert {"accepted", "familiarity"} < expected[0].keys()
    assert_same_answers(model.predict(pd.DataFrame(ensemble.inputs)), expected)
    assert_same_answers(model.predict(pl.DataFrame(ensemble.inputs)), expected)
    assert_same_answers(model.predict(pa.Table.from_pylist(ensemble.inputs)), expected)
    assert_same_answers(model.predict(ensemble.inputs[:4] * 260), expected[:4] * 260)


@pytest.mark.parametrize(
    ("kind", "inputs", "top_k"),
    [
        ("words", ["fine", None], None),
        ("words", ["x" * 1_000_001], None),
        ("words", ["fine"], 0),
        ("words", {"text": ["a table"]}, None),
        ("ensemble", [{"subject": "no body"}], None),
        ("ensemble", [None], None),
        ("images", [samples.picture("red")[:40]], None),
        ("hcp", ["no/such.png"], None),
    ],
)
def test_a_bad_input_is_refused_in_the_same_words(kind, inputs, top_k, request):
    export = request.getfixturevalue(kind)
    with pytest.raises(JobError) as own:
        ical_ray.load(export.run).predict(inputs, top_k)
    model = export.load()
    with pytest.raises(model.JobError) as ours:
        model.predict(inputs, top_k)
    assert str(ours.value) == str(own.value)


def test_moved_exports_share_a_process_that_has_no_large_library(ensemble, words, hcp, tmp_path):
    script = f"""
import json, shutil, sys
sys.modules.update(dict.fromkeys({LARGE}))
sys.path.insert(0, "words")
import classifier
models = [classifier.load(), classifier.load("ensemble"), classifier.load("hcp")]
for name in "words", "ensemble", "hcp":
    shutil.rmtree(name)
print(json.dumps([model.predict(item)[0] for model, item in zip(models, sys.argv[1:])]))
"""
    exports = {"words": words, "ensemble": ensemble, "hcp": hcp}
    inputs = [TEXTS[0], TEXTS[4], str(hcp.inputs[0])]
    for name, export in exports.items():
        shutil.copytree(export.folder, tmp_path / name)
    printed = subprocess.check_output([sys.executable, "-c", script, *inputs], cwd=tmp_path)
    expected = [export.load().predict(item)[0] for export, item in zip(exports.values(), inputs, strict=True)]
    assert_same_answers(json.loads(printed), expected)


@pytest.mark.parametrize("kind", [*KINDS, "int8"])
def test_the_folder_has_nothing_of_this_machine(kind, request):
    export = request.getfixturevalue(kind)
    private = [
        sys.prefix,
        str(Path(ical_ray.__file__).parent),
        str(export.run),
        str(export.folder.parent),
        "stack_trace",
    ]
    files = [file for file in export.folder.rglob("*") if file.is_file() and file.suffix != ".pyc"]
    assert [(file.name, text) for file in files for text in private if text.encode() in file.read_bytes()] == []
    assert (export.folder / "requirements.txt").read_text().split() == export.result["requirements"]
    onnx.checker.check_model(export.folder / "model.onnx")


def test_the_folder_is_an_mlflow_model(words, images):
    from mlflow import pyfunc
    from mlflow.exceptions import MlflowException

    model = pyfunc.load_model(str(words.folder))
    answers = model.predict(pd.DataFrame({"text": TEXTS}), params={"top_k": 2})
    assert_same_answers(answers.to_dict("records"), words.load().predict(TEXTS, top_k=2), 1e-6)
    assert list(model.predict(pd.DataFrame({"text": TEXTS}))) == model.metadata.get_output_schema().input_names()
    with pytest.raises(MlflowException, match="was given null") as refusal:
        model.predict(pd.DataFrame({"text": ["fine", None]}))
    assert refusal.value.get_http_status_code() == 400

    content = images.inputs[2]
    answers = pyfunc.load_model(str(images.folder)).predict(pd.DataFrame({"image": [content]}))
    assert_same_answers(answers.to_dict("records"), images.load().predict([content]), 1e-6)


def test_int8_is_measured_on_the_test_rows(int8, tickets):
    operators = [node.op_type for node in onnx.load(int8.folder / "model.onnx").graph.node]
    assert operators.count("MatMulInteger") == 5  # the layer's own and the reference's, and not the head's
    texts, labels = zip(*samples.rows_of(samples.read(tickets["data.test_path"])), strict=True)
    answers = int8.load().predict(texts)
    cost = int8.result["int8_cost"]
    assert cost["rows"] == 30
    assert cost["score"] == np.mean([row["prediction"] == label for row, label in zip(answers, labels, strict=True)])
    assert cost["float32_score"] == ical_ray.evaluate(int8.run)["metrics"]["test_accuracy"]
    assert cost["interval"][0] < cost["difference"] < cost["interval"][1]
    assert cost["abstention"]["accepted_share"] == np.mean([row["accepted"] for row in answers])
    assert 0 < int8.result["largest_difference"] < 0.2


def test_in_int8_an_answer_does_not_depend_on_its_batch(int8):
    model = int8.load()
    assert model.predict(TEXTS) == [model.predict(text)[0] for text in TEXTS]


def test_the_command_prints_the_cost_on_given_rows(finished_run, tmp_path):
    new_rows = samples.write_tickets(tmp_path / "new.csv", 12)
    arguments = [str(finished_run), str(tmp_path / "out"), "--int8", f"data.path={new_rows}", "abstain.precision=0.6"]
    printed = CliRunner().invoke(app, ["export", *arguments], catch_exceptions=False).stdout
    assert "on 12 held-out rows" in printed
    assert "points (95% interval" in printed
    assert "Accepted, int8" in printed
    assert not list((tmp_path / "out").rglob("*.pyc"))


def test_int8_without_the_data_says_that_it_is_not_measured(tickets, tmp_path):
    data = Path(shutil.copy(tickets["data.path"], tmp_path))
    keys = {"data.path": data, "model.name": "dcnn", "model.args.dim": 16, "train.epochs": 1}
    run = samples.train_locally(tickets | keys | {"storage": tmp_path / "runs"})
    data.unlink()
    result = ical_ray.export(run.folder.uri, tmp_path / "out", int8=True)
    assert result["int8_cost"] is None
    assert "The cost of int8 is not measured" in result["warnings"][0]


def test_a_place_where_it_would_do_harm_is_refused(finished_run, tmp_path):
    samples.write_files(tmp_path, {"full/notes.txt": "mine"})
    (tmp_path / "link").symlink_to(finished_run)
    causes = {
        tmp_path / "full": "overwrites nothing",
        tmp_path / "full/notes.txt": "overwrites nothing",
        tmp_path / "full/notes.txt/below": "Cannot write",
        tmp_path / "link/export": "within the run's folder",
        "http://127.0.0.1:9/export": "is a URI",
    }
    for folder, cause in causes.items():
        with pytest.raises(JobError, match=cause):
            ical_ray.export(finished_run, folder)
    assert [file.read_text() for file in (tmp_path / "full").iterdir()] == ["mine"]


def test_an_empty_folder_that_was_private_stays_so(tmp_path):
    target = tmp_path / "private"
    target.mkdir(mode=0o700)
    with whole_folder(target) as staged:
        (staged / "model.onnx").touch()
    assert (target / "model.onnx").exists()
    assert target.stat().st_mode & 0o777 == 0o700


def test_what_cannot_be_exported_is_refused_with_the_reason(finished_run, tmp_path, monkeypatch):
    with pytest.raises(JobError, match="makes other boxes for each image"):
        ical_ray.export(FORMAT_1 / "runs/hcp", tmp_path / "out")
    with pytest.raises(JobError, match="Add --int8"):
        ical_ray.export(finished_run, tmp_path / "out", {"data.path": "rows.csv"})
    monkeypatch.setattr(tracing, "MAX_BYTES", 1000)
    with pytest.raises(JobError, match="an ONNX file holds"):
        ical_ray.export(finished_run, tmp_path / "out")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("fault", "cause"), [("branches", "cannot trace it"), ("differs", "a logit differs")])
def test_a_graph_that_is_not_the_model_leaves_no_folder(fault, cause, tickets, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(samples.write_files(tmp_path / "code", {f"bag_{fault}.py": UNFAITHFUL}))
    keys = {key: value for key, value in tickets.items() if key.startswith("data.")}
    keys |= {"model.name": f"py:bag_{fault}:Bag", "model.args.fault": fault, "train.epochs": 1}
    run = samples.train_locally(keys | {"storage": tmp_path / "runs"})
    with pytest.raises(JobError, match="--trust-code"):
        ical_ray.export(run.folder.uri, tmp_path / "out")
    with pytest.raises(JobError, match=cause):
        ical_ray.export(run.folder.uri, tmp_path / "out", trust_code=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["code", "runs"]
