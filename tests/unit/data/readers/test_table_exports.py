"""Tables as Spark, Hugging Face, pandas, fastText and spreadsheets export them."""

import json

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather, fs

from ical_ray import JobError
from ical_ray.config.job import Data, Scaling
from ical_ray.data.sources import read_dataset
from ical_ray.io.paths import Location
from tests.support.samples import by_split, read, rows_of, write_csv, write_files
from tests.support.tables import saved, workbook

ROWS = [("my card", "a b"), ("a parcel", "c/d"), ("my bill", "a b")]
FRAME = pd.DataFrame(ROWS, columns=["text", "label"])
TABLE = pa.Table.from_pandas(FRAME)
SPLIT_ROWS = [("a", "x", "test"), ("b", "x", "Train"), ("c", "x", "validation"), ("d", "x", "train")]


@pytest.mark.parametrize("name", ["split", "Set", "data_split", "data_type"])
def test_a_column_of_splits_is_used(tmp_path, name):
    file = write_csv(tmp_path / "t.csv", [("text", "team", name), *SPLIT_ROWS])
    dataset = read(file)
    assert by_split(dataset) == {"train": ["b", "d"], "val": ["c"], "test": ["a"]}
    assert dataset.inferred_keys["data.split_column"] == name
    assert by_split(read(file, split_column="none", label_column="team")) == {"train": list("abcd")}
    streamed = read_dataset(Data(path=str(file)), scaling=Scaling(stream_above_mb=0))
    assert (streamed.inputs, list(streamed.batches())) == (None, [list("bdca")])


def test_a_column_of_splits_beside_other_keys_and_files(tmp_path, caplog):
    file = write_csv(tmp_path / "all.csv", [("text", "label", "stage"), *SPLIT_ROWS])
    other = write_csv(tmp_path / "other.csv", [("text", "label"), ("e", "x")])
    assert by_split(read(file, split_column="stage", test_path=str(other)))["test"] == ["e"]
    assert "its test split (1 rows) is left out, as data.test_path takes its place" in caplog.text
    with pytest.raises(JobError, match=r"data\.split_column: .* has no column 'stag'"):
        read(file, split_column="stag")
    files = {"train.csv": [("text", "label", "split"), *SPLIT_ROWS[1:]], "test.csv": [("text", "label"), ("e", "x")]}
    assert by_split(read(write_files(tmp_path / "set", files))) == {"train": ["b", "d"], "val": ["c"], "test": ["e"]}


def test_a_row_of_no_known_split_is_refused(tmp_path):
    file = write_csv(tmp_path / "t.csv", [("text", "label", "split"), *SPLIT_ROWS, ("e", "x", "spare")])
    with pytest.raises(JobError, match=r"line 6: 'split' is 'spare'.*data\.split_column=none"):
        read(file)


def test_hives_partitions_are_columns(tmp_path, caplog):
    table = pa.table({"text": list("abcd"), "label": ["train", "test", "a/b é", None], "channel": ["web"] * 4})
    pq.write_to_dataset(table, tmp_path / "set", partition_cols=["label"])
    for location in tmp_path / "set", tmp_path / "set/*/*.parquet":
        assert sorted(rows_of(dataset := read(location))) == [("a", "train"), ("b", "test"), ("c", "a/b é")]
        assert len(dataset.rows_in("train")) == 3
    assert "1 of 4 rows have no label" in caplog.text


def test_what_spark_and_kaggle_leave_beside_the_rows_is_ignored(tmp_path, caplog):
    write_files(tmp_path, {"_SUCCESS": "", "_temporary/0/part-0.csv": "text,label\nx,y", "README.md": "x"})
    write_files(tmp_path, {"sample_submission.csv": "text,label\nx,y", "classes.json": '["a b"]'})
    pq.write_table(TABLE, tmp_path / "part-0.parquet")
    assert (rows_of(read(tmp_path)), caplog.messages) == (ROWS, [])


