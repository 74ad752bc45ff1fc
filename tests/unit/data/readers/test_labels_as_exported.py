"""Labels as databases, spreadsheets, pandas and labelling tools write them."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ical_ray import JobError
from ical_ray.config.given import given_keys
from tests.support.samples import follow_advice, read, rows_of, write_csv, write_files


def labelled(tmp_path, *labels, header=("text", "label")):
    rows = [(f"row {number}", *(own if isinstance(own, tuple) else [own])) for number, own in enumerate(labels)]
    return write_csv(tmp_path / "t.csv", [header, *rows])


def labels_of(dataset):
    return [label for _, label in rows_of(dataset)]


@pytest.mark.parametrize("mark", ["\\N", "#N/A", "NULL", "null", "nan", "NaN", "<NA>", "#REF!"])
def test_a_mark_for_an_empty_cell_is_no_label_and_is_counted(tmp_path, caplog, mark):
    file = labelled(tmp_path, "a", mark, "b", "")
    assert labels_of(read(file)) == ["a", "b"]
    assert "2 of 4 rows have no label" in caplog.text
    assert repr(mark) in caplog.text
    assert labels_of(read(file, missing_labels=[])) == ["a", mark, "b"]


@pytest.mark.parametrize("mark", ["NA", "N/A", "None", "-1"])
def test_a_mark_that_may_be_a_class_stays_and_the_warning_says_how_to_drop_it(tmp_path, caplog, mark):
    file = labelled(tmp_path, "a", mark, "b", "NULL")
    assert labels_of(read(file)) == ["a", mark, "b"]
    offered = caplog.messages[-1].partition("set '")[2].removesuffix("'")
    assert labels_of(read(file, missing_labels=given_keys(None, [offered])["data.missing_labels"])) == ["a", "b"]


def test_a_list_of_names_is_taken_as_it_is_typed():
    keys = given_keys(None, ["data.missing_labels=[NULL,-1,no,007]", "data.label_columns=[yes,1.10]"])
    assert list(keys.values()) == [["NULL", "-1", "no", "007"], ["yes", "1.10"]]


def test_whole_numbers_lose_the_decimal_point_that_an_empty_cell_gave_them(tmp_path):
    assert read(labelled(tmp_path, "0.0", "", "10.0", "NA")).classes == ["0", "10", "NA"]
    assert read(labelled(tmp_path, "0.0", "-1.0", "1.0"), missing_labels=["-1"]).classes == ["0", "1"]
    assert read(labelled(tmp_path, "1.0", "1.10", "2.0")).classes == ["1.0", "1.10", "2.0"]
    assert read(labelled(tmp_path, "1.0", "2.0"), similar_labels="keep").classes == ["1.0", "2.0"]


@pytest.mark.parametrize(
    "cells",
    [
        ("['a', 'b c']", "['a']", "[]"),
        ("['a' 'b c']", "a", ""),
        ("[np.str_('a'), np.str_('b c')]", "[np.str_('a')]", "nan"),
        ('["a","b c"]', '["a"]', "[]"),
        ("{'a', 'b c'}", "{'a'}", ""),
        ("('a', 'b c')", "('a',)", "()"),
        ('{a,"b c"}', "{a,NULL}", "{}"),
        ("[a, b c]", "[a]", "[]"),
        ('c("a", "b c")', "a", "character(0)"),
        ("['a', None, 'b c']", "{'a'}", "set()"),
        ("WrappedArray(a, b c)", "WrappedArray(a)", "WrappedArray()"),
        ('{"choices": ["a", "b c"]}', "a", ""),
    ],
)
@pytest.mark.parametrize("separator", [None, ","])
def test_printed_lists_are_multi_label(tmp_path, cells, separator):
    assert labels_of(read(labelled(tmp_path, *cells), label_separator=separator)) == [["a", "b c"], ["a"], []]


def test_lists_of_numbers_and_label_studios_objects(tmp_path):
    assert labels_of(read(labelled(tmp_path, "[0]", "[2, 0]"), class_names=list("xyz"))) == [["x"], ["x", "z"]]
    rows = [{"text": "a", "topic": {"choices": ["x", "y"]}}, {"text": "b", "topic": "y"}]
    assert labels_of(read(write_files(tmp_path, {"t.json": json.dumps(rows)}) / "t.json")) == [["x", "y"], ["y"]]


@pytest.mark.parametrize("cell", ["{'a': 1, 'b': 0}", '[{"taxonomy": [["a"]]}]'])
def test_a_printed_object_is_no_label(tmp_path, cell):
    with pytest.raises(JobError, match=r"line 2: .* is an object, not a label"):
        read(labelled(tmp_path, cell))


@pytest.mark.parametrize("names", [["[urgent]", "[spam]"], ["(0, 10]", "(10, 20]"], ["{other}", "a"], ["[1]", "a"]])
def test_names_in_brackets_are_no_lists(tmp_path, names):
    assert labels_of(read(labelled(tmp_path, *names))) == names


@pytest.mark.parametrize("flags", [[[1, 0], [0, 1]], [[1.0, 0.0], [0.0, 1.0]], [[True, False], [False, True]]])
def test_lists_of_flags_need_the_classes_names(tmp_path, flags):
    pq.write_table(pa.table({"text": ["a", "b"], "label": flags}), tmp_path / "t.parquet")
    for file in tmp_path / "t.parquet", labelled(tmp_path, *map(str, flags)):
        with pytest.raises(JobError, match=r"a flag for each class\. Set data\.class_names"):
            read(file)
        with pytest.raises(JobError, match="those 2 classes, and it has 3"):
            read(file, class_names=list("xyz"))
        assert labels_of(read(file, class_names=["y", "x"])) == [["y"], ["x"]]


@pytest.mark.parametrize("first", ["toxic", "target", "question"])
def test_columns_of_flags_are_read_by_the_key_that_the_refusal_offers(tmp_path, first):
    rows = ("1", "0", "TRUE"), ("0", "1.0", ""), ("0", "0", "false")
    file = labelled(tmp_path, *rows, header=("comment_text", first, "zero day", "x"))
    dataset = follow_advice(file, "3 columns of flags", "label_columns")
    assert labels_of(dataset) == [[first, "x"], ["zero day"], []]


def test_a_row_with_a_missing_flag_is_left_out_and_an_odd_flag_is_refused(tmp_path, caplog):
    file, keys = labelled(tmp_path, (1, 0), (-1, 1), (0, 1), header=("text", "a", "b")), {"label_columns": ["a", "b"]}
    with pytest.raises(JobError, match=r"line 3: The flag of 'a' is '-1'.*data\.missing_labels"):
        read(file, **keys)
    assert labels_of(read(file, missing_labels=["-1"], **keys)) == [["a"], ["b"]]
    assert "1 of 3 rows are left out, as a flag" in caplog.text


def test_a_binary_label_beside_other_flags_stays_the_label(tmp_path):
    for header in ("text", "label", "paid", "new"), ("text", "target", "paid", "note"):
        rows = (1, 1, 1 if "new" in header else "x y"), (0, 1, 0)
        assert labels_of(read(labelled(tmp_path, *rows, header=header))) == ["1", "0"]


@pytest.mark.parametrize(
    ("name", "cells", "cause"),
    [
        ("opened", ["2026-03-01", "2026-03-02 10:00"], "is a date"),
        ("closed_at", [1, 2], "is a date"),
        ("reply", [f"thanks {number}" for number in range(30)], "differs from row to row"),
        ("target", [0.0, 0.5, 1 / 6], "scores or amounts"),
    ],
)
def test_a_column_that_holds_no_classes_needs_its_key(tmp_path, name, cells, cause):
    dataset = follow_advice(labelled(tmp_path, *cells, header=("text", name)), cause, "label_column")
    assert len(dataset.classes) == len(cells)


def test_half_stars_are_classes(tmp_path):
    assert read(labelled(tmp_path, 0.5, 4.5, header=("text", "stars"))).classes == ["0.5", "4.5"]


def test_a_table_for_each_class_is_refused_and_both_remedies_work(tmp_path):
    tables = {name: [("text", "channel"), (f"my {name}", "web")] for name in ("bill", "login")}
    folder = write_files(tmp_path / "named", {f"{name}.csv": rows for name, rows in tables.items()})
    assert follow_advice(folder, "or in the files' names.*label=CLASS", "label_column").classes == ["web"]
    moved = write_files(tmp_path / "moved", {f"label={name}/{name}.csv": rows for name, rows in tables.items()})
    assert rows_of(read(moved)) == [("my bill", "bill"), ("my login", "login")]


def test_labels_that_prodigy_did_not_accept_are_left_out(tmp_path, caplog):
    rows = [{"text": answer, "label": "a", "answer": answer} for answer in ("accept", "reject", "ignore")]
    file = write_files(tmp_path, {"t.jsonl": "\n".join(map(json.dumps, rows))}) / "t.jsonl"
    assert rows_of(read(file)) == [("accept", "a")]
    assert "2 of 3 rows are left out" in caplog.text
    assert read(file, label_column="answer").classes == ["accept", "ignore", "reject"]


def test_a_second_column_of_texts_is_named(tmp_path, caplog):
    rows = [(f"re: order {n}", f"where is my parcel {n}", "late parcel", f"2026-03-0{n} 10:00 AM") for n in range(9)]
    read(write_csv(tmp_path / "t.csv", [("subject", "body", "label", "sent"), *rows]))
    (warning,) = caplog.messages
    assert "reads 'body' alone, and not the texts in 'subject'. " in warning


def test_a_stored_job_of_the_first_rules_keeps_its_rows_and_classes(tmp_path):
    for cells in ["NULL", "0.0", "1.0"], ["{a,b}", "{a}"], ["[0]", "[1]"]:
        file = labelled(tmp_path, *((cell, "test") for cell in cells), header=("text", "label", "split"))
        dataset = read(file, rules_version=1)
        assert (labels_of(dataset), len(dataset.rows_in("train"))) == (cells, len(cells))
