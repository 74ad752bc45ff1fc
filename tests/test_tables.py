import pyarrow as pa
import pytest

from ical_ray import JobError
from ical_ray.config.job import Data
from ical_ray.data.export import as_csv
from ical_ray.data.sources import read_corpus


def read(tmp_path, content, **keys):
    (file := tmp_path / "t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_corpus(Data(path=str(file), **keys))


@pytest.mark.parametrize(
    ("header", "keys"),
    [
        ("text,label", {}),
        ("\ufeffText,Category", {}),
        ("ticket,label", {}),
        ("text,team", {}),
        ("x,y", {"label_column": "y"}),
    ],
)
def test_cells_stay_as_written(tmp_path, header, keys):
    corpus = read(tmp_path, f'{header}\r\n"two\nlines, quoted",007\r\n\r\n,NA\r\n', **keys)
    assert corpus.inputs.to_pylist() == ["two\nlines, quoted", ""]
    assert corpus.classes == ["007", "NA"]


@pytest.mark.parametrize(
    ("content", "keys", "message"),
    [
        ("x,y\na,b", {}, "It has 'x', 'y'. Set data.text_column"),
        ("text,y,z\na,b,c", {}, "Set data.label_column"),
        ("text,label\na,b", {"text_column": "body"}, "has no column 'body'"),
        ("text,label\na,b\nc,d,e", {}, "line 3: 3 cells under a header of 2"),
        ('text,label\n"a,b\nc,d', {}, "line 2: unexpected end of data"),
        ("text,label\na,b\nc,", {}, "row 2 below the header has no label"),
        ("text,text\na,b", {}, "two columns named 'text'"),
        ("text;label\na;b", {}, "separated by commas"),
        ("text,label\n", {}, "no rows"),
        ("", {}, "is empty"),
        ("text,label\né,b".encode("cp1252"), {}, "not UTF-8"),
        ("image,label\nmissing.png,b", {}, r"missing\.png as an image"),
    ],
)
def test_a_bad_table_is_refused_with_the_place(tmp_path, content, keys, message):
    with pytest.raises(JobError, match=message):
        read(tmp_path, content, **keys)


def test_exported_text_cannot_run_as_a_formula():
    table = pa.table({"=x": ["=1+1", "@a", " +b", "-1.5", "a=b"], "n": [-1.0] * 5})
    assert as_csv(table).decode().replace(",-1.0", "").splitlines() == ["'=x,n", "'=1+1", "'@a", "' +b", "-1.5", "a=b"]
