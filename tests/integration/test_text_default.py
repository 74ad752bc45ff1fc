"""The default for users' texts reads all of them: to the end, in any language, and with the classes' names."""

import json
import random

import pytest

import ical_ray
from ical_ray import JobError
from ical_ray.config.given import given_keys
from ical_ray.config.keys import keys_of
from ical_ray.losses.registry import LOSSES
from ical_ray.models.ensemble import PRIOR_WEIGHTS
from ical_ray.pipelines.text_encoder import language
from ical_ray.pipelines.text_encoder.spec import DEFAULT_MODEL, MULTILINGUAL_MODEL
from ical_ray.runs.resolved_job import resolve_job
from tests.support.samples import FILLER, TOPICS, train_locally, write_csv

WORDS = {
    "English": (["invoice", "refund", "payment"], ["parcel", "courier", "delivery"]),
    "jargon": (["the login", "my wifi", "it reboots"], ["the vpn", "can not login", "why passcode"]),
    "German": (["Rechnung", "Erstattung", "Zahlung"], ["Lieferung", "Zustellung", "Sendung"]),
    "Thai": (["ใบแจ้งหนี้", "คืนเงิน", "ชำระเงิน"], ["พัสดุ", "จัดส่ง", "ขนส่ง"]),
    "Tifinagh": (["ⴰⴷⵔⵉⵎ", "ⵉⴷⵔⵉⵎⵏ", "ⴰⵙⵖⵔⵎ"], ["ⵜⴰⴱⵔⴰⵜ", "ⴰⵎⴰⵣⴰⵏ", "ⴰⵙⵉⵡⴹ"]),
}
OLD_DEFAULTS = [
    "model.args.layers=1",
    "model.args.pooling=mean",
    "model.standardise=false",
    "model.hidden=0",
    "model.dropout=0",
    "model.ngrams=false",
    "model.probe=false",
    "data.max_tokens=256",
    "train.epochs=30",
    "train.batch_size=64",
    "train.weight_decay=0.01",
    "train.keep=best",
    "train.folds=1",
]


def write_texts(path, words, rows=60, opening=lambda rng: ""):
    rng = random.Random(0)
    table = [
        (f"{opening(rng)} {' '.join(rng.choices(words[row % 2], k=3))} {row}", "ab"[row % 2]) for row in range(rows)
    ]
    return {"data.path": write_csv(path, [("text", "label"), *table])}


@pytest.fixture
def tiny(encoder, tmp_path):
    return {"model.name": f"hf:{encoder}", "model.hidden": 32, "train.folds": 1, "storage": tmp_path}


@pytest.mark.parametrize(
    ("rows", "batch_size", "epochs"),
    [(300, None, 15), (5000, None, 15), (8000, None, 10), (20_000, None, 8), (8000, 2048, 15), (8000, 16, 8)],
)
def test_many_steps_get_fewer_epochs(tiny, tmp_path, rows, batch_size, epochs):
    keys = write_texts(tmp_path / "t.csv", WORDS["English"], rows) | {"train.batch_size": batch_size}
    job = resolve_job(given_keys(tiny | keys)).job
    assert job.train.epochs == epochs


def predictions(run, texts):
    return [decision["prediction"] for decision in ical_ray.load(run.folder.local).predict(texts)]


@pytest.mark.parametrize("members", [True, False])
def test_a_long_text_counts_to_its_end(tiny, tmp_path, members):
    def opening(rng):
        return " ".join(rng.choices(FILLER, k=80))  # the encoder takes 32 tokens

    keys = tiny | write_texts(tmp_path / "t.csv", WORDS["English"], 200, opening)
    run = train_locally(keys | {"model.ngrams": members, "model.probe": members})
    assert run.result()["metrics"]["test_accuracy"] > 0.8
    assert not any("are cut" in warning for warning in run.warnings())


@pytest.mark.parametrize("max_tokens", [10, 50])
def test_a_cut_that_is_asked_for_holds_for_every_member(tiny, tmp_path, max_tokens):
    keys = tiny | write_texts(tmp_path / "t.csv", WORDS["English"]) | {"data.max_tokens": max_tokens, "train.epochs": 2}
    model = ical_ray.load(train_locally(keys).folder.local)
    fits = "my " * (max_tokens - 2)
    within, other, beyond = (model.logits(fits + end) for end in ("refund", "parcel", "refund parcel parcel"))
    assert (within == beyond).all()
    assert (within != other).all()


def test_a_script_that_the_encoder_lacks_is_learnt_from_its_characters(tiny, tmp_path):
    run = train_locally(tiny | write_texts(tmp_path / "t.csv", WORDS["Tifinagh"]))
    assert predictions(run, ["ⴰⴷⵔⵉⵎⴰⵙⵖⵔⵎ", "ⵜⴰⴱⵔⴰⵜⴰⵙⵉⵡⴹ"]) == ["a", "b"]  # no training row has these words
    assert any("does not know 100% of the texts' letters" in warning for warning in run.warnings())


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("English", DEFAULT_MODEL),
        ("jargon", DEFAULT_MODEL),
        ("German", MULTILINGUAL_MODEL),
        ("Thai", MULTILINGUAL_MODEL),
        ("Tifinagh", DEFAULT_MODEL),
    ],
)
def test_the_default_is_multilingual_where_that_fits_better(multilingual_encoder, tmp_path, caplog, name, model):
    caplog.set_level("INFO")
    result = ical_ray.inspect(write_texts(tmp_path / "t.csv", WORDS[name]))
    assert result["model"] == model
    assert ("the default is a multilingual encoder" in caplog.text) == (model == MULTILINGUAL_MODEL)
    assert any("n-grams" in warning for warning in result["warnings"]) == (name == "Tifinagh")


