"""A model of `data.text_columns` reads the same columns, joined alike, wherever it is used."""

import json
import random
import sys
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import ical_ray
from ical_ray import JobError
from ical_ray.io.paths import locate
from ical_ray.runs.folder import Run
from ical_ray.tracking.packaging import save_model
from tests.support.requests import request_forms
from tests.support.samples import train_locally, write_csv, write_files

BOTH = ["subject", "body"]
HEADER = ("subject", "body", "label")
ROWS = [
    {"subject": "card", "body": "lost"},
    {"subject": "parcel", "body": "late"},
    {"subject": None, "body": "late"},
    {"subject": "card", "body": None},
]
TEXTS = ["card\nlost", "parcel\nlate", "late", "card"]


def ticket_rows(count, first=0):
    """Rows of four classes, of which either column alone tells two apart."""
    choices = random.Random(first).choices(list(product(["card", "parcel"], ["lost", "late"])), k=count)
    return [(thing, f"{fate} ref{row}", f"{thing}-{fate}") for row, (thing, fate) in enumerate(choices, first)]


def train(folder, file, columns, **keys):
    model = {"model.name": "cnn-rand", "model.args.dim": 16, "train.epochs": 8, "train.batch_size": 10}
    return train_locally({"data.path": file, "data.text_columns": columns, "storage": folder} | model | keys)


def confidences(decisions):
    return pytest.approx([decision["confidence"] for decision in decisions], abs=1e-5)


@pytest.fixture(scope="module")
def training_file(tmp_path_factory):
    return write_csv(tmp_path_factory.mktemp("joined") / "t.csv", [HEADER, *ticket_rows(160)])


@pytest.fixture(scope="module")
def run(training_file):
    return train(training_file.parent, training_file, BOTH).folder.local


@pytest.fixture(scope="module")
def model(run):
    return ical_ray.load(run)


def test_inspect_names_the_columns_and_finds_duplicates_in_the_joined_text(tmp_path):
    rows = [*ticket_rows(40), ("a", "b", "card-lost"), ("A", "b", "card-lost"), ("c", "b", "card-late")]
    file = write_csv(tmp_path / "t.csv", [HEADER, *rows])
    found = ical_ray.inspect(None, [f"data.path={file}", "data.text_columns=[subject,body]", "model.name=cnn-rand"])
    assert found["columns"] == {"text": BOTH, "label": "label"}
    assert (found["duplicates"], found["conflicts"]) == (1, 0)


def test_evaluate_reads_both_columns_and_knows_the_training_rows(run, tmp_path):
    stored = Run(locate(run))
    held_out = {*stored.rows("val"), *stored.rows("test")}
    seen = next(cells for row, cells in enumerate(ticket_rows(160)) if row not in held_out)
    with_another_subject = ("card parcel", *seen[1:])
    rows = [HEADER, seen, with_another_subject, *ticket_rows(40, first=1000)]
    result = ical_ray.evaluate(run, {"data.path": write_csv(tmp_path / "t.csv", [row[::-1] for row in rows])})
    assert result["seen_rows"] == 1
    assert result["metrics"]["test_accuracy"] > 0.9


def test_predict_keeps_the_inputs_columns_and_joins_as_a_loaded_model_does(run, model, tmp_path):
    file = write_csv(tmp_path / "t.csv", [("Body", "subject"), *((row["body"], row["subject"]) for row in ROWS)])
    table = ical_ray.predict(run, file)
    assert table.column_names == ["Body", "subject", "prediction", "confidence", "familiarity"]
    assert table["confidence"].to_pylist() == confidences(model.predict(TEXTS))


@pytest.mark.parametrize(
    "content", ["body,label\nlost,card-lost", "body\nlost", "text\ncard lost", "title,body,label\ncard,lost,card-lost"]
)
def test_a_table_that_lacks_a_column_is_refused(run, tmp_path, content):
    file = write_files(tmp_path, {"t.csv": content}) / "t.csv"
    refusal = r"has no column 'subject', and the model was trained on 'subject' and 'body'.*data\.text_columns"
    with pytest.raises(JobError, match=refusal):
        ical_ray.predict(run, file)
    with pytest.raises(JobError, match=refusal):
        ical_ray.evaluate(run, {"data.path": file})


