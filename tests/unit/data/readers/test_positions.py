"""A row's position is the one that pandas gives it, whatever the reader left out."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

from ical_ray.data.readers.positions import positions_of
from tests.support.samples import picture, read, write_csv

CSV = 'text,label,split\nfirst,a,test\n\n"two\nlines",b,train\n,,\nnone,,train\ntext,label,split\nlast,a,train\n'
JSON_LINES = '{"text": "first", "label": "a"}\n\n{}\n{"text": "none"}\n{"text": "last", "label": "b"}\n'


def write_workbook(path):
    book = openpyxl.Workbook()
    for cells in [("text", "label"), ("first", "a"), (), ("none", None), ("last", "b")]:
        book.active.append(cells)
    book.save(path)


@pytest.mark.parametrize(
    ("name", "write", "load"),
    [
        ("a.csv", lambda path: path.write_text(CSV), pd.read_csv),
        ("a.jsonl", lambda path: path.write_text(JSON_LINES), lambda path: pd.read_json(path, lines=True)),
        ("a.xlsx", write_workbook, pd.read_excel),
        ("a.parquet", pd.DataFrame({"text": list("xyz"), "label": [None, "a", "b"]}).to_parquet, pd.read_parquet),
    ],
)
def test_iloc_finds_each_row(tmp_path, name, write, load):
    write(tmp_path / name)
    dataset = read(tmp_path / name)
    positions = positions_of(dataset, np.arange(len(dataset.labels)))
    found = [load(positions[row].file).iloc[positions[row].row]["text"] for row in range(len(positions))]
    assert found == dataset.inputs.to_pylist()


def test_each_shard_counts_its_own_rows_and_an_image_keeps_its_name(tmp_path):
    for name in "wxyz":
        (tmp_path / f"{name}.png").write_bytes(picture((ord(name), 0, 0)))
    write_csv(tmp_path / "part-1.csv", [("image", "label"), ("w.png", "a"), ("x.png", "b")])
    write_csv(tmp_path / "part-2.csv", [("image", "label"), ("y.png", "a"), ("z.png", "b")])
    positions = positions_of(read(tmp_path / "part-*.csv"), np.array([3]))
    assert positions == {3: (1, str(tmp_path / "part-2.csv"), "z.png")}