def test_without_the_multilingual_encoder_the_english_one_stays_and_warns(pretrained_encoder, tmp_path, monkeypatch):
    monkeypatch.setattr(language, "MULTILINGUAL_ENCODER", "nobody/nothing")
    result = ical_ray.inspect(write_texts(tmp_path / "t.csv", WORDS["German"]))
    assert result["model"] == DEFAULT_MODEL
    assert "The encoder knows English only" in result["warnings"][-1]


def test_class_names_count_where_they_help_and_not_where_they_mislead(pretrained_encoder, tmp_path):
    texts = {
        "lost_card": ["I cannot find my visa", "my card has gone missing"],
        "ExchangeRate": ["how many euros for a dollar", "is the conversion fair"],
        "weather": ["will it rain", "it is sunny and hot"],
        "cooking-recipes": ["how do I bake bread", "what goes into a soup"],
        "football": ["who scored the goal", "the striker got a penalty"],
    }
    names = list(texts)
    weights = []
    for labels in names, names[1:] + names[:1]:
        rows = [(text, label) for label, pair in zip(labels, texts.values(), strict=True) for text in pair]
        run = train_locally(
            {"data.path": write_csv(tmp_path / "t.csv", [("text", "label"), *rows]), "storage": tmp_path}
        )
        weights.append(run.result()["member_weights"]["label_names"])
    assert weights[0] > 0.3
    assert weights[1] < 0.05


@pytest.mark.parametrize("loss", LOSSES["multi-label"])
def test_every_multi_label_loss_trains_the_ensemble(tiny, tmp_path, loss):
    rng = random.Random(0)
    sets = [[name for bit, name in enumerate(TOPICS) if row >> bit & 1] for row in range(160)]
    rows = [
        (" ".join([*(rng.choice(TOPICS[name]) for name in names), f"my {row}"]), "|".join(names))
        for row, names in enumerate(sets)
    ]
    keys = {"data.path": write_csv(tmp_path / "t.csv", [("text", "tags"), *rows]), "data.label_separator": "|"}
    run = train_locally(tiny | keys | {"loss.name": loss, "train.epochs": 4})
    assert run.result()["metrics"]["test_map"] > 0.95
    assert [sorted(labels) for labels in predictions(run, ["refund parcel my"])] == [["../配送@home", "billing [red]?"]]


def test_lambda_widens_the_angles_of_the_head(tiny, tickets):
    keys = tiny | {"data.path": tickets["data.path"], "loss.name": "ical", "train.epochs": 5}
    plain, widened = (train_locally(keys | {"loss.lambda": weight}).result()["metrics"] for weight in (0, 10))
    assert plain["min_angle_degrees"] + 5 < widened["min_angle_degrees"]


@pytest.mark.parametrize("key", ["model.hidden=8", "model.ngrams=true", "model.standardise=true"])
def test_the_keys_of_frozen_encoders_are_refused_for_other_models(tickets, key):
    with pytest.raises(JobError, match=f"{key.partition('=')[0]} is for"):
        resolve_job(given_keys(tickets, [key]))


@pytest.mark.parametrize(
    ("key", "value", "members"),
    [
        ("model.freeze", False, []),
        ("model.probe", False, ["head", "ngrams"]),
        ("data.val_path", None, list(PRIOR_WEIGHTS)),
    ],
)
def test_a_runs_job_file_takes_ordinary_overrides(tiny, tickets, key, value, members):
    keys = tiny | {"data.path": tickets["data.path"], "train.folds": 2, "train.epochs": 1}
    stored = keys_of(resolve_job(given_keys(keys)).job)
    run = train_locally(stored | {key: tickets[key] if value is None else value})
    assert list(run.result().get("member_weights", [])) == members
    assert ("cross_validation" in run.result()) == (key != "data.val_path")
    assert run.model_config().hidden == (32 if members else 0)


def test_the_changelogs_keys_give_the_model_that_a_stored_job_means(encoder, tickets, tmp_path, request):
    changelog = (request.config.rootpath / "CHANGELOG.md").read_text()
    assert " ".join(OLD_DEFAULTS) in changelog
    job = {"data.path": tickets["data.path"], "model.name": f"hf:{encoder}", "storage": tmp_path, "name": "old"}
    by_keys = keys_of(resolve_job(given_keys(job, OLD_DEFAULTS)).job)
    assert by_keys | {"data.rules_version": 1} == keys_of(resolve_job(given_keys(job, ["data.rules_version=1"])).job)

    run = train_locally(given_keys(job, OLD_DEFAULTS) | {"data.max_tokens": 32})
    expected = ical_ray.load(run.folder.local).logits(["my refund", "login " * 99])
    stored = json.loads((run.folder / "model.json").read())
    first_keys = ["task", "classes", "calibration", "label_sets", "backbone", "head", "head_scale", "adapter", "code"]
    as_released = {key: stored[key] for key in first_keys} | {"format": 1, "args": {"pooling": "mean"}}
    as_released["inputs"] = {key: stored["inputs"][key] for key in ("modality", "max_tokens", "config", "tokenizer")}
    (run.folder / "model.json").write_json(as_released)
    run.remove("checksums.json")
    assert (ical_ray.load(run.folder.local).logits(["my refund", "login " * 99]) == expected).all()
