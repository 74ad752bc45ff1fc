"""`data.text_columns`: several columns of a table as one text."""

import json
import re
import shlex

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather

from ical_ray import JobError
from ical_ray.config.given import given_keys
from ical_ray.config.job import Data, Scaling
from ical_ray.config.limits import MAX_TEXT_BYTES
from ical_ray.data.sources import read_dataset
from ical_ray.data.text.joining import join_cells
from ical_ray.io.batches import BATCH_ROWS
from tests.support.samples import follow_advice, read, rows_of, write_csv, write_files
from tests.support.tables import saved, workbook

BOTH = ["subject", "body"]
HEADER = ("body", "queue", "Subject")
CELLS = [("my card", "a", " Lost "), ("is late", "b", None), (None, "a", "Refund"), ("two\r\nlines", "b", "Hi")]
JOINED = [("Lost\nmy card", "a"), ("is late", "b"), ("Refund", "a"), ("Hi\ntwo\nlines", "b")]
RECORDS = [dict(zip(HEADER, cells, strict=True)) for cells in CELLS]
WRITERS = {
    "csv": lambda file: write_csv(file, [("An export",), (), HEADER, *CELLS]),
    "json": lambda file: file.write_text(json.dumps({"tickets": RECORDS})),
    "jsonl": lambda file: write_json_lines(file, [{key: cell for key, cell in row.items() if cell} for row in RECORDS]),
    "parquet": lambda file: pq.write_table(pa.Table.from_pylist(RECORDS), file),
    "feather": lambda file: feather.write_feather(pa.Table.from_pylist(RECORDS), file),
    "xlsx": lambda file: workbook(file, notes=[("nothing", "here")], tickets=[HEADER, *CELLS]),
}


def write_json_lines(file, rows):
    file.write_text("\n".join(map(json.dumps, rows)))
    return file


def write_sentences(file, header):
    rows = [[f"the {name} number {row}" for name in header] + ["ab"[row % 2]] for row in range(8)]
    return write_csv(file, [(*header, "label"), *rows])


@pytest.mark.parametrize("suffix", WRITERS)
def test_the_cells_are_joined_in_the_keys_order_whether_held_or_streamed(tmp_path, suffix):
    file = tmp_path / f"t.{suffix}"
    WRITERS[suffix](file)
    assert rows_of(read(file, text_columns=BOTH)) == JOINED
    streamed = read_dataset(Data(path=str(file), text_columns=BOTH), scaling=Scaling(stream_above_mb=0))
    assert streamed.inputs is None
    assert streamed.inputs_of([0, 2]) == {0: JOINED[0][0], 2: JOINED[2][0]}


def test_a_list_of_one_reads_that_column(tmp_path):
    file = write_csv(tmp_path / "t.csv", [HEADER, *CELLS])
    dataset = read(file, text_columns=["body"], label_column="queue")
    assert dataset.fingerprint == read(file, text_column="body", label_column="queue").fingerprint
    assert dataset.inferred_keys == {"data.text_columns": ["body"], "data.label_column": "queue"}


def test_numbers_are_texts_and_a_row_without_any_text_is_named(tmp_path, caplog):
    cells = [(404, "not found"), (0, 1.5), (float("nan"), "x"), (None, " ")]
    file = write_json_lines(tmp_path / "t.jsonl", [{"subject": a, "body": b, "label": "a"} for a, b in cells])
    assert read(file, text_columns=BOTH).inputs.to_pylist() == ["404\nnot found", "0\n1.5", "x", ""]
    assert "1 of 4 rows have an empty text" in caplog.text


def test_a_cell_that_is_no_text_is_named_by_its_line_and_column(tmp_path):
    rows = [{"subject": "a", "body": body, "label": "a"} for body in ("b", {"html": "c"})]
    with pytest.raises(JobError, match="line 2: column 'body': This model reads texts"):
        read(write_json_lines(tmp_path / "t.jsonl", rows), text_columns=BOTH)


