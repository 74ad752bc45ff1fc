"""The columns of ids, groups and times."""

import json
from datetime import UTC, date, datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ical_ray import JobError
from ical_ray.config.job import Data, Scaling
from ical_ray.data.sources import read_dataset
from tests.support.samples import picture, read, write_csv, write_files
from tests.support.tables import saved, workbook


def with_cells(tmp_path, *cells):
    rows = [(f"text {n}", "ab"[n % 2], cell) for n, cell in enumerate(cells)]
    return write_csv(tmp_path / "t.csv", [("text", "label", "extra"), *rows])


def as_parquet(tmp_path, cells):
    pq.write_table(pa.table({"text": list("xyz"), "label": list("aba"), "extra": cells}), tmp_path / "t.parquet")
    return tmp_path / "t.parquet"


def test_ids_are_as_written_and_change_no_fingerprint(tmp_path):
    table = with_cells(tmp_path, "007", "1.0", "")
    dataset = read(table, id_column="extra")
    assert [dataset.id_of(row) for row in range(3)] == ["007", "1.0", f"{table}, line 4"]
    assert dataset.fingerprint == read(table).fingerprint
    assert read(as_parquet(tmp_path, [2**60 + 1, None, 3]), id_column="extra").id_of(0) == str(2**60 + 1)
    assert read(as_parquet(tmp_path, [7.0, None, 3.0]), id_column="extra").id_of(0) == "7"


def test_the_fingerprint_follows_groups_and_times_once_they_are_named(tmp_path):
    keys = {}, {"group_column": "extra"}, {"time_column": "extra"}
    before = [read(with_cells(tmp_path, 1, 2, 3), **key).fingerprint for key in keys]
    after = [read(with_cells(tmp_path, 1, 2, 2), **key).fingerprint for key in keys]
    assert before[0] == after[0]
    assert len({*before, *after}) == 5


@pytest.mark.parametrize("stream_above_mb", [0, 1])
def test_cells_follow_their_rows_through_splits_and_rows_that_are_left_out(tmp_path, stream_above_mb):
    rows = [("w", "a", "test", 4), ("x", None, "train", None), ("y", "a", "train", 2), ("z", "b", "train", 3)]
    lines = [json.dumps({"text": text, "label": label, "split": part, "m": {"n": n}}) for text, label, part, n in rows]
    path = saved(tmp_path, "\n".join(lines), "t.jsonl")
    data = Data(path=str(path), id_column="m.n", group_column="m.n", time_column="m.n")
    dataset = read_dataset(data, scaling=Scaling(stream_above_mb=stream_above_mb))
    assert list(dataset.inputs_of([0, 1, 2]).values()) == ["y", "z", "w"]
    assert (dataset.ids.to_pylist(), dataset.times.tolist()) == (["2", "3", "4"], [2, 3, 4])


def test_a_group_is_its_cell_and_an_empty_one_is_no_group(tmp_path):
    cells = "17", " 17.0", "Acme", "ACME", "017", "", "", "NULL", "NULL"
    groups = read(with_cells(tmp_path, *cells), group_column="extra").groups
    assert (groups[0], groups[2]) == (groups[1], groups[3])
    assert len(set(groups)) == 7


def test_they_are_not_guessed_to_be_texts_or_labels(tmp_path):
    table = write_csv(tmp_path / "t.csv", [("query", "topic", "words", "kind"), ("q", "t", "a b", "x")])
    columns = read(table, id_column="query", group_column="topic", label_column="kind").inferred_keys
    assert columns["data.text_column"] == "words"
    assert read(table, group_column="topic", id_column="words").classes == ["x"]


def test_image_tables_have_them_and_folders_do_not(tmp_path):
    folder = write_files(tmp_path / "images", {"a/1.png": picture("red"), "b/2.png": picture("blue")})
    with pytest.raises(JobError, match=r"data\.group_column: .* no table"):
        read(folder, group_column="patient")
    table = write_csv(folder / "t.csv", [("file", "label", "patient"), ("a/1.png", "a", 1), ("b/2.png", "b", 1)])
    dataset = read(table, group_column="patient", id_column="file")
    assert (dataset.modality, dataset.id_of(1), len(set(dataset.groups))) == ("image", "b/2.png", 1)


def test_a_given_column_must_exist_and_a_runs_need_not(tmp_path):
    path = str(with_cells(tmp_path, "x", "y"))
    with pytest.raises(JobError, match=r"data\.id_column: .* has no column 'ref'"):
        read_dataset(Data(path=path, id_column="ref"), "text", Data())
    dataset = read_dataset(Data(path=path), "text", Data(id_column="ref", group_column="extra", time_column="extra"))
    assert (dataset.ids, dataset.times, len(dataset.groups)) == (None, None, 2)


@pytest.mark.parametrize(
    "cells",
    [
        ["2026-03-04T09:00:00.5", "2026-03-04", "2026-03-04 09:00"],
        ["2026-03-04T08:00:00-05:00", "2026-03-04T12:00:00+01:00", "2026-03-04 12:00:00 UTC"],
        ["100", "9", "10.5"],
        [100, 9, 10],
        [date(2026, 3, 4), date(1926, 1, 1), date(2026, 1, 9)],
        pa.array([datetime(2026, 3, day, tzinfo=UTC) for day in (9, 1, 5)], pa.timestamp("ns", "Asia/Kolkata")),
    ],
)
def test_times_are_ordered_as_moments(tmp_path, cells):
    assert np.argsort(read(as_parquet(tmp_path, cells), time_column="extra").times).tolist() == [1, 2, 0]


def test_a_workbooks_dates_are_times(tmp_path):
    rows = [("text", "label", "when"), ("x", "a", datetime(2026, 3, 4, 9, 30)), ("y", "b", date(2026, 3, 4))]
    times = read(workbook(tmp_path / "t.xlsx", sheet=rows), time_column="when").times
    assert times.tolist() == [datetime(2026, 3, 4, 9, 30), datetime(2026, 3, 4)]


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("03/04/2026", "'03/04/2026', which is no ISO 8601"),
        ("03042026", "no ISO 8601"),
        ("2026-02-30", "no ISO 8601"),
        ("nan", "no ISO 8601"),
        ("", "is empty"),
        ("45000", "a number"),
        ("2026-03-04T09:00Z", "with a zone"),
    ],
)
def test_a_time_that_cannot_be_placed_is_refused_by_its_line(tmp_path, cell, cause):
    with pytest.raises(JobError, match=f"line 4: data.time_column .*{cause}"):
        read(with_cells(tmp_path, "2026-03-01", "2026-03-01", cell), time_column="extra")
