import re

import pytest

from ical_ray import JobError
from ical_ray.config.given import given_keys
from ical_ray.config.keys import keys_of
from tests.support.samples import completed_job


def job(*overrides, modality="text"):
    keys = given_keys({"data.name": "mr" if modality == "text" else "cifar10"}, overrides)
    return completed_job(keys, modality)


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


def test_an_empty_override_restores_the_default():
    assert job("train.epochs=2", "train.epochs=").train.epochs == 25


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.epoch=3", "Unknown key train.epoch. Did you mean train.epochs?"),
        ("train.lr=1", "Did you mean train.learning_rate?"),
        ("model.args.windows=3", "should be a list, as in [3]"),
        ("tracking=http://me:secret@host", "cannot be 'http://host'"),
        ("epochs=3", "Did you mean train.epochs?"),
        ("train.workers=2", "Did you mean scaling.workers?"),
        ("los.lamda=1", "Did you mean loss.lambda?"),
        ("model.args.dropot=0", "Did you mean model.args.dropout?"),
        ("model.name=cnn-rnd", "Did you mean cnn-rand?"),
        ("loss.name=icl", "Did you mean ical?"),
        ("loss.args.x=1", "Unknown key loss.args.x"),
        ("model=lstm", "model is a group of keys"),
        ("train.epochs", "Expected key=value"),
        ("train.epochs=0", "train.epochs cannot be '0': it should be greater than 0"),
        ("train.epochs=2.5", "should be a valid integer"),
        ("train.epochs=[", "train.epochs cannot be '['"),
        ("loss.lambda=nan", "should be a finite number"),
        ("loss.lambda=-1", "greater than or equal to 0"),
        ("model.args.maps=many", "model.args.maps cannot be 'many'"),
        ("train.optimizer=adam", "'adamw'"),
        ("train.momentum=0.9", "train.momentum is for train.optimizer=sgd"),
        ("name=../x", "should name one folder"),
        ("model.name=cnn-static", "Set model.vectors"),
    ],
)
def test_a_mistake_names_the_key_and_the_remedy(override, message):
    with pytest.raises(JobError, match=re.escape(message)):
        job(override)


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
    ("overrides", "expected"),
    [
        ([], {"train.optimizer": "adadelta", "train.batch_size": 50, "train.epochs": 25, "train.max_norm": 3}),
        ([], {"model.args.windows": [3, 4, 5], "model.args.maps": 150, "data.max_tokens": 40, "loss.lambda": 0}),
        (["loss.name=ical"], {"loss.lambda": 0.1}),
        (["loss.name=ical", "loss.lambda=0"], {"loss.lambda": 0}),
        (["model.name=lstm"], {"train.optimizer": "adagrad", "train.learning_rate": 0.05, "train.batch_size": 25}),
        (["model.name=bilstm"], {"train.word_optimizer": "sgd", "train.word_learning_rate": 0.1}),
        (["model.name=lstm", "train.optimizer=adamw"], {"train.learning_rate": 1e-3, "train.word_optimizer": None}),
        (["model.name=dcnn"], {"model.args.windows": [7, 5], "model.args.maps": [6, 14], "model.args.k_top": 4}),
        (["model.name=dcnn", "data.name=trec"], {"model.args.windows": [8], "model.args.dim": 32}),
    ],
)
def test_defaults_are_the_papers(overrides, expected):
    keys = keys_of(job(*overrides))
    assert {key: keys.get(key) for key in expected} == expected


@pytest.mark.parametrize(
    ("model", "optimizer", "expected"), [("resnet-20", "adamw", (0, 0.01)), ("small-cnn", "sgd", (0.9, 5e-4))]
)
def test_momentum_and_decay_follow_the_optimiser(model, optimizer, expected):
    train = job(f"model.name={model}", f"train.optimizer={optimizer}", modality="image").train
    assert (train.momentum, train.weight_decay) == expected


def test_lambda_for_images():
    assert job("loss.name=ical", modality="image").loss.ical_lambda == 1


@pytest.mark.parametrize(("text", "meant"), [("false", False), ("no", False), ("0", False), ("True", True)])
@pytest.mark.parametrize("task", ["single-label", "multi-label"])
def test_a_text_for_pretrained_chooses_the_defaults_of_what_it_means(text, meant, task):
    def defaults(value):
        completed = completed_job(given_keys({"data.path": "x", "model.args.pretrained": value}), "image", task)
        return completed.train, completed.hypotheses, completed.model.freeze

    assert defaults(text) == defaults(meant) != defaults(not meant)


def test_a_study_that_was_stored_with_such_a_text_keeps_its_recipe():
    keys = {"model.name": "timm:resnet18", "model.args.pretrained": "false", "data.rules_version": 1}
    assert completed_job(keys, "image").train.optimizer == "adamw"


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
