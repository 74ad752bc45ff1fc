import shlex
from pathlib import Path

import pytest

from ical_ray import JobError
from ical_ray.config.given import given_keys
from ical_ray.config.keys import as_overrides


def test_overrides_win_over_the_file_and_later_over_earlier(tmp_path):
    (file := tmp_path / "job.yaml").write_text("train: {epochs: 3, seed: 4}\nmodel.args:\n  maps: 5\nloss:\n")
    keys = given_keys(file, ["train.epochs=7", "train.epochs=8", "model.args={dropout: 0.1}"])
    assert keys == {"train.epochs": 8, "train.seed": 4, "model.args.maps": 5, "model.args.dropout": 0.1}


@pytest.mark.parametrize("text", ["007", "1e3", "no", "null", "a=b", "[x", "# c", "a: b", "2026-01-01", "|"])
def test_an_override_of_a_text_key_is_literal(text):
    for key in "name", "data.label_column", "tracking.tags.a.b":
        assert given_keys(None, [f"{key}={text}"]) == {key: text}


def test_yamls_traps_do_not_reach_a_job_file(tmp_path):
    text = (
        "\ufeffname: 007\r\ndata: {label_column: no}\r\ntrain: {learning_rate: 1e-3, epochs: 010}\r\nloss.args.x: 1e-3"
    )
    (file := tmp_path / "job.yaml").write_bytes(text.encode())
    assert list(given_keys(file).values()) == ["007", "no", 0.001, 10, 0.001]


def test_python_gives_nested_or_dotted_mappings(tmp_path):
    keys = given_keys(
        {"data": {"path": tmp_path}, "train.epochs": 2}, {"train": {"epochs": 3}, "model.args.windows": (2, 3)}
    )
    assert keys == {"data.path": str(tmp_path), "train.epochs": 3, "model.args.windows": [2, 3]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"train:\n  seed: 1\n  epoch: 3", "job.yaml: line 3: Unknown key train.epoch"),
        (b"train: {seed: 1}\ntrain.seed: 2", "line 2: train.seed is set twice"),
        (b"train:\n\tseed: 1", "Not valid YAML"),
        (b"text,label\nhello,a", "data.path=FILE"),
        (b"model.args.x: !!python/name:os.getcwd", "Not valid YAML"),
        ("name: é".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_mistake_in_a_file_names_the_place(tmp_path, content, message):
    (file := tmp_path / "job.yaml").write_bytes(content)
    with pytest.raises(JobError, match=message):
        given_keys(file)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# " + "x" * 1_000_000, "may have 1,000,000 bytes"),
        ("model.args.x: " + "[" * 5000, "line 1: values are nested more than 32 deep"),
        ("model.args.x: &a [*a]", "nested more than 32 deep"),
        (
            "model.args.a0: &a0 [1]\n" + "".join(f"model.args.a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(40)),
            "32 deep",
        ),
        ("a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)), "100,000 values"),
    ],
    ids=["bytes", "depth", "a loop", "depth through aliases", "values through aliases"],
)
def test_a_job_file_past_a_limit_is_refused(tmp_path, text, message):
    (file := tmp_path / "job.yaml").write_text(text)
    with pytest.raises(JobError, match=message):
        given_keys(file)


def test_ordinary_aliases_work_and_an_override_has_the_same_limits(tmp_path):
    (file := tmp_path / "job.yaml").write_text("model.args: {windows: &a [1, 2], maps: *a}")
    assert given_keys(file) == {"model.args.windows": [1, 2], "model.args.maps": [1, 2]}
    with pytest.raises(JobError, match="32 deep"):
        given_keys(None, ["model.args.x=" + "[" * 5000])


def test_keys_survive_being_printed_as_a_command():
    own = {
        "data.label_column": "it's 007, $x",
        "model.args.windows": [1, 2],
        "model.args.a": "007",
        "train.fast": False,
    }
    own |= {"train.learning_rate": 1e-5, "train.optimizer": "sgd", "model.args.rate": 1e-5}
    printed = shlex.join(as_overrides(own | {f"compare.arms.b.{key}": value for key, value in own.items()}))
    assert given_keys(None, ["compare.arms.a=", *shlex.split(printed)]) == own | {"compare.arms": {"a": {}, "b": own}}


def test_a_name_that_only_looks_like_a_home_folder_is_a_relative_path():
    assert given_keys(None, ["data.path=~draft.csv"])["data.path"] == str(Path.cwd() / "~draft.csv")