@pytest.mark.parametrize(
    "content",
    ['[{"text": "a", "label": "x"}, {"te', '[{"Body": "a", "label": "x"}]', '{"columns": ["text"], "data": [["a"]]}'],
)
def test_rows_in_a_file_that_is_named_like_a_note_are_not_left_out_in_silence(tmp_path, caplog, content):
    write_files(tmp_path, {"april.csv": "text,label\nb,y", "may_labelled.json": content, "labels.json": '{"label": 1}'})
    assert rows_of(read(tmp_path)) == [("b", "y")]
    assert "1 file is left out, as only tables with the same columns are read: may_labelled.json" in caplog.text


@pytest.mark.parametrize(
    ("log", "kind"), [("_delta_log/0.json", "Delta"), (".hoodie/x", "Hudi"), ("metadata/v1.metadata.json", "Iceberg")]
)
def test_a_table_with_a_log_is_refused_by_name_and_its_export_is_read(tmp_path, log, kind):
    pq.write_to_dataset(TABLE, write_files(tmp_path / "lake", {log: "{}"}), partition_cols=["label"])
    for location in [tmp_path / "lake", tmp_path / "lake/*/*.parquet"][: 1 if kind == "Iceberg" else 2]:
        with pytest.raises(JobError, match=f"{kind}.*Export its current rows to plain Parquet"):
            read(location)
    pq.write_table(TABLE, tmp_path / "export.parquet")
    assert rows_of(read(tmp_path / "export.parquet")) == ROWS


def test_a_shard_of_any_name_is_read_and_any_other_file_is_named(tmp_path, caplog):
    files = {"jan.csv": "text,label\na,x", "feb.json": '{"text": "b", "label": "x"}', "mar.txt": "Text\tlabel\nc\tx"}
    assert by_split(read(write_files(tmp_path, files | {"apr.dat": "d x"}))) == {"train": list("bac")}
    assert "1 file is left out, as only tables with the same columns are read: apr.dat" in caplog.text
    with pytest.raises(JobError, match=r"may\.csv\.zip is an archive"):
        read(write_files(tmp_path, {"may.csv.zip": "PK"}))


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        ("**/*.csv", ["a.csv", "x/b.csv", "x/y/c.csv"]),
        ("x/**", ["b.csv", "y/c.csv", "y/d.txt"]),
        ("**/y/*", ["x/y/c.csv", "x/y/d.txt"]),
        ("*/*.csv", ["x/b.csv"]),
        ("[x]", ["x/b.csv", "x/y/c.csv", "x/y/d.txt"]),
    ],
)
def test_a_glob_matches_the_same_files_on_a_disk_and_in_a_store(tmp_path, pattern, found):
    write_files(tmp_path, dict.fromkeys(["a.csv", "x/b.csv", "x/y/c.csv", "x/y/d.txt", ".z/e.csv"], ""))
    for store in None, fs.LocalFileSystem():
        assert list(Location(f"{tmp_path}/{pattern}", store).files()) == found


def test_folders_that_a_glob_leaves_out_are_named(tmp_path, caplog):
    write_files(tmp_path, dict.fromkeys(["a.csv", "more/b.csv"], "text,label\na,x"))
    assert len(read(tmp_path / "*").labels) == 1
    assert "more/b.csv" in caplog.text


def test_arrow_files_and_hugging_faces_saved_data_sets(tmp_path):
    feather.write_feather(TABLE, tmp_path / "t.feather")
    assert rows_of(read(tmp_path / "t.feather")) == ROWS
    about = {"info": {"features": {"label": {"names": ["no", "yes"], "_type": "ClassLabel"}}}}
    for name, text in {"train/data-0": "a", "train/cache-1f": "b", "test/data-0": "c"}.items():
        table = pa.table({"text": [text], "label": [1]}, metadata={"huggingface": json.dumps(about)})
        notes = dict.fromkeys(["state.json", "dataset_info.json", "../dataset_dict.json"], "{\n}")
        write_files((tmp_path / "saved" / name).parent, notes)
        with pa.ipc.new_stream(tmp_path / f"saved/{name}.arrow", table.schema) as stream:
            stream.write(table)
    assert by_split(dataset := read(tmp_path / "saved")) == {"train": ["a"], "test": ["c"]}
    assert dataset.classes == ["yes"]
    with pytest.raises(JobError, match="as Arrow or Feather"):
        read(saved(tmp_path, "text,label", "t.arrow"))


