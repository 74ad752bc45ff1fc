"""`accepted` and `familiarity`, from training to serving."""

import json
import shutil
import sys
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch

import ical_ray
from ical_ray import JobError
from ical_ray.io.paths import locate
from ical_ray.models.familiarity import Familiarity
from ical_ray.runs.folder import REFERENCE
from ical_ray.studies.folder import Study
from tests.support import samples
from tests.support.cli import ical

FORMAT_1 = Path(__file__).parents[1] / "format_1"


def test_a_precision_given_to_a_finished_run_is_stored_predicted_and_served(
    finished_run, tickets, tmp_path, monkeypatch
):
    from mlflow import pyfunc
    from mlflow.pyfunc.scoring_server import invocations

    folder = shutil.copytree(finished_run, tmp_path / "done")
    again = {"storage": tmp_path, "name": "done"}
    before = ical_ray.train(again)
    after = ical_ray.train(again, ["abstain.precision=0.8"])
    assert before["abstention"] is None
    assert after["model_uri"] != before["model_uri"]
    assert ical_ray.train(again) == after
    assert ical_ray.evaluate(folder)["abstention"] == after["abstention"]
    assert ical_ray.evaluate(folder, {"data.path": tickets["data.test_path"]})["abstention"] == after["abstention"]

    rows = ical_ray.predict(folder, tickets["data.test_path"]).to_pylist()
    accepted = [row for row in rows if row["accepted"]]
    assert accepted == [row for row in rows if row["confidence"] >= after["abstention"]["threshold"]]
    assert len(accepted) / len(rows) == after["abstention"]["accepted_share"]
    assert np.mean([row["prediction"] == row["label"] for row in accepted]) == after["abstention"]["accepted_precision"]

    monkeypatch.setattr(sys, "path", sys.path)  # loading puts the model's copy of this package first on a new path
    (logged,) = tmp_path.glob(f".mlflow-files/**/{after['model_uri'].removeprefix('models:/')}/artifacts")
    served = pyfunc.load_model(str(logged))
    assert served.metadata.get_output_schema().input_names() == ["prediction", "confidence", "familiarity", "accepted"]
    texts = [rows[0]["text"], "of no class"]
    request = json.dumps({"inputs": {"text": texts}})
    answer = invocations(request, "application/json", served, served.metadata.get_input_schema())
    expected = ical_ray.load(folder).predict(texts)
    assert [row["accepted"] for row in expected] == [True, False]
    assert expected[1]["familiarity"] < min(row["familiarity"] for row in rows)
    assert json.loads(answer.response)["predictions"] == [pytest.approx(row, abs=1e-5) for row in expected]
    assert served.predict({"text": texts}).to_dict("records") == json.loads(answer.response)["predictions"]
    nothing = served.predict(pd.DataFrame({"text": texts})[:0])
    assert list(nothing[nothing["accepted"]]) == list(expected[0])


def test_too_few_rows_accept_nothing_and_the_commands_say_how_many_more_it_takes(finished_run, tickets, caplog):
    keys = ["abstain.precision=0.95"]
    abstention = ical_ray.evaluate(finished_run, keys)["abstention"]
    assert (abstention["threshold"], abstention["accepted_share"], abstention["accepted_precision"]) == (None, 0, None)
    assert 21 + abstention["rows_needed"] in range(45, 50)
    advice = f"about {abstention['rows_needed']} more labelled rows"
    assert advice in ical("evaluate", finished_run, *keys).stdout
    assert not any(ical_ray.predict(finished_run, tickets["data.test_path"], keys)["accepted"].to_pylist())
    assert advice in caplog.text


@pytest.mark.parametrize("key", ["abstain.precision=95", "abstain.precision=1", "train.epochs=1"])
def test_load_refuses_other_keys_and_a_precision_that_is_no_share(finished_run, key):
    with pytest.raises(JobError, match=key.partition("=")[0]):
        ical_ray.load(finished_run, [key])


def test_a_run_of_format_1_keeps_its_columns_and_can_abstain():
    folder = FORMAT_1 / "runs/text"
    assert list(ical_ray.load(folder).predict("login")[0]) == ["prediction", "confidence"]
    table = ical_ray.predict(folder, FORMAT_1 / "data/tickets.csv", {"abstain.precision": 0.1})
    assert table.column_names[-3:] == ["prediction", "confidence", "accepted"]
    assert ical_ray.evaluate(folder, {"abstain.precision": 0.1})["abstention"]["rows_needed"] > 0  # it has five


