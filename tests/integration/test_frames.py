"""DataFrames and Arrow tables in place of a table's path."""

import json
import pickle
from pathlib import Path

import cloudpickle
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import ical_ray
from ical_ray import JobError
from ical_ray.config.defaults import data_section, scaling_section
from ical_ray.config.given import given_keys
from ical_ray.config.space_file import read_space
from ical_ray.data.sources import read_dataset
from ical_ray.io.frames import lending_frames, locate_data
from ical_ray.runs.folder import Run
from ical_ray.workflows.train import train
from tests.support.samples import picture, rows_of


def read(table, **keys):
    with lending_frames() as frames:
        given = given_keys(frames.in_keys({"data": {"path": table, **keys.pop("data", {})}} | keys))
        return read_dataset(data_section(given), scaling=scaling_section(given))


@pytest.fixture(scope="module")
def frame(tickets):
    return pd.read_csv(tickets["data.path"], dtype=str)


FORMS = {
    "pandas": lambda frame: frame,
    "categories": lambda frame: frame.astype({"label": "category"}),
    "objects": lambda frame: frame.astype(object),
    "shuffled index": lambda frame: frame.set_axis(np.random.default_rng(0).permutation(len(frame))),
    "index named as labels are": lambda frame: frame.rename(columns={"label": "team"}).set_axis(
        pd.Index(["a", "b"] * 50 + ["a"], name="label")
    ),
    "two levels": lambda frame: frame.set_axis(
        pd.MultiIndex.from_arrays([["test"] * 101, frame.label], names=["split", "text_2"])
    ),
    "a range named as ids are": lambda frame: frame.rename_axis("id"),
    "a stream with a named index": lambda frame: pa.table(frame.set_index("label")).to_reader(),
    "polars": pl.from_pandas,
    "polars categories": lambda frame: pl.from_pandas(frame).cast({"label": pl.Categorical}),
    "arrow chunks": lambda frame: pa.Table.from_batches(pa.table(frame).to_batches(1)),
    "a stream": lambda frame: pa.table(frame).to_reader(),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_frame_gives_the_dataset_that_its_file_gives(form, frame, tickets):
    assert read(FORMS[form](frame)).fingerprint == read(tickets["data.path"]).fingerprint


def test_columns_may_be_numbered_and_a_named_index_gives_ids_if_asked(frame):
    numbered = frame.set_axis([0, 1], axis=1).set_axis(pd.Index([f"T{row}" for row in range(101)], name="ticket"))
    dataset = read(numbered, data={"text_column": 0, "label_column": 1, "id_column": "ticket"})
    assert (dataset.id_of(7), dataset.place(7)) == ("T7", "memory://frame, position 7")


def test_a_named_index_that_counts_up_gives_ids_too(frame):
    counted = frame.set_axis(pd.RangeIndex(500, 702, 2, name="ticket"))
    assert read(counted, data={"id_column": "ticket"}).id_of(7) == "514"


def test_missing_cells_and_lists_are_read_as_in_a_file(caplog):
    holes = pd.DataFrame({"text": ["a", np.nan, "c", "d"], "label": [1, 2, None, 1]}, index=[9, 8, 7, 6])
    assert rows_of(read(holes)) == [("a", "1"), ("", "2"), ("d", "1")]
    assert "have no label, and are left out: memory://frame, position 2" in caplog.text
    tagged = {"text": ["a", "b", "c"], "tags": [["x", "y"], [], ["y"]]}
    categories = pl.DataFrame(tagged).cast({"tags": pl.List(pl.Categorical)})
    for table in pd.DataFrame(tagged), pl.DataFrame(tagged), categories:
        assert rows_of(read(table)) == list(zip(*tagged.values(), strict=True))


def test_images_are_bytes_or_paths_from_the_working_directory_and_travel_when_streamed(tmp_path, monkeypatch):
    images = {"red.png": picture("red"), "blue.png": picture("blue")}
    for name, content in images.items():
        (tmp_path / name).write_bytes(content)
    for cells in images.keys(), images.values():
        monkeypatch.chdir(tmp_path)
        table = pl.DataFrame({"image": list(cells), "label": ["red", "blue"]})
        dataset = read(table, **{"scaling.stream_above_mb": 1e-6})
        assert dataset.inputs is None
        monkeypatch.chdir("/")
        (extract,) = pickle.loads(cloudpickle.dumps(list(dataset.extracts(np.arange(2)))))  # as Ray sends a task
        assert list(extract.inputs()) == list(images.values())


def test_a_run_resumes_on_its_frame_alone_and_scores_as_from_the_file(frame, tickets, finished_run, tmp_path):
    place = {"storage": tmp_path, "name": "run"}
    ical_ray.train(tickets | place, {"data.path": frame})
    run = Run.open_finished(tmp_path / "run")
    assert run.keys()["data.path"] == "memory://frame"
    from_file = Run.open_finished(finished_run)
    assert run.record()["data"] == from_file.record()["data"]
    np.testing.assert_allclose(run.predictions("test")[0], from_file.predictions("test")[0], atol=1e-4)
    assert ical_ray.train(place)["metrics"] == run.result()["metrics"]

    (tmp_path / "run/result.json").unlink()  # as if it had been killed before its end
    for job, overrides in (place, None), (tmp_path / "run/job.yaml", {"name": "again"}):
        with pytest.raises(JobError, match=r'no copy is stored. Give it again, as in \{"data.path": frame\}'):
            train(job, overrides)
    with pytest.raises(JobError, match="content of the data"):
        ical_ray.train(place, {"data.path": frame.iloc[::-1]})
    result = ical_ray.train(place, {"data": {"path": pl.from_pandas(frame)}})
    assert type(result) is dict
    assert json.loads(json.dumps(result)) == result
    assert ical_ray.train(place, {"data.path": tickets["data.path"]}) == result


def test_predict_keeps_each_row_in_its_place_and_evaluate_takes_a_frame(tickets, finished_run):
    rows = pd.read_csv(tickets["data.test_path"], dtype=str)
    scores = ical_ray.evaluate(finished_run, {"data.path": pl.from_pandas(rows)})["metrics"]
    assert scores == ical_ray.evaluate(finished_run, {"data.path": tickets["data.test_path"]})["metrics"]

    mixed = pd.concat([rows, rows, pd.DataFrame({"text": [None, ""]})]).sample(frac=1, random_state=0)
    expected = [row["prediction"] for row in ical_ray.load(finished_run).predict(mixed["text"].fillna(""))]
    for table in mixed, pl.from_pandas(mixed):
        labelled = ical_ray.predict(finished_run, table)
        assert labelled.column_names[:3] == ["text", "label", "prediction"]
        assert labelled["text"].to_pylist() == pa.array(mixed["text"]).to_pylist()
        assert labelled["prediction"].to_pylist() == expected
    assert len(ical_ray.predict(finished_run, rows.iloc[:0])) == 0


def test_predict_carries_columns_of_either_librarys_own_types(finished_run, tmp_path):
    texts = {"text": ["my refund", "my parcel"]}
    of_pandas = pd.DataFrame(texts | {"bin": pd.cut([1, 2], 2), "month": pd.period_range("2026", periods=2, freq="M")})
    of_polars = pl.DataFrame(texts | {"pair": [["a", "b"]] * 2, "nested": [{"tags": ["a"]}, None]})
    for table in of_pandas, of_polars.cast({"pair": pl.Array(pl.String, 2)}):
        labelled = ical_ray.predict(finished_run, table, output=tmp_path / "labelled.parquet").to_pandas()
        assert list(labelled.columns[:4]) == [*table.columns, "prediction"]


def test_an_audits_row_is_the_position_and_its_output_needs_no_frame(frame, tickets, tmp_path):
    shuffled = frame.sample(frac=1, random_state=0)
    shuffled.iloc[5, 1] = next(label for label in frame["label"] if label != shuffled.iloc[5, 1])
    keys = tickets | {"data.path": shuffled, "data.val_path": None, "data.test_path": None, "train.folds": 3}
    place = {"storage": tmp_path, "name": "audit"}
    suspect = ical_ray.audit(keys, place)["suspects"][0]
    assert (suspect["row"], suspect["id"]) == (5, "memory://frame, position 5")
    ical_ray.audit(place, output=tmp_path / "suspects.csv")
    assert pd.read_csv(tmp_path / "suspects.csv")["row"][0] == 5


def test_a_space_and_a_comparisons_sets_take_frames(frame):
    sets = {"a": {"data.path": frame}, "b": {"data": {"path": frame.iloc[:50]}}}
    with lending_frames() as frames:
        space = read_space(frames.in_keys({"job": {"data": {"path": frame}}, "space": {"loss.lambda": [0, 1]}}))
        sets = given_keys(frames.in_keys({"compare.data": sets}))["compare.data"]
        paths = [space.job["data.path"], sets["a"]["data.path"], sets["b"]["data.path"]]
        assert [len(locate_data(path).rows) for path in paths] == [101, 101, 50]


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (lambda frame: frame, r'A DataFrame is data, not a job. Write \{"data.path": frame\}'),
        (lambda frame: {"data": pl.from_pandas(frame)}, "data cannot be a DataFrame. A table goes in data.path"),
        (lambda frame: {"data.path": frame["text"]}, "data.path is a Series.*Give the whole DataFrame"),
        (lambda frame: {"data.path": frame.to_numpy()}, "data.path is a ndarray. It should be a path"),
        (lambda frame: {"data.path": frame.assign(note=[1, *["a"] * 100])}, "column note with type object"),
        (lambda frame: {"data.path": frame.assign(image=Path("a.png"))}, "column image.*astype"),
        (lambda frame: {"data.path": frame.set_axis(["text", "text"], axis=1)}, "Duplicate column names"),
        (lambda frame: {"data.path": pl.DataFrame({"image": [Path("a.png")]})}, "column image holds Python objects"),
        (lambda frame: {"data.path": frame.iloc[:0]}, "memory://frame has no rows"),
        (lambda frame: {"data.path": frame, "data.name": "trec"}, "Leave data.name out"),
    ],
)
def test_what_is_no_table_is_refused_with_what_to_write(job, message, frame):
    with pytest.raises(JobError, match=message):
        ical_ray.inspect(job(frame))
