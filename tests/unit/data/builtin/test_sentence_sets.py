import hashlib
import shutil

import numpy as np
import pytest

from ical_ray import JobError
from ical_ray.data.builtin import sentence_sets
from ical_ray.data.builtin.sentence_sets import SETS, File, read_sentence_set
from ical_ray.data.text.tokens import TOKENIZERS


@pytest.mark.parametrize(
    ("name", "rows", "classes", "words"),
    # Table 4. Its vocabularies of CR and Subj are one larger than Kim's cleaning gives.
    [
        ("mr", 10662, 2, 18765),
        ("cr", 3775, 2, 5339),
        ("subj", 10000, 2, 21322),
        ("mpqa", 10606, 2, 6246),
        ("trec", 5952, 6, 9592),
    ],
)
def test_sets_have_the_papers_sizes(real_data, name, rows, classes, words):
    dataset = read_sentence_set(name, real_data / "text" / name)
    assert (len(dataset.labels), len(dataset.classes)) == (rows, classes)
    assert len({word for text in dataset.inputs.to_pylist() for word in TOKENIZERS[dataset.tokenizer](text)}) == words
    assert len(dataset.rows_in("test")) == (500 if name == "trec" else 0)


@pytest.fixture
def mirror(web_server, tmp_path, monkeypatch):
    monkeypatch.setenv("ICAL_TEXT_MIRROR", web_server[1])
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return web_server[0]


@pytest.mark.parametrize("name", SETS)
def test_the_real_files_pass_their_checksums(real_data, mirror, name):
    for file in SETS[name]:
        shutil.copy(real_data / "text" / name / file.names[0], mirror / file.names[-1])
    assert read_sentence_set(name, None).fingerprint == read_sentence_set(name, real_data / "text" / name).fingerprint


def test_a_download_is_checked_and_then_cached(mirror, monkeypatch, tmp_path):
    files = [File(label, (label,), hashlib.sha256(label.encode()).hexdigest()) for label in ("bad", "good")]
    monkeypatch.setitem(sentence_sets.SETS, "mr", files)
    with pytest.raises(JobError, match=r"Cannot download http://127.0.0.1.*data.path"):
        read_sentence_set("mr", None)

    (mirror / "bad").write_text("tampered")
    with pytest.raises(JobError, match="checksum"):
        read_sentence_set("mr", None)
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]

    for label in "bad", "good":
        (mirror / label).write_text(label)
    assert read_sentence_set("mr", None).inputs.to_pylist() == ["bad", "good"]
    shutil.rmtree(mirror)
    assert read_sentence_set("mr", None).classes == ["bad", "good"]


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_blank_lines_are_rows_and_an_ellipsis_is_no_line_end(tmp_path, line_end):
    (folder := tmp_path / "rt-polaritydata").mkdir()
    (folder / "rt-polarity.pos").write_bytes(line_end.join([b"well \x85 fine", b"", b""]))
    (folder / "rt-polarity.neg").write_bytes(b"\xef\xbb\xbfdull" + line_end)
    dataset = read_sentence_set("mr", tmp_path)
    assert dataset.inputs.to_pylist() == ["dull", "well \x85 fine", ""]
    assert np.take(dataset.classes, dataset.labels).tolist() == ["negative", "positive", "positive"]


def test_trec_takes_the_coarse_class_and_names_a_bad_line(tmp_path):
    (tmp_path / "TREC.train").write_text("HUM:ind Who is it ?\nLOC:city Where ?\n")
    with pytest.raises(JobError, match=r"has no TREC_10\.label"):
        read_sentence_set("trec", tmp_path)
    (tmp_path / "TREC.test").write_text("HUM:gr Which team ?\n")
    dataset = read_sentence_set("trec", tmp_path)
    assert (dataset.classes, dataset.inputs[0].as_py(), dataset.rows_in("test").tolist()) == (
        ["HUM", "LOC"],
        "Who is it ?",
        [2],
    )
    (tmp_path / "TREC.test").write_text("HUM:gr Which team ?\n3 Who ?\n")
    with pytest.raises(JobError, match=r"TREC\.test, line 2"):
        read_sentence_set("trec", tmp_path)
