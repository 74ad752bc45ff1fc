import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image
from sklearn.datasets import load_digits

import ical_ray
from ical_ray import JobError
from ical_ray.io.paths import locate
from ical_ray.runs.folder import Run
from ical_ray.tracking.served import _load_pyfunc
from tests.support.samples import TOPICS, train_locally, write_csv, write_tickets

TEXTS = ["refund my payment", "Login locked!", "courier parcel delivery", "", "never seen before"]


@pytest.mark.parametrize("model", ["cnn-rand", "dcnn", "lstm", "bilstm"])
def test_each_backbone_learns_and_its_saved_model_gives_the_stored_scores(tickets, tmp_path, model):
    run = train_locally(tickets | {"storage": tmp_path, "model.name": model, "train.epochs": 15})
    assert run.result()["metrics"]["test_accuracy"] > 0.8
    texts = [line.partition(",")[0] for line in Path(tickets["data.test_path"]).read_text().splitlines()[1:]]
    np.testing.assert_allclose(ical_ray.load(run.folder.local).logits(texts), run.predictions("test")[0], atol=1e-5)


def test_a_moved_run_folder_predicts_and_evaluates_as_before_without_its_data(tmp_path):
    (here := tmp_path / "here").mkdir()
    keys = {"data.path": write_tickets(here / "t.csv", 90), "storage": here, "name": "run", "train.epochs": 2}
    run = train_locally(keys | {"model.name": "cnn-rand"})
    before, metrics = ical_ray.load(here / "run").predict(TEXTS), run.result()["metrics"]
    moved = shutil.move(here / "run", tmp_path / "elsewhere é")
    shutil.rmtree(here)
    assert ical_ray.load(moved).predict(TEXTS) == before
    assert ical_ray.evaluate(moved)["metrics"].items() <= metrics.items()


def test_predictions_name_each_held_out_row(finished_run):
    table = pq.read_table(finished_run / "predictions.parquet")
    assert table.column_names == ["split", "row", "hash", "group", "label", "scores"]
    assert table["split"].to_pylist() == ["val"] * 21 + ["test"] * 30
    assert len(set(table["hash"].to_pylist())) == 51


def test_the_predictor(finished_run):
    model = ical_ray.load(finished_run)
    decisions, probabilities = model.predict(TEXTS), model.probabilities(TEXTS)
    assert [row["prediction"] for row in decisions[:3]] == list(TOPICS)
    assert [row["confidence"] for row in decisions] == probabilities.max(axis=1).tolist()
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    for text, row in zip(TEXTS, probabilities, strict=True):
        np.testing.assert_allclose(model.probabilities(text), [row], atol=1e-6)
    assert model.predict([]) == []
    assert model.predict(pa.array(TEXTS)) == decisions
    with pytest.raises(JobError, match="Pass one column"):
        model.predict(pa.table({"text": TEXTS}).to_pandas())
    with pytest.raises(JobError, match="reads texts"):
        model.predict([float("nan")])


def test_evaluate_maps_labels_by_name(finished_run, tmp_path):
    rows = [("label", "text"), ("billing [red]?", TEXTS[0]), ("billing [red]?", TEXTS[1])]
    result = ical_ray.evaluate(finished_run, {"data.path": write_csv(tmp_path / "new.csv", rows)})
    assert (result["metrics"]["test_rows"], result["metrics"]["test_accuracy"]) == (2, 0.5)
    assert result["confused"][0]["classes"] == ["007", "billing [red]?"]


def test_evaluate_takes_the_test_split_of_a_built_in_set(tmp_path):
    (tmp_path / "TREC.train").write_text("".join(f"HUM:a Who {i} ?\nLOC:b Where {i} ?\n" for i in range(20)))
    (tmp_path / "TREC.test").write_text("HUM:a Who ?\nLOC:b Where ?\nLOC:b Where else ?\n")
    run = train_locally({"data.name": "trec", "data.path": tmp_path, "storage": tmp_path / "runs", "train.epochs": 1})
    assert ical_ray.evaluate(run.folder.local, {"data.path": tmp_path})["metrics"]["test_rows"] == 3