def test_a_finished_search_takes_a_precision_and_keeps_it(tmp_path):
    folder = shutil.copytree(FORMAT_1 / "runs/search", tmp_path / "search")
    again = {"storage": tmp_path, "name": "search"}
    for keys in {"abstain.precision": 0.9}, {}:
        assert ical_ray.tune(FORMAT_1 / "data/space.yaml", again | keys)["abstention"]["precision"] == 0.9
    assert "accepted" in ical_ray.load(folder).predict("login")[0]
    assert Study(locate(folder)).record()["keys"]["abstain.precision"] == 0.9  # for a later winner


def test_validation_rows_of_a_class_that_was_never_trained_on_count_as_errors(tickets, tmp_path):
    rows = samples.rows_of(samples.read(tickets["data.path"])) * 3
    dated = [
        (f"{text} ref{day}", "new" if day > 246 and label == "007" else label, date(2026, 1, 1) + timedelta(day))
        for day, (text, label) in enumerate(rows)
    ]
    path = samples.write_csv(tmp_path / "dated.csv", [("text", "label", "day"), *dated])
    keys = {key: value for key, value in tickets.items() if not key.startswith("data.")}
    keys |= {"data.path": path, "data.time_column": "day", "storage": tmp_path, "train.epochs": 3}
    run = samples.train_locally(keys | {"abstain.precision": 0.9})
    (decision,) = ical_ray.load(run.folder.uri).predict("my login is locked")
    assert run.model_config().untrained_classes == ["new"]
    assert not decision["accepted"]
    assert 0 < decision["familiarity"] < 1


def test_a_missing_reference_is_refused(finished_run, tmp_path):
    folder = shutil.copytree(finished_run, tmp_path / "done")
    (folder / REFERENCE).unlink()
    with pytest.raises(JobError, match=f"{REFERENCE} is missing"):
        ical_ray.load(folder)


@pytest.mark.parametrize("kind", ["streamed words", "frozen encoder", "tuned encoder", "boxes", "crops"])
def test_the_reference_holds_the_training_rows_as_prediction_embeds_them(kind, tickets, scenes, encoder, tmp_path):
    texts = {key: value for key, value in tickets.items() if key.startswith("data.")}
    keys = {
        "streamed words": tickets | {"scaling.stream_above_mb": 0},
        "frozen encoder": texts | {"model.name": f"hf:{encoder}"},
        "tuned encoder": texts | {"model.name": f"hf:{encoder}", "model.freeze": False},
        "boxes": scenes,
        "crops": scenes | {"hypotheses.mode": "crops", "hypotheses.count": 10, "hypotheses.clusters": 2},
    }[kind]
    run = samples.train_locally(keys | {"storage": tmp_path, "train.epochs": 1})
    reference = Familiarity(safetensors.torch.load(run.read(REFERENCE)))
    model = ical_ray.load(run.folder.uri)
    inputs = samples.read(keys["data.path"]).inputs[:4].to_pylist()
    embeddings = torch.from_numpy(model.pipeline.predict(model._model, inputs).embeddings)
    distances = torch.cdist(embeddings.double(), (reference.rows + reference.centre).double())
    assert distances.amin(dim=1).max() < 0.01 * distances.mean()
    assert model.predict(inputs)[2]["familiarity"] == pytest.approx(
        model.predict(inputs[2])[0]["familiarity"], abs=1e-4
    )
    assert model.predict([]) == []


def test_with_folds_the_scale_is_that_of_new_rows_and_the_promise_takes_more_rows(tickets, encoder, tmp_path):
    keys = {"data.path": tickets["data.path"], "model.name": f"hf:{encoder}", "train.epochs": 2, "storage": tmp_path}
    run = samples.train_locally(keys)
    assert run.result()["cross_validation"]
    familiarity = ical_ray.predict(run.folder.uri, tickets["data.test_path"])["familiarity"]
    assert 0.25 < np.median(familiarity) < 0.85
    # Without folds, 99% takes 230 rows.
    assert 101 + ical_ray.evaluate(run.folder.uri, ["abstain.precision=0.99"])["abstention"]["rows_needed"] >= 270
