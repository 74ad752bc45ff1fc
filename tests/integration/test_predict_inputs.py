"""`predict` and `evaluate` read the column that the model learnt from, and every row of their input."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import ical_ray
from ical_ray import JobError
from tests.support.samples import picture, train_locally, write_csv, write_files


def test_a_file_without_the_runs_column_is_refused_unless_it_has_only_one(finished_run, tmp_path):
    file = write_csv(tmp_path / "t.csv", [("body", "label"), ("my login", "007")])
    refusal = r"has no column 'text', which the model was trained on.*data\.text_column"
    with pytest.raises(JobError, match=refusal):
        ical_ray.predict(finished_run, file)
    with pytest.raises(JobError, match=refusal):
        ical_ray.evaluate(finished_run, {"data.path": file})
    assert ical_ray.predict(finished_run, file, {"data.text_column": "body"})["prediction"].to_pylist() == ["007"]
    for header in "body", "Ticket text":
        assert len(ical_ray.predict(finished_run, write_csv(file, [(header,), ("my login",)]))) == 1


@pytest.mark.parametrize("name", ["lines.txt", "lines"])
@pytest.mark.parametrize(
    "lines", [["refund", 'so, "late', "", "body"], ["我的包裹还没有到", "请退款"], ["question", "a"]]
)
def test_each_line_of_a_text_file_is_a_row(finished_run, tmp_path, name, lines):
    for header in "", "text\n":
        file = write_files(tmp_path, {name: header + "\r\n".join(lines) + "\n\n"}) / name
        assert ical_ray.predict(finished_run, file)["text"].to_pylist() == lines


def test_a_text_file_with_a_header_is_a_table(finished_run, tmp_path):
    write_files(tmp_path, {"a.txt": "id\ttext\n1\tmy login", "b.txt": "id,note\n1,my login"})
    assert ical_ray.predict(finished_run, tmp_path / "a.txt")["text"].to_pylist() == ["my login"]
    with pytest.raises(JobError, match="has no column 'text'"):
        ical_ray.predict(finished_run, tmp_path / "b.txt")


def test_a_first_row_that_may_be_no_header_is_named(finished_run, tmp_path, caplog):
    file = write_csv(tmp_path / "t.csv", [("refund",), ("my login",)])
    assert len(ical_ray.predict(finished_run, file)) == 1
    assert "'refund', is taken for a header" in caplog.text
    assert len(ical_ray.predict(finished_run, file, ["data.columns=[text]"])) == 2
    with pytest.raises(JobError, match="seems to have no header"):
        ical_ray.predict(finished_run, write_csv(file, [("我的包裹还没有到",), ("请退款",)]))


def test_shards_of_mixed_formats_give_every_row(finished_run, tmp_path):
    row = json.dumps({"id": 2, "text": "b", "tags": ["x"]})
    write_files(tmp_path, {"a.csv": "id,text,tags\n01,a,", "b.json": row, "c.txt": "id,text\n3,c", "day=7/.keep": ""})
    pq.write_table(pa.table({"id": [4.5], "text": ["d"]}), tmp_path / "day=7/d.parquet")
    assert ical_ray.predict(finished_run, tmp_path).drop_columns(
        ["prediction", "confidence", "familiarity"]
    ).to_pydict() == {
        "id": ["01", "2", "3", "4.5"],
        "text": list("abcd"),
        "tags": ["", '["x"]', None, None],
        "day": [None, None, None, "7"],
    }


def test_each_file_in_a_folder_of_texts_is_a_row(finished_run, tmp_path):
    table = ical_ray.predict(finished_run, write_files(tmp_path, {"1.txt": "my login\nis locked", "x/2.txt": "parcel"}))
    assert table["text"].to_pylist() == ["my login\nis locked", "parcel"]
    assert table["file"].to_pylist() == [f"{tmp_path}/1.txt", f"{tmp_path}/x/2.txt"]


def test_image_ids_and_files_that_are_no_images(colours_run, tmp_path, caplog):
    write_files(tmp_path, {"t.csv": "id,note\n7,x", "i/7.png": picture((230, 0, 0)), "i/8.cr2": "raw"})
    table = ical_ray.predict(colours_run, tmp_path / "t.csv", {"data.image_root": tmp_path / "i"})
    assert table["prediction"].to_pylist() == ["red"]
    assert len(ical_ray.predict(colours_run, tmp_path / "i")) == 1
    assert "8.cr2" in caplog.text


def test_further_pages_are_counted(colours_run, tmp_path, caplog):
    pages = [Image.new("RGB", (9, 9), colour) for colour in ("red", "blue")]
    pages[0].save(tmp_path / "scan.tif", save_all=True, append_images=pages[1:])
    assert ical_ray.predict(colours_run, tmp_path)["prediction"].to_pylist() == ["red"]
    assert "1 image has further pages" in caplog.text


def rows_labelled(labels, word, count=60):
    return [(f"{word} w{row % len(labels)} n{row}", labels[row % len(labels)]) for row in range(count)]


@pytest.mark.parametrize(
    ("trained_on", "keys", "scored_on"),
    [
        (["0.0", "1.0", "NULL"], {"data.rules_version": 1}, ["0.0", "1.0", "NULL"]),
        (["{a}", "{a,b}"], {"data.rules_version": 1}, ["{a}", "{a,b}"]),
        (["0.0", "1.0"], {"data.rules_version": 1}, ["0", "1"]),
        (["1.0", "2.0", "1.5"], {}, ["1.0", "2.0"]),
    ],
)
def test_evaluate_finds_the_models_classes_however_they_are_spelt(tmp_path, trained_on, keys, scored_on):
    train = write_csv(tmp_path / "t.csv", [("text", "label"), *rows_labelled(trained_on, "old")])
    job = {"data.path": train, "model.name": "cnn-rand", "model.args.dim": 8, "train.epochs": 1, "storage": tmp_path}
    new = write_csv(tmp_path / "new.csv", [("text", "label"), *rows_labelled(scored_on, "new", 12)])
    classes = ical_ray.evaluate(train_locally(job | keys).folder.local, {"data.path": new})["classes"]
    assert [classes[name]["rows"] for name in trained_on[: len(scored_on)]] == [12 // len(scored_on)] * len(scored_on)


def test_evaluate_takes_the_runs_flags_marks_and_column_of_splits(tmp_path):
    def table(name, word):
        rows = [
            (f"{word} {n}", n % 2, "?" if n == 39 else n % 3 // 2, "test" if n > 29 else "train") for n in range(40)
        ]
        return write_csv(tmp_path / name, [("text", "odd", "third", "split"), *rows])

    keys = {"data.path": table("t.csv", "old"), "data.label_columns": ["odd", "third"], "data.missing_labels": ["?"]}
    assert ical_ray.inspect(keys)["columns"] == {"text": "text", "label": ["odd", "third"], "split": "split"}
    run = train_locally(keys | {"model.name": "cnn-rand", "model.args.dim": 8, "train.epochs": 1, "storage": tmp_path})
    new = {"data.path": table("new.csv", "new")}
    assert ical_ray.evaluate(run.folder.local, new)["metrics"]["test_rows"] == 9
    assert ical_ray.evaluate(run.folder.local, new | {"data.split_column": "none"})["metrics"]["test_rows"] == 39