def test_an_image_run_predicts_from_files(tmp_path):
    run = train_locally({"data.name": "digits", "storage": tmp_path, "train.epochs": 5})
    for digit, pixels in enumerate(load_digits().images[:4]):
        Image.fromarray((pixels * 255 / 16).astype("uint8")).convert("RGB").resize((32, 32), 0).save(
            tmp_path / f"{digit}.png"
        )
    table = write_csv(tmp_path / "images.csv", [("image", "label"), *((f"{digit}.png", digit) for digit in (0, 1, 3))])
    assert ical_ray.predict(run.folder.local, table)["prediction"].to_pylist() == ["0", "1", "3"]
    assert ical_ray.evaluate(run.folder.local, {"data.path": table})["metrics"]["test_accuracy"] == 1


def half_zeroed(path):
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))


def renamed_class(path):
    path.write_text(path.read_text(encoding="utf-8").replace('"007"', '"008"'), encoding="utf-8")


def replaced_by_a_folder(path):
    path.unlink()
    path.mkdir()


def newer_format(path):
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 3}))


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("run.json", lambda path: path.unlink(), "is not a run folder"),
        ("result.json", lambda path: path.unlink(), "has not finished"),
        ("model.safetensors", lambda path: path.unlink(), "model.safetensors is missing"),
        ("model.safetensors", lambda path: path.write_bytes(path.read_bytes()[:999]), "model.safetensors is damaged"),
        ("model.json", lambda path: path.write_text("{"), "model.json is damaged"),
        ("model.safetensors", half_zeroed, "model.safetensors is damaged: it does not match its checksum"),
        ("model.json", renamed_class, "model.json is damaged: it does not match its checksum"),
        ("model.json", replaced_by_a_folder, "Cannot read .*model.json"),
        ("checksums.json", lambda path: path.unlink(), "checksums.json is missing"),
        ("checksums.json", half_zeroed, "checksums.json is damaged"),
        ("model.json", newer_format, "Upgrade ical-ray"),
        ("run.json", newer_format, "Upgrade ical-ray"),
    ],
)
def test_a_broken_run_folder_names_the_file(finished_run, tmp_path, file, damage, message):
    damage(shutil.copytree(finished_run, tmp_path / "copy") / file)
    with pytest.raises(JobError, match=message):
        ical_ray.load(tmp_path / "copy")


@pytest.mark.parametrize("file", ["model.safetensors", "predictions.parquet", "hashes.safetensors"])
def test_evaluate_refuses_a_damaged_file(finished_run, tickets, tmp_path, file):
    half_zeroed(shutil.copytree(finished_run, tmp_path / "copy") / file)
    keys = {"data.path": tickets["data.val_path"]} if file.startswith("hashes") else {}
    with pytest.raises(JobError, match=f"{file} is damaged"):
        ical_ray.evaluate(tmp_path / "copy", keys)


def test_the_copy_of_a_model_for_ray_and_mlflow_is_verified_too(finished_run, tmp_path):
    locate(tmp_path).write_all(Run.open_finished(finished_run).model_files())
    assert _load_pyfunc(str(tmp_path)).predictor.classes == sorted(TOPICS)
    half_zeroed(tmp_path / "model.safetensors")
    with pytest.raises(JobError, match=r"model\.safetensors is damaged"):
        _load_pyfunc(str(tmp_path))


def test_a_missing_library_is_not_called_damage(tickets, encoder, tmp_path, monkeypatch):
    data = {key: value for key, value in tickets.items() if key.startswith("data.")}
    run = train_locally(data | {"model.name": f"hf:{encoder}", "train.epochs": 1, "storage": tmp_path})
    monkeypatch.setitem(sys.modules, "transformers.utils", None)
    with pytest.raises(JobError, match=r"needs a library that cannot be imported \(.*transformers"):
        ical_ray.load(run.folder.local)


def test_a_denied_permission_is_not_called_damage(finished_run):
    with tempfile.TemporaryDirectory() as scratch:  # pytest's folders are closed to other users
        Path(scratch).chmod(0o755)
        folder = shutil.copytree(finished_run, Path(scratch, "copy"))
        (folder / "model.json").chmod(0)
        run, user = Run.open_finished(folder), os.geteuid()
        os.seteuid(user or 65534)  # root may read anything
        try:
            with pytest.raises(JobError, match=r"model\.json: permission denied"):
                run.model_config()
        finally:
            os.seteuid(user)