@pytest.mark.parametrize(
    ("keys", "text", "is_warned"),
    [
        ({"data.text_columns": ["title", "body"]}, "parcel\nlost", False),
        ({"data.text_columns": ["body", "subject"]}, "lost\ncard", True),
        ({"data.text_column": "body"}, "lost", True),
    ],
)
def test_a_key_names_other_columns_with_a_warning_if_they_are_fewer_or_reordered(
    run, model, tmp_path, caplog, keys, text, is_warned
):
    file = write_csv(tmp_path / "t.csv", [("title", *HEADER), ("parcel", "card", "lost", "card-lost")])
    assert ical_ray.predict(run, file, keys)["confidence"].to_pylist() == confidences(model.predict(text))
    warning = "the model was trained on 'subject' and 'body', and now reads"
    assert (warning in caplog.text) == is_warned
    assert (warning in " ".join(ical_ray.evaluate(run, {"data.path": file} | keys)["warnings"])) == is_warned


def test_files_without_columns_are_taken_as_joined_with_a_warning(run, tmp_path, caplog):
    files = {"lines.txt": "card lost", "half.txt": "body\nlost", "mail/card-lost/1.txt": "card\nlost"}
    write_files(tmp_path, files | {"mail/card-late/2.txt": "card\nlate"})
    assert ical_ray.predict(run, tmp_path / "lines.txt")["prediction"].to_pylist() == ["card-lost"]
    assert "each line is taken for 'subject' and 'body' together" in caplog.text
    assert len(ical_ray.predict(run, tmp_path / "mail")) == 2
    assert "each text file is taken for" in caplog.text
    assert "each text file is taken for" in " ".join(
        ical_ray.evaluate(run, {"data.path": tmp_path / "mail"})["warnings"]
    )

    with pytest.raises(JobError, match="has no column 'subject'"):
        ical_ray.predict(run, tmp_path / "half.txt")
    with pytest.raises(JobError, match="holds text files, not a table"):
        ical_ray.predict(run, tmp_path / "mail", {"data.text_columns": BOTH})


def test_a_model_of_one_column_may_be_given_several_and_one_of_images_none(finished_run, colours_run, tmp_path):
    file = write_csv(tmp_path / "t.csv", [BOTH, ("my", "login")])
    keys = {"data.text_columns": BOTH}
    expected = confidences(ical_ray.load(finished_run).predict("my\nlogin"))
    assert ical_ray.predict(finished_run, file, keys)["confidence"].to_pylist() == expected
    with pytest.raises(JobError, match="reads images"):
        ical_ray.predict(colours_run, file, keys)
    with pytest.raises(JobError, match="not both"):
        ical_ray.predict(finished_run, file, keys | {"data.text_column": "body"})


def test_a_loaded_model_takes_rows_tables_and_joined_texts(model):
    expected = model.logits(TEXTS)
    frame = pd.DataFrame(ROWS)
    renamed = [{"id": 1, "BODY": row["body"], "Subject": row["subject"]} for row in ROWS]
    mixed = [*ROWS[:2], *TEXTS[2:]]
    assert model.text_columns == BOTH
    for inputs in ROWS, renamed, mixed, frame, frame.convert_dtypes(), pa.Table.from_pylist(ROWS), pd.Series(TEXTS):
        np.testing.assert_array_equal(model.logits(inputs), expected)
    for one_row in ROWS[0], frame.iloc[0]:
        assert model.predict(one_row) == model.predict(TEXTS[0])
    assert model.predict({"subject": np.int64(7), "body": 0.5}) == model.predict("7\n0.5")


def test_a_loaded_model_takes_any_table_with_arrows_protocol(model):
    frame = pl.DataFrame(ROWS)
    categories = frame.with_columns(pl.col("subject").cast(pl.Categorical))
    for inputs in frame, categories, pa.Table.from_pylist(ROWS).to_reader(), pl.Series(TEXTS):
        assert model.predict(inputs) == model.predict(TEXTS)
    assert model.predict(frame.clear()) == []
    with pytest.raises(JobError, match="has no 'subject'"):
        model.predict(frame.drop("subject"))


def test_pandas_na_is_an_empty_cell_and_an_array_is_no_text(model):
    assert model.predict({"subject": pd.NA, "body": "lost"}) == model.predict("lost")
    with pytest.raises(JobError, match="column 'subject': This model reads texts"):
        model.predict({"subject": np.array(["a", "b"]), "body": "lost"})


