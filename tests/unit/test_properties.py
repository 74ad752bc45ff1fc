"""What must hold for any input. The examples are drawn from a fixed seed."""

import csv
import io
import json
import re
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from ical_ray import JobError
from ical_ray.config.given import given_keys, parse_job
from ical_ray.config.keys import FIELDS, as_overrides
from ical_ray.data.dataset import PRESENT, Dataset
from ical_ray.data.splits import fold_rows, rows_of_large_groups, split_rows
from ical_ray.data.text.normalise import cleaned
from ical_ray.io.writers import write_csv
from tests.support.samples import multi_label_dataset, read, rows_of

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)
characters = st.sampled_from(list("ab ,;\t|\"'\r\n=\\#é猫")) | st.characters(exclude_categories=["Cs", "Cc", "Cf"])
texts = st.text(characters, max_size=12)
rows = st.lists(st.tuples(texts, st.sampled_from(["007", "7", "NA", "None", "1.50", "a b", "猫"])), min_size=1)


def read_saved(content, name):
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, name)).write_bytes(content)
        return read(file)


@seeded
@given(
    rows,
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["", "\ufeff", "Export\r\n"]),
)
def test_whatever_a_csv_writer_saves_is_read_back(rows, delimiter, quoting, start):
    csv.writer(text := io.StringIO(), delimiter=delimiter, quoting=quoting).writerows([("text", "label"), *rows])
    assert rows_of(read_saved((start + text.getvalue()).encode(), "t.csv")) == [(cleaned(a), b) for a, b in rows]


@seeded
@given(rows, st.booleans())
def test_json_lines_and_parquet_give_the_same_rows(rows, escaped):
    records = [{"text": text, "label": label} for text, label in rows]
    pq.write_table(pa.Table.from_pylist(records), parquet := io.BytesIO())
    lines = "\n".join(json.dumps(record, ensure_ascii=escaped) for record in records).encode()
    expected = [(cleaned(text), label) for text, label in rows]
    assert rows_of(read_saved(lines, "t.jsonl")) == rows_of(read_saved(parquet.getvalue(), "t.parquet")) == expected


pieces = [
    "text",
    "label",
    ",",
    ";",
    '"',
    "\n",
    "\r",
    " ",
    "a",
    "{",
    "}",
    "[",
    "]",
    ":",
    '"text"',
    '"label"',
    "1",
    "null",
]


@settings(seeded, max_examples=600)
@given(
    st.sampled_from([b"", b"text,label\n", b'{"text": "a", "label": ', b"PAR1", b"PK\x03\x04"]),
    st.binary(max_size=30) | st.lists(st.sampled_from(pieces), max_size=20).map(lambda own: "".join(own).encode()),
    st.sampled_from(["t.csv", "t.jsonl", "t.parquet", "t.xlsx", "t.csv.gz"]),
)
def test_any_file_gives_rows_or_a_message_that_names_it(start, rest, name):
    try:
        outcome = len(read_saved(start + rest, name).labels) > 0
    except JobError as error:
        outcome = name in str(error)
    assert outcome


@seeded
@given(st.lists(st.text(characters | st.sampled_from(list("=+-@1.")), max_size=6), min_size=1))
def test_a_written_cell_is_never_a_formula_and_loses_nothing(cells):
    write_csv([table := pa.table({"x": cells})], table.schema, file := io.BytesIO())
    _, *written = csv.reader(io.StringIO(file.getvalue().decode(), newline=""))
    for cell, (own,) in zip(cells, written, strict=True):
        assert own in (cell, f"'{cell}")
        assert not own.lstrip().startswith(tuple("=+-@")) or re.fullmatch(r" *[+-][\d.,]+ *", own)


@seeded
@given(st.sampled_from(["data.label_separator", "data.text_column", "tracking.tags.team"]), st.text(min_size=1))
def test_an_override_of_a_text_key_is_literal(key, value):
    assert given_keys(None, [f"{key}={value}"]) == {key: value}


yaml_like = st.lists(
    st.sampled_from([*"[]{}:,&*!|>#-'\" \n", "a", "1", "1e9", ".nan", "2026-13-45", "!!int ", "<<"])
).map("".join)


@settings(seeded, max_examples=600)
@given(st.sampled_from([*FIELDS, "model.args.x", "compare.arms.a", "train", ""]), yaml_like | st.text(max_size=8))
def test_any_override_or_job_file_is_refused_or_survives_being_written_out(key, value):
    for parse in lambda: given_keys(None, [f"{key}={value}"]), lambda: parse_job(f"{key}: {value}"):
        keys = {}
        with suppress(JobError):
            keys = parse()
        assert given_keys(None, as_overrides(keys)) == given_keys(keys)


@st.composite
def datasets(draw):
    """With duplicates, some of them in another case or under another label, and classes of a row or two."""
    inputs = draw(st.lists(st.integers(0, 60).map("t{}".format), min_size=10, max_size=80))
    inputs = [text.upper() if draw(st.booleans()) else text for text in inputs]
    names = st.sampled_from(list("aaaaaabbbbcde"))
    if draw(st.booleans()):
        return Dataset.of("text", {"train": (inputs, [draw(names) for _ in inputs])})
    sets = [dict.fromkeys(draw(st.lists(names, max_size=3)), PRESENT) for _ in inputs]
    return multi_label_dataset("text", inputs, sets)


def assert_is_a_partition(split, dataset):
    parts = split.train, split.val, split.test
    assert sorted(np.concatenate(parts)) == list(range(len(dataset.labels)))
    distinct = [{dataset.inputs[row].as_py().lower() for row in part} for part in parts]
    assert all(distinct)
    assert sum(map(len, distinct)) == len(set.union(*distinct))


@seeded
@given(datasets())
def test_a_split_keeps_duplicates_together_and_every_class_in_training(dataset):
    try:
        split = split_rows(dataset)
    except JobError:
        assume(False)
    assert_is_a_partition(split, dataset)
    labels = dataset.labels[split.train]
    assert labels.any(axis=0).all() if dataset.multi_label else len(set(labels)) == len(dataset.classes)


@seeded
@given(datasets(), st.integers(2, 4))
def test_folds_test_each_row_once_but_for_large_groups(dataset, folds):
    try:
        split_rows(dataset)
        splits = fold_rows(dataset, folds)
    except JobError:
        assume(False)
    never_tested = rows_of_large_groups(dataset, rules_version=2)
    assert sorted(np.concatenate([never_tested, *(split.test for split in splits)])) == list(range(len(dataset.labels)))
    for split in splits:
        assert_is_a_partition(split, dataset)