@pytest.mark.parametrize("line", ["__label__{1} {0}", "__label__{1} , {0}", "__label__{1}\t{0}", "{0} __label__{1}"])
def test_fasttexts_lines(tmp_path, line):
    rows = [('so, "what"', "a-b"), ("a\tparcel", "c,d")]
    content = "".join(line.format(*row) + "\r\n" for row in rows)
    assert rows_of(read(saved(tmp_path, content, "t.txt"))) == rows
    folder = write_files(tmp_path / "set", {"q.train": content + "__label__c,d __label__a-b both", "q.valid": content})
    assert by_split(read(folder), 1) == {"train": [["a-b"], ["c,d"], ["a-b", "c,d"]], "val": [["a-b"], ["c,d"]]}


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("m.bin", b"\xba\x16\x4f\x2f\x0c\0", "a fastText model"),
        ("t.pkl", b"\x80", "a pickle"),
        ("t.orc", b"ORC", "ORC"),
    ],
)
def test_a_format_that_is_not_read_is_named(tmp_path, name, content, cause):
    with pytest.raises(JobError, match=cause):
        read(saved(tmp_path, content, name))


def test_dotted_names_reach_into_json_and_parquet(tmp_path):
    rows = [{"message": {"body": text}, "tags": [{"name": label}, {"name": "z"}]} for text, label in ROWS]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "t.parquet")
    for file in tmp_path / "t.parquet", saved(tmp_path, "\n".join(map(json.dumps, rows)), "t.jsonl"):
        with pytest.raises(JobError, match=r"It has 'message\.body', 'tags\.name'"):
            read(file)
        assert rows_of(read(file, text_column="message.body", label_column="tags.0.name")) == ROWS
        assert rows_of(read(file, text_column="message.body", label_column="tags.name"))[0] == ("my card", ["a b", "z"])
        with pytest.raises(JobError, match=r"has no column 'message\.text'"):
            read(file, text_column="message.text")


def test_label_studios_full_export_is_named_and_its_dotted_names_work(tmp_path):
    rows = [{"data": {"text": a}, "annotations": [{"result": [{"value": {"choices": [b]}}]}]} for a, b in ROWS]
    file, label = saved(tmp_path, json.dumps(rows), "t.json"), "annotations.result.value.choices"
    with pytest.raises(JobError, match=rf"Label Studio.*JSON-MIN.*'data\.text', '{label}'"):
        read(file)
    assert rows_of(read(file, text_column="data.text", label_column=label)) == [(a, [b]) for a, b in ROWS]


@pytest.mark.parametrize("indent", [None, 1])
def test_json_that_wraps_its_rows_is_read_and_pandas_other_layouts_are_named(tmp_path, indent):
    wrapped = json.dumps({"version": 1, "labels": ["a b"], "items": FRAME.to_dict("records")}, indent=indent)
    for content in wrapped, *(FRAME.to_json(orient=orient, indent=indent) for orient in ("records", "table")):
        assert rows_of(read(saved(tmp_path, content, "t.json"))) == ROWS
    others = [FRAME[1:].to_json(orient=orient, indent=indent) for orient in ("columns", "index", "split")]
    for content in *others, json.dumps(FRAME.to_dict("list"), indent=indent):
        with pytest.raises(JobError, match='orient="records"'):
            read(saved(tmp_path, content, "t.json"))


def edited(path, edit):
    book = openpyxl.load_workbook(path)
    edit(book.active)
    book.save(path)
    return path


def test_a_merged_label_is_each_of_its_rows(tmp_path):
    file = workbook(tmp_path / "t.xlsx", s=[["text", "label"], [], ["a", "topic"], ["b"], ["c", "y"]])
    edited(file, lambda sheet: [sheet.merge_cells(cells) for cells in ("A1:A2", "B1:B2", "B3:B4")])
    assert rows_of(read(file)) == [("a", "topic"), ("b", "topic"), ("c", "y")]