def test_a_loaded_model_refuses_a_table_with_one_of_its_columns_twice(model):
    names = ["subject", "body", "body"]
    for table in pd.DataFrame([["a", "b", "c"]], columns=names), pa.table([["a"], ["b"], ["c"]], names=names):
        with pytest.raises(JobError, match="several columns named 'body'"):
            model.predict(table)


def test_a_loaded_model_refuses_a_row_that_lacks_a_column(model):
    for inputs in {"body": "lost"}, [ROWS[0], {"body": "lost"}], pd.DataFrame({"body": ["lost"]}):
        with pytest.raises(JobError, match=r"\(data\.text_columns\), and a row has no 'subject'"):
            model.predict(inputs)
    with pytest.raises(JobError, match="column 'subject': This model reads texts"):
        model.predict({"subject": ["card"], "body": ["lost"]})


def test_a_streamed_model_of_dotted_names_takes_nested_rows_and_flat_ones(tmp_path):
    rows = [{"mail": {"subject": subject, "body": body}, "label": label} for subject, body, label in ticket_rows(40)]
    file = write_files(tmp_path, {"t.jsonl": "\n".join(map(json.dumps, rows))}) / "t.jsonl"
    keys = {"train.epochs": 1, "scaling.stream_above_mb": 0}
    model = ical_ray.load(train(tmp_path, file, ["mail.subject", "mail.body"], **keys).folder.local)
    flat = [{f"mail.{name}": cell for name, cell in row.items()} for row in ROWS]
    for inputs in [{"mail": row} for row in ROWS], flat:
        np.testing.assert_array_equal(model.logits(inputs), model.logits(TEXTS))
    with pytest.raises(JobError, match=r"has no 'mail\.subject'"):
        model.predict({"mail": {"body": "lost"}})


def test_the_mlflow_model_has_the_columns_in_its_signature(run, model, tmp_path, monkeypatch):
    from mlflow import MlflowException, pyfunc
    from mlflow.pyfunc.scoring_server import invocations

    save_model(Run(locate(run)), tmp_path / "model", "run", "model")
    monkeypatch.setattr(sys, "path", sys.path)  # loading puts the model's copy of this package first on a new path
    served = pyfunc.load_model(str(tmp_path / "model"))
    schema = served.metadata.get_input_schema()
    assert schema.input_names() == BOTH

    def ask(rows):
        answer = invocations(json.dumps({"dataframe_records": rows}), "application/json", served, schema)
        return [row["confidence"] for row in json.loads(answer.response)["predictions"]]

    assert ask(ROWS) == confidences(model.predict(TEXTS))
    assert ask(ROWS[2:3]) == confidences(model.predict(TEXTS[2]))
    assert ask([{"body": "lost", "subject": 7}]) == confidences(model.predict("7\nlost"))
    with pytest.raises(MlflowException, match=r"missing inputs \['subject'\]"):
        ask([{"body": "lost"}])

    words = [{"subject": "NA", "body": "007"}, {"subject": "true", "body": ""}]
    without_subjects = [{"subject": None, "body": "lost"}, {"subject": None, "body": "None"}]
    for rows in words, without_subjects, words + without_subjects, words[:1]:
        expected = [pytest.approx(row, abs=1e-5) for row in model.predict(rows)]
        for body in request_forms(rows):
            answer = invocations(json.dumps(body), "application/json", served, schema)
            assert json.loads(answer.response)["predictions"] == expected, body
    frame = pd.DataFrame({"subject": [np.nan], "body": ["lost"]}, index=["a"])
    assert [served.predict(frame).loc["a", "confidence"]] == confidences(model.predict("lost"))
    with pytest.raises(MlflowException, match="Failed to parse"):  # MLflow would read NA as an empty cell
        invocations("subject,body\nNA,lost\n", "text/csv", served, schema)
    with pytest.raises(MlflowException, match=r"Row 1, column 'subject': The number 7 .* Send it as a text"):
        ask([{"subject": 7, "body": "lost"}, {"subject": None, "body": "lost"}])
    with pytest.raises(MlflowException, match="differ in their number of cells"):
        served.predict({"subject": ["a"], "body": ["b", "c"]})
