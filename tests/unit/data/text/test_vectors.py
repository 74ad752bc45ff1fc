import gzip
import hashlib
import json

import numpy as np
import pytest
from gensim import downloader
from gensim.models import KeyedVectors

from ical_ray import JobError
from ical_ray.data.text.vectors import load_vectors
from ical_ray.pipelines.registry import pipeline_of
from tests.support.samples import prepare_locally

WORDS = ["the", "naïve", "2"]
MATRIX = np.array([[0.5, -1, 2], [3, 0.25, 0], [7, 8, 9]], dtype=np.float32)
GLOVE = "the 0.5 -1 2\nnaïve 3 0.25 0\n2 7 8 9\n"


def keyed():
    vectors = KeyedVectors(3)
    vectors.add_vectors(WORDS, MATRIX)
    return vectors


def assert_loads(source):
    vectors = load_vectors(str(source))
    assert vectors.matrix[vectors.rows_of(WORDS)].tolist() == MATRIX.tolist()


@pytest.mark.parametrize("name", ["v.bin", "v.txt", "v.bin.gz", "v.gz"])
@pytest.mark.parametrize("layout", [{"binary": True}, {"binary": False}, {"write_header": False}], ids=str)
def test_every_layout_loads_whatever_the_file_is_called(tmp_path, name, layout):
    keyed().save_word2vec_format(str(tmp_path / name), **layout)
    assert_loads(tmp_path / name)


@pytest.mark.parametrize(
    "text", [GLOVE.replace("\n", "\r\n"), "\ufeff" + GLOVE, "\ufeff3 3\r\n" + GLOVE, GLOVE + "the 1 1 1\n"]
)
def test_text_files_as_editors_save_them(tmp_path, text):
    (tmp_path / "v.txt").write_bytes(text.encode())
    assert_loads(tmp_path / "v.txt")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ((GLOVE + "new york 1 2 3\n").encode(), "york.*holds a space"),
        ((GLOVE + "route 66 1 2 3\n").encode(), "holds a space"),
        (b"2 2\nnew york " + MATRIX[0, :2].tobytes() + b"\nthe " + MATRIX[2, :2].tobytes() + b"\n", "holds a space"),
        (b"1 2\nnew york " + MATRIX[0, :2].tobytes(), "holds a space"),
        (GLOVE.encode("latin-1"), "not UTF-8"),
        (b"1 3\nna\xefve " + MATRIX[0].tobytes(), "not UTF-8"),
        (("9 3\n" + GLOVE).encode(), "cannot be read to its end"),
        ((GLOVE + "odd 1 nan 3\n").encode(), "NaN"),
        (b"PK\x03\x04", "zip archive"),
        (b"", "no vectors"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, content, cause):
    (tmp_path / "v").write_bytes(content)
    with pytest.raises(JobError, match=f"model.vectors: .*{cause}"):
        load_vectors(str(tmp_path / "v"))


@pytest.mark.parametrize("token", [b"new car", b"new y", b"a 1"])
@pytest.mark.parametrize("place", [0, 2])
def test_a_binary_file_with_a_spaced_token_never_loads_shifted(tmp_path, token, place):
    words = [token if row == place else b"word%d" % row for row in range(3)]
    for matrix in np.random.default_rng(0).normal(size=(100, 3, 8)).astype(np.float32):
        rows = (word + b" " + row.tobytes() + b"\n" for word, row in zip(words, matrix, strict=True))
        (tmp_path / "v.bin").write_bytes(b"3 8\n" + b"".join(rows))
        with pytest.raises(JobError, match="holds a space"):
            load_vectors(str(tmp_path / "v.bin"))


@pytest.mark.parametrize("name", ["v.kv", "v.bin.gz"])
def test_a_pickled_gensim_file_is_refused(tmp_path, name):
    keyed().save(str(tmp_path / name))
    with pytest.raises(JobError, match=r"is a pickle.*save_word2vec_format"):
        load_vectors(str(tmp_path / name))


def test_a_fasttext_model_is_named(tmp_path):
    (tmp_path / "cc.bin").write_bytes(b"\xba\x16\x4f\x2f\x0c\0 \0")
    with pytest.raises(JobError, match=r"a fastText model\. Name its \.vec file"):
        load_vectors(str(tmp_path / "cc.bin"))


def test_a_gensim_data_name_is_fetched_without_running_its_code(web_server, tmp_path, monkeypatch):
    root, address = web_server
    archive = gzip.compress(("3 3\n" + GLOVE).encode())
    entry = {"file_name": "tiny-3.gz", "parts": 1, "checksum": hashlib.md5(archive).hexdigest()}
    (root / "list.json").write_text(json.dumps({"corpora": {}, "models": {"tiny-3": entry}}))
    (root / "tiny-3").mkdir()
    (root / "tiny-3/tiny-3.gz").write_bytes(archive)
    (root / "tiny-3/__init__.py").write_text("raise SystemExit('downloaded code ran')")
    monkeypatch.setattr(downloader, "BASE_DIR", str(tmp_path / "gensim-data"))
    monkeypatch.setattr(downloader, "DOWNLOAD_BASE_URL", address)
    monkeypatch.setattr(downloader._load_info, "__defaults__", (f"{address}/list.json", "utf-8"))

    assert_loads("tiny-3")
    with pytest.raises(JobError, match=r"Did you mean tiny-3\?"):
        load_vectors("tiny-4")
    with pytest.raises(JobError, match=r"there is no file missing\.bin"):
        load_vectors("missing.bin")


def test_only_the_vocabularys_rows_are_sent_and_they_set_the_width(tickets, tmp_path):
    (file := tmp_path / "v.txt").write_text(GLOVE)
    keys = tickets | {"model.name": "cnn-static", "model.vectors": file}
    with pytest.raises(JobError, match="dim is 16, but the pretrained vectors have 3"):
        prepare_locally(keys)
    _, data = prepare_locally(keys | {"model.args.dim": None})
    assert data.word_vectors[1].tolist() == [MATRIX[0].tolist()]
    table = pipeline_of(data.config).build(word_vectors=data.word_vectors).backbone.words.weight
    assert table[pipeline_of(data.config).encode(["The"])[0, 0]].tolist() == MATRIX[0].tolist()


@pytest.mark.parametrize(
    ("file", "tokens"), [("googlenews-300d-trec-subset.bin", 0.73), ("spacy-lg-300d-subset.bin.gz", 0.99)]
)
def test_coverage_of_trec(real_data, file, tokens):
    keys = {"data.name": "trec", "data.path": real_data / "text/trec", "model.vectors": real_data / "vectors" / file}
    assert prepare_locally(keys)[1].vector_coverage["tokens"] == pytest.approx(tokens, abs=0.01)