def test_a_number_keeps_the_zeros_that_it_is_shown_with(tmp_path):
    def pad(sheet):
        for row, form in enumerate(["0.0", "0.00", "000", "0.0"], 2):
            sheet.cell(row, 2).number_format = form

    rows = [["text", "label"], ["a", 1.1], ["b", 1.1], ["c", 7], ["d", 2.25]]
    file = edited(workbook(tmp_path / "t.xlsx", s=rows), pad)
    assert read(file).classes == ["007", "1.1", "1.10", "2.25"]
    assert read(file, rules_version=1).classes == ["1.1", "2.25", "7"]


def test_a_second_sheet_is_never_dropped_in_silence(tmp_path, caplog):
    first = [["text", "label"], *ROWS]
    file = workbook(tmp_path / "t.xlsx", Jan=first, Feb=[["more", "a b"], ["and more", "a b"]])
    with pytest.raises(JobError, match=r"'Feb' has no header.*data\.sheet"):
        read(file)
    assert (
        rows_of(read(file, sheet="Jan"))
        == rows_of(read(workbook(file, Jan=first, Notes=[["for cards", "a b"], ["for parcels", "c/d"]])))
        == ROWS
    )
    assert caplog.messages == [f"{file}: only the sheet 'Jan' is read (data.sheet), and not 'Notes' (2 rows)"]


@pytest.mark.parametrize(("column", "value"), [(26, " "), (16_384, "x")])
def test_a_stray_cell_far_from_the_table_is_named_and_a_formatted_one_is_none(tmp_path, column, value):
    file = workbook(tmp_path / "t.xlsx", s=[["text", "label"], *ROWS])
    with pytest.raises(JobError, match=r"'s' is nearly empty.* (Z|XFD)1048576\. Delete"):
        read(edited(file, lambda sheet: sheet.cell(2**20, column, value)))
    edited(file, lambda sheet: setattr(sheet.cell(2**20, column), "value", None))
    assert rows_of(read(edited(file, lambda sheet: setattr(sheet.cell(2**20, column), "number_format", "0")))) == ROWS


def test_files_are_not_ignored_for_their_names_and_copies_are_not_read_twice(tmp_path, caplog):
    write_files(tmp_path, {"licence_questions.csv": "text,label\na,x", "citation.csv": "text,label\nb,x"})
    write_files(tmp_path, {"citation.csv.bak": "text,label\nb,y", "citation.csv~": "text,label\nb,y"})
    feather.write_feather(TABLE, tmp_path / "citation.feather")
    assert by_split(read(tmp_path)) == by_split(read(tmp_path, rules_version=1)) == {"train": ["b", "a"]}
    assert "3 files are left out" in caplog.text


@pytest.mark.parametrize(
    "content", ['{"text": "a", "label": "x"}\n{"text": "b", "label": "x"}', "text\tlabel\na\tx\nb\tx"]
)
def test_tables_without_a_suffix_in_folders_are_no_documents(tmp_path, content):
    write_files(tmp_path, {"2025/part-0": content, "2026/part-0": content})
    assert rows_of(read(tmp_path)) == [("a", "x"), ("b", "x")] * 2


@pytest.mark.parametrize(
    ("name", "cells"), [("phase", ["dev", "testing"]), ("stage", ["train", "done"]), ("dataset", ["a_train", "b_dev"])]
)
def test_other_columns_with_such_words_are_no_splits(tmp_path, name, cells):
    file = write_csv(tmp_path / "t.csv", [("text", "label", name), *((cell, "x", cell) for cell in cells)])
    assert by_split(read(file)) == {"train": cells}


def test_a_partition_of_splits(tmp_path):
    write_files(tmp_path, {f"split={name}/0.csv": f"text,label\n{name},x" for name in ("train", "eval", "holdout")})
    assert by_split(read(tmp_path)) == {"train": ["train"], "val": ["eval"], "test": ["holdout"]}
    assert list(by_split(read(tmp_path, split_column="none"))) == ["train"]
    assert by_split(read(tmp_path, rules_version=1)) == {"train": ["train"]}