def test_the_limit_on_a_texts_size_holds_for_the_joined_text():
    with pytest.raises(JobError, match="and the limit is"):
        join_cells(BOTH, ["a" * (MAX_TEXT_BYTES // 2)] * 2)


def test_a_nested_field_is_found_though_the_first_rows_lack_it(tmp_path):
    messages = [{"body": "b"}] * BATCH_ROWS + [None, {"subject": "s", "body": "b"}]
    file = write_json_lines(tmp_path / "t.jsonl", [{"message": message, "label": "a"} for message in messages])
    assert read(file, text_columns=["message.subject", "message.body"]).inputs.to_pylist()[-3:] == ["b", "", "s\nb"]
    with pytest.raises(JobError, match=r"data\.text_columns: .* has no column 'message\.title'"):
        read(file, text_columns=["message.title", "message.body"])


def test_every_shard_and_split_needs_every_column_in_any_order(tmp_path):
    files = {"train/1.csv": "subject,body,label\na,b,x", "train/2.csv": "label,Body,subject\ny,d,c"}
    write_files(tmp_path, files | {"whole.csv": "body,label,subject\nf,x,e", "half.csv": "body,label\nf,x"})
    for key in "val_path", "test_path":
        dataset = read(tmp_path / "train", text_columns=BOTH, **{key: str(tmp_path / "whole.csv")})
        assert dataset.inputs.to_pylist() == ["a\nb", "c\nd", "e\nf"]
        with pytest.raises(JobError, match=r"data\.text_columns: .*half\.csv has no column 'subject'"):
            read(tmp_path / "train", text_columns=BOTH, **{key: str(tmp_path / "half.csv")})
    write_files(tmp_path, {"train/3.txt": "body,label\nf,x"})
    with pytest.raises(JobError, match=r"3\.txt has no column 'subject'"):
        read(tmp_path / "train", text_columns=BOTH)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"text_columns": BOTH, "text_column": "body"}, "not both"),
        ({"text_columns": BOTH, "image_column": "body"}, "only one of data.text_columns and data.image_column"),
        ({"text_columns": BOTH, "image_root": "."}, "only one of data.text_columns and data.image_root"),
        ({"text_columns": ["body", "Body"]}, "names the column 'body' of .* twice"),
        ({"text_columns": BOTH, "label_column": "Subject"}, "'subject' cannot hold both texts and the labels"),
        ({"text_columns": ["body", "urgent"], "label_columns": ["urgent", "spam"]}, "'urgent' cannot hold both"),
        ({"text_columns": [*BOTH, "topic", "urgent"]}, "'topic' is in data.text_columns, and seems to hold the labels"),
    ],
)
def test_keys_that_contradict_are_refused(tmp_path, keys, cause):
    with pytest.raises(JobError, match=cause):
        read(saved(tmp_path, "subject,body,topic,urgent,spam\na,b,c,1,x"), **keys)


def test_a_column_with_a_labels_name_may_be_joined_if_another_holds_the_labels(tmp_path):
    file = saved(tmp_path, "topic,body,label\na,b,x")
    assert rows_of(read(file, text_columns=["topic", "body"])) == [("a\nb", "x")]


def test_class_folders_have_no_columns_to_join(tmp_path):
    with pytest.raises(JobError, match="not a table with columns"):
        read(write_files(tmp_path, {"a/1.txt": "one", "b/2.txt": "two"}), text_columns=BOTH)


@pytest.mark.parametrize(
    ("keys", "advised"),
    [
        ({}, ["it's, about", "body", "notes"]),
        ({"text_column": "notes"}, ["it's, about", "body", "notes"]),
        ({"text_columns": ["notes", "body"]}, ["notes", "body", "it's, about"]),
    ],
)
def test_the_warning_of_unused_texts_gives_the_key_that_reads_them(tmp_path, caplog, keys, advised):
    file = write_sentences(tmp_path / "t.csv", ["it's, about", "body", "notes"])
    read(file, **keys)
    (warning,) = caplog.messages
    setting, replaced = re.search(r", set (.*?)( in place of data\.text_column)?$", warning).groups()
    assert bool(replaced) == ("text_column" in keys)

    caplog.clear()
    dataset = read(file, text_columns=given_keys(None, shlex.split(setting))["data.text_columns"])
    assert dataset.inputs[0].as_py() == "\n".join(f"the {name} number 0" for name in advised)
    assert not caplog.messages


def test_the_refusal_to_choose_between_texts_gives_the_key_that_reads_both(tmp_path):
    file = write_sentences(tmp_path / "t.csv", ["title", "description"])
    dataset = follow_advice(file, "Cannot tell which column", "text_columns")
    assert rows_of(dataset)[0] == ("the title number 0\nthe description number 0", "a")
