"""One table, however it was saved, gives one dataset; or a message with the cause, the place and the key."""

import gzip
import json
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ical_ray import JobError
from ical_ray.config import limits
from tests.support.samples import read, rows_of
from tests.support.tables import saved, workbook

ROWS = [("two\nlines, quoted", "007"), ('café; "so"', "NA"), ("=1+1", "None")]
BODY = '"two\nlines, quoted",007\n"café; ""so""",NA\n=1+1,None\n'


def between(delimiter):
    return (
        f"text,label\n{BODY}".replace('",', f'"{delimiter}')
        .replace("t,l", f"t{delimiter}l")
        .replace("1,", f"1{delimiter}")
    )


FORMS = {
    "clean": (f"text,label\n{BODY}", {}),
    "semicolons": (between(";"), {}),
    "tabs": (between("\t"), {}),
    "bars": (between("|"), {}),
    "another separator": (between("^"), {"delimiter": "^"}),
    "byte order mark": (f"\ufefftext,label\n{BODY}", {}),
    "CRLF": (f"text,label\n{BODY}".replace("\n", "\r\n"), {}),
    "CR": (f"text,label\n{BODY}".replace("\n", "\r"), {}),
    "mixed line ends": (f"text,label\r\n{BODY}".replace("NA\n", "NA\r"), {}),
    "no last line end": (f"text,label\n{BODY}".strip(), {}),
    "empty rows": (f"\n\ntext,label\n,\n\n{BODY} , \n\n", {}),
    "title": (f"Tickets, March\n\ntext,label\n{BODY}", {}),
    "title above an unusual header": (f"Tickets, March\n\nticket,category\n{BODY}", {}),
    "title that is a usual name": (f"Topics\ntext,team\n{BODY}", {}),
    "a header and data.columns": (f"ticket,label\n{BODY}", {"columns": ["text", "label"]}),
    "a space before quotes": (f"text,label\n{BODY}".replace(",007", ', "007"'), {}),
    "two spare columns of one name": (
        "text,label,x,x\n" + BODY.replace("7\n", "7,,\n").replace("A\n", "A,,\n").replace("ne\n", "ne,,\n"),
        {},
    ),
    "padded title": (f"Tickets,\n,\ntext,label\n{BODY}", {}),
    "sep line": (f"sep=;\n{between(';')}", {}),
    "headers in another case": (f" Text , CATEGORY\n{BODY}", {}),
    "unusual text column": (f"ticket,label\n{BODY}", {}),
    "unusual label column": (f"text,team\n{BODY}", {}),
    "named columns": (f"x,Y\n{BODY}", {"label_column": "y"}),
    "spaces around labels": (f"text,label\n{BODY}".replace("007", " 007\xa0"), {}),
    "extra columns": ('id,label,note,text\n1,007,,"two\nlines, quoted"\n2,NA,x,"café; ""so"""\n3,None,y,=1+1\n', {}),
    "separator after each row": (
        f"text,label\n{BODY}".replace("7\n", "7,\n").replace("A\n", "A,\n").replace("ne\n", "ne,\n"),
        {},
    ),
    "no header": (BODY, {"columns": ["text", "label"]}),
    "decomposed accents": (f"text,label\n{BODY}".replace("é", "e\u0301"), {}),
    "cp1252": (f"text,label\n{BODY}".encode("cp1252"), {"encoding": "cp1252"}),
    "UTF-16": (between("\t").encode("utf-16"), {"encoding": "utf-16"}),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_csv_file_gives_the_clean_files_rows(tmp_path, form):
    content, keys = FORMS[form]
    assert rows_of(read(saved(tmp_path, content), **keys)) == ROWS


def test_so_does_every_other_format(tmp_path):
    records = [{"id": number, "Text": text, "label": label} for number, (text, label) in enumerate(ROWS)]
    pq.write_table(pa.Table.from_pylist(records), tmp_path / "t.parquet")
    files = [
        tmp_path / "t.parquet",
        saved(tmp_path, between("\t"), "T.TSV"),
        saved(tmp_path, gzip.compress(between(",").encode()), "t.csv.gz"),
        saved(tmp_path, "\ufeff" + "\r\n\r\n".join(map(json.dumps, records)), "t.jsonl"),
        saved(tmp_path, json.dumps(records, indent=1), "t.json"),
        workbook(tmp_path / "t.xlsx", notes=[["by", "when"]], data=[["Tickets"], [], ["text", "label"], *ROWS]),
    ]
    assert [rows_of(read(file)) for file in files] == [ROWS] * len(files)


def test_a_number_is_the_same_label_in_every_format(tmp_path):
    pq.write_table(pa.table({"text": ["a", "b", "c"], "label": [1.0, 20.0, None]}), tmp_path / "t.parquet")
    lines = saved(tmp_path, '{"text": "a", "label": 1}\n{"text": "b", "label": "20"}', "t.jsonl")
    for file in (
        tmp_path / "t.parquet",
        lines,
        workbook(tmp_path / "t.xlsx", s=[["text", "label"], ["a", 1], ["b", 20]]),
    ):
        assert rows_of(read(file)) == [("a", "1"), ("b", "20")]
        assert read(file, class_names=[f"n{number}" for number in range(21)]).classes == ["n1", "n20"]


def test_two_sheets_that_both_fit_need_a_key(tmp_path):
    file = workbook(tmp_path / "t.xlsx", May=[["text", "label"], ["a", "b"]], June=[["text", "label"], ["c", "d"]])
    with pytest.raises(JobError, match=r"May, June\. Set data\.sheet"):
        read(file)
    assert rows_of(read(file, sheet="june")) == [("c", "d")]
    with pytest.raises(JobError, match="Legend, Data"):
        read(workbook(file, Legend=[["label", "comment"], ["x", "y"]], Data=[["tweet", "label"], *ROWS]))


@pytest.mark.parametrize(
    ("content", "message", "remedy", "rows"),
    [
        ("text,label\na,x\né,y".encode("cp1252"), "line 3 holds bytes that are not UTF-8", {"encoding": "cp1252"}, 2),
        ("text,label\na,x".encode("utf-16"), "line 1 holds", {"encoding": "utf-16"}, 1),
        ("text,body,label\na,b,x", "holds the texts. It has 'text', 'body', 'label'", {"text_column": "body"}, 1),
        ("tweet,label,comment\nso very late,x,ok", "holds the texts", {"text_column": "tweet"}, 1),
        ("text,label\na,w|x\nb,y|z", "looks like a list", {"label_separator": "|"}, 2),
        ("text,label\na,体育\nb,体育、政治", "looks like a list", {"label_separator": "、"}, 2),
        ("text,label,topic\na,x,y", "holds the labels", {"label_column": "topic"}, 1),
        ("my card is lost,cards\nhi,other", "there is no header", {"columns": ["text", "label"]}, 2),
        ("why?,question\nhow?,question", "seems to have no header", {"columns": ["text", "label"]}, 2),
        ('text,label\na,x\n"b,y\nc,x', "line 3: a quotation mark is not closed", {"quoted": False}, 3),
        ('text,label\n"a,x\nb,y\n"c,x\nd,y', "line 2: a quotation mark", {"quoted": False}, 4),
        ("text,label\na,Lost\nb,Lost\nc,lost", "line 4: the label 'lost' differs", {"similar_labels": "merge"}, 3),
        ("text,label\na,x\nb,x|y\nc,y", r"line 3: 'x\|y' looks like a list", {"label_separator": "|"}, 3),
        ('text,label\na,"[0, 17]"\nb,"[18, 64]"', "line 2: .* looks like a list", {"label_separator": "none"}, 2),
    ],
)
def test_an_unclear_file_is_refused_with_the_key_that_settles_it(tmp_path, content, message, remedy, rows):
    with pytest.raises(JobError, match=rf"(?s)(?=.*t\.csv)(?=.*{message})(?=.*data\.{next(iter(remedy))})"):
        read(file := saved(tmp_path, content))
    assert len(read(file, **remedy).labels) == rows


@pytest.mark.parametrize(
    ("name", "content", "keys", "message"),
    [
        ("t.csv", "text,label\na,b", {"text_column": "body"}, "has no column 'body'"),
        ("t.csv", 'text,label\n"a\nb",c\nc,d,e', {}, "line 4: 3 cells under a header of 2"),
        ("t.csv", "text,label\na,b\nc\nd,e", {}, "line 3: 1 cell under a header of 2"),
        ("t.csv", "text,text\na,b", {}, "two columns named 'text'"),
        ("t.csv", "text,label\n", {}, "no rows"),
        ("t.csv", "", {}, "is empty"),
        ("t.csv", "text,label\na,\n", {}, "No row of .* has both"),
        ("t.csv", "text,label\na,0\nb,2", {"class_names": ["x", "y"]}, "line 3: The label is '2'"),
        ("t.csv", "image,label\nmissing.png,b", {}, r"line 2: Cannot read .*missing\.png"),
        ("t.jsonl", '{"text": "a", "label": "b"}\n{"text": ', {}, "line 2 is not JSON"),
        ("t.jsonl", '{"text": "a", "label": "b"}\n3', {}, "line 2 is no JSON object"),
        ("t.jsonl", '{"text": "\\ud83d", "label": "b"}', {}, "line 1 holds half of an emoji"),
        ("t.jsonl", '{"text": "a", "label": {"b": 1}}', {}, "line 1: .* is no label"),
        ("t.jsonl", '{"text": "a", "labels": [0, 1, 1]}', {}, "line 1: .* a flag for each class"),
        ("t.json", '{"text": {"0": "a"}, "label": {"0": "b"}}', {}, 'orient="records"'),
        ("t.csv.zip", "PK", {}, "is an archive"),
        ("t.csv", "\ufefftext,label\né,b", {"encoding": "cp1252"}, "is marked as UTF-8"),
        ("t.parquet", "text,label\na,b", {}, "as Parquet"),
        ("t.xlsx", "text,label\na,b", {}, "as a workbook"),
        ("t.csv.gz", gzip.compress(b"text,label\na,b", mtime=0)[:-9], {}, "damaged gzip"),
    ],
)
def test_a_bad_table_is_refused_with_the_place(tmp_path, name, content, keys, message):
    with pytest.raises(JobError, match=message):
        read(saved(tmp_path, content, name), **keys)


def test_rows_without_a_label_are_counted_aloud(tmp_path, caplog):
    assert rows_of(read(saved(tmp_path, "text,label\na,x\nb,\nc, \n,y"))) == [("a", "x"), ("", "y")]
    assert "2 of 4 rows have no label, and are left out" in caplog.text
    assert "t.csv, line 3" in caplog.text
    assert "1 of 4 rows have an empty text" in caplog.text


def test_similar_labels_are_merged_under_the_commonest_or_kept_apart(tmp_path):
    file = saved(tmp_path, "text,label\na,us\nb,US\nc,US")
    assert read(file, similar_labels="merge").classes == ["US"]
    assert read(file, similar_labels="keep").classes == ["US", "us"]


def test_ordinary_names_are_not_taken_for_lists(tmp_path):
    names = ["Sci/Tech", "Food, drink", "C++", "card lost", "card", "N/A"]
    assert read(saved(tmp_path, "text\tlabel\n" + "".join(f"a\t{name}\n" for name in names))).classes == sorted(names)
    assert read(saved(tmp_path, "text,label\na,x\nb,x|y"), label_separator="none").classes == ["x", "x|y"]


def test_label_sets_come_from_a_separator_or_a_list_and_may_be_empty(tmp_path):
    sets = [("a", ["x", "y"]), ("b", []), ("c", ["y"])]
    pq.write_table(pa.Table.from_pylist([{"text": t, "labels": own} for t, own in sets]), tmp_path / "t.parquet")
    lines = '{"text": "a", "tags": ["y", " x"]}\n{"text": "b", "tags": null}\n{"text": "c", "tags": "y"}'
    assert rows_of(read(tmp_path / "t.parquet")) == rows_of(read(saved(tmp_path, lines, "t.jsonl"))) == sets
    assert rows_of(read(saved(tmp_path, "text,label\na,y | x|y\nb,\nc,y|"), label_separator="|")) == sets


@pytest.mark.parametrize("cell", ["[1 2]", "1\n2"])
def test_what_may_be_a_list_is_refused_and_its_remedy_gives_its_items(tmp_path, cell):
    file = saved(tmp_path, f'text,label\na,"{cell}"\nb,1\n')
    with pytest.raises(JobError, match="looks like a list") as refusal:
        read(file)
    separator = re.search("'data.label_separator=(.+?)'", str(refusal.value))[1]
    assert rows_of(read(file, label_separator=separator)) == [("a", ["1", "2"]), ("b", ["1"])]


def test_rows_between_two_stray_quotation_marks_are_named(tmp_path, caplog):
    read(saved(tmp_path, 'text,label\n"two, or\nthree lines",a\n"open,a\nplain,b\nscreen of 15",b\n'))
    (warning,) = caplog.messages
    assert re.search("line 4: .* 3 lines that look like rows.*data.quoted=false", warning)


def test_a_spare_column_may_hold_what_python_cannot(tmp_path):
    pq.write_table(
        pa.table({"text": ["a"], "label": ["x"], "at": pa.array([2**62], "timestamp[us]")}), tmp_path / "t.pq"
    )
    assert rows_of(read(tmp_path / "t.pq")) == [("a", "x")]


def test_the_limits_on_texts_and_classes(tmp_path):
    longest = "é" * (limits.MAX_TEXT_BYTES // 2)
    assert rows_of(read(saved(tmp_path, f"text,label\n{longest},x"))) == [(longest, "x")]
    with pytest.raises(JobError, match="line 2: A text has 1,000,001 bytes, and the limit is 1,000,000"):
        read(saved(tmp_path, f"text,label\n{longest}e,x"))
    with pytest.raises(JobError, match="10,001 classes, and the limit is 10,000"):
        read(saved(tmp_path, "text,label\n" + "".join(f"a,{number}\n" for number in range(limits.MAX_CLASSES + 1))))
