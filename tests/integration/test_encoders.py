"""`hf:` encoders, and the default models on users' own data."""

import json
import shutil

import numpy as np
import pyarrow as pa
import pytest
import safetensors.numpy
import safetensors.torch
import torch

import ical_ray
from ical_ray import JobError
from ical_ray.config.given import given_keys
from ical_ray.losses.registry import LOSSES
from ical_ray.runs.resolved_job import resolve_job
from tests.support.samples import (
    TOPICS,
    picture,
    train_locally,
    write_csv,
    write_encoder,
    write_files,
)

TEXTS = ["my invoice and refund", "", "login " * 100, "why not parcel 配送"]


@pytest.fixture
def job(tickets, encoder, tmp_path):
    data = {key: value for key, value in tickets.items() if key.startswith("data.")}
    return data | {"model.name": f"hf:{encoder}", "storage": tmp_path, "train.batch_size": 10}


def test_the_first_token_of_a_causal_model_is_refused(job, tmp_path):
    job |= {"model.name": f"hf:{write_encoder(tmp_path / 'gpt2', 'gpt2')}", "model.args.pooling": "first"}
    with pytest.raises(JobError, match="sees nothing of the rest"):
        resolve_job(given_keys(job))


def features_of(keys, texts):
    pipeline = resolve_job(given_keys(keys)).pipeline
    model = pipeline.build(weights=pipeline.weights).eval()
    return pipeline.features_of(model, pa.table({"input": texts}), "cpu").detach()


def test_repeated_texts_each_get_their_features(job):
    order = [2, 0, 2, 1, 0, 3, 1]
    torch.testing.assert_close(features_of(job, [TEXTS[row] for row in order]), features_of(job, TEXTS)[order])


def unit(vector):
    return vector / vector.norm()


@pytest.mark.parametrize(
    ("kind", "pooling"), [("bert", "first"), *((kind, "own") for kind in ("bert", "roberta", "t5", "gpt2"))]
)
def test_features_are_the_librarys_own_states_pooled(job, tmp_path, kind, pooling):
    from transformers import AutoModel, AutoTokenizer

    folder = write_encoder(tmp_path / kind, kind, layers=6)
    job |= {"model.name": f"hf:{folder}", "model.args.pooling": pooling, "data.max_tokens": 30}
    network, tokenizer = AutoModel.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    network = network.get_encoder() if kind == "t5" else network
    for text, features in zip(TEXTS, features_of(job, TEXTS), strict=True):
        numbers = tokenizer(text, truncation=True, max_length=30, return_tensors="pt")["input_ids"]
        outputs = network(input_ids=numbers, output_hidden_states=True)
        last = outputs.last_hidden_state[0]
        parts = [outputs.hidden_states[layer][0].mean(dim=0) for layer in (2, 4)]
        parts.append(last[0] if pooling == "first" else last.mean(dim=0))
        torch.testing.assert_close(features, 10 * unit(torch.cat([*map(unit, parts)])), atol=1e-4, rtol=0)


@pytest.mark.parametrize(("kind", "window"), [("bert", 32), ("roberta", 31), ("t5", 256)])
def test_a_long_text_is_the_mean_of_equal_windows(job, tmp_path, kind, window):
    job |= {"model.name": f"hf:{write_encoder(tmp_path / kind, kind)}"}
    assert resolve_job(given_keys(job)).pipeline.config.inputs.window == window
    first, second = "login " * (window - 5), "refund " * (window - 5)
    whole, again, other, both_ways = features_of(job, [first + second, first + first, first, second + first])
    torch.testing.assert_close(again, other, atol=1e-4, rtol=0)
    torch.testing.assert_close(whole, both_ways, atol=1e-4, rtol=0)
    assert (whole - other).abs().max() > 0.1


def add_modules(folder, pooling, *later, length=None):
    """Make a saved encoder a sentence-transformers model. `later` holds each module's type, config and weights."""
    modules = [{"path": "", "type": "sentence_transformers.models.Transformer"}]
    for number, (kind, config, weights) in enumerate([("Pooling", pooling, None), *later], start=1):
        modules.append({"path": f"{number}_{kind}", "type": f"sentence_transformers.models.{kind}"})
        write_files(folder, {f"{number}_{kind}/config.json": json.dumps(config)})
        if weights:
            safetensors.torch.save_file(weights, folder / f"{number}_{kind}/model.safetensors")
    settings = {"max_seq_length": length, "do_lower_case": True}
    write_files(folder, {"modules.json": json.dumps(modules), "sentence_bert_config.json": json.dumps(settings)})


@pytest.mark.parametrize(
    ("config", "pool"),
    [
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, lambda states: states[0]),
        (
            {"pooling_mode_mean_tokens": True, "pooling_mode_max_tokens": True},
            lambda states: torch.cat([states.amax(dim=0), states.mean(dim=0)]),
        ),
        ({"pooling_mode": "lasttoken"}, lambda states: states[-1]),
        ({"pooling_mode": "mean_sqrt_len_tokens"}, lambda states: states.sum(dim=0) / len(states) ** 0.5),
        (
            {"pooling_mode": ["weightedmean"]},
            lambda states: torch.cat([state.expand(n + 1, -1) for n, state in enumerate(states)]).mean(dim=0),
        ),
    ],
)
def test_a_sentence_transformers_model_keeps_its_pooling_and_dense_layer(job, encoder, tmp_path, config, pool):
    from transformers import AutoModel, AutoTokenizer

    folder = shutil.copytree(encoder, tmp_path / "sentence")
    dense = torch.nn.Linear(len(pool(torch.ones(2, 32))), 5)
    weights = {f"linear.{name}": tensor for name, tensor in dense.state_dict().items()}
    layer = {"out_features": 5, "bias": True, "activation_function": "torch.nn.modules.activation.Tanh"}
    add_modules(folder, config, ("Dense", layer, weights), ("Normalize", {}, None))
    texts = ["My INVOICE and refund", "why not"]
    network, tokenizer = AutoModel.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    for text, features in zip(texts, features_of(job | {"model.name": f"hf:{folder}"}, texts), strict=True):
        states = network(input_ids=tokenizer(text.lower(), return_tensors="pt")["input_ids"]).last_hidden_state[0]
        torch.testing.assert_close(features, 10 * unit(dense(pool(states)).tanh()), atol=1e-4, rtol=0)


@pytest.mark.parametrize("freeze", [True, False])
def test_its_own_length_and_layers_are_stored_with_the_run(job, encoder, tmp_path, freeze):
    folder = shutil.copytree(encoder, tmp_path / "sentence")
    weights = {"linear.weight": torch.eye(32)[:20].contiguous()}
    add_modules(folder, {"pooling_mode": "max"}, ("Dense", {"out_features": 20, "bias": False}, weights), length=9)
    job |= {"model.name": f"hf:{folder}", "model.freeze": freeze, "train.epochs": 1}
    run, resolved = train_locally(job), resolve_job(given_keys(job))
    assert ical_ray.inspect(job)["warnings"] == resolved.warnings.as_list()
    shutil.rmtree(folder)
    inputs = run.model_config().inputs
    assert (inputs.window, inputs.max_tokens) == ((9, None) if freeze else (None, 9))
    logits = ical_ray.load(run.folder.local).logits(resolved.dataset.inputs.take(resolved.split.test))
    np.testing.assert_allclose(logits, run.predictions("test")[0], atol=1e-3)


def test_a_module_that_cannot_be_read_is_refused_with_advice_that_works(job, encoder, tmp_path):
    folder = shutil.copytree(encoder, tmp_path / "sentence")
    add_modules(folder, {"pooling_mode": "cls"}, ("LSTM", {}, None))
    keys = job | {"model.name": f"hf:{folder}"}
    with pytest.raises(JobError, match=r"Pooling, LSTM.*Set model\.args\.pooling=mean"):
        resolve_job(given_keys(keys))
    assert torch.equal(features_of(keys | {"model.args.pooling": "mean"}, TEXTS), features_of(job, TEXTS))


@pytest.mark.parametrize("freeze", [True, False])
def test_a_run_predicts_what_it_scored_once_the_encoder_is_gone(job, encoder, tmp_path, freeze):
    folder = shutil.copytree(encoder, tmp_path / "copy")
    job |= {"model.name": f"hf:{folder}", "model.freeze": freeze, "train.epochs": 8, "train.learning_rate": 0.05}
    run, resolved = train_locally(job), resolve_job(given_keys(job))
    shutil.rmtree(folder)
    logits = ical_ray.load(run.folder.local).logits(resolved.dataset.inputs.take(resolved.split.test))
    np.testing.assert_allclose(logits, run.predictions("test")[0], atol=1e-3)
    assert run.result()["metrics"]["test_accuracy"] > 0.7

    kept = safetensors.numpy.load_file(run.folder.local / "model.safetensors")
    unchanged = [np.array_equal(kept[f"backbone.{name}"], array) for name, array in resolved.pipeline.weights.items()]
    assert all(unchanged) == freeze


@pytest.mark.parametrize("loss", LOSSES["single-label"])
def test_every_loss_trains_frozen_and_fine_tuned(job, loss):
    for freeze in True, False:
        run = train_locally(job | {"loss.name": loss, "model.freeze": freeze, "train.epochs": 4, "name": str(freeze)})
        assert run.history()[-1]["loss"] < run.history()[0]["loss"] or loss == "lsoftmax"  # whose margin grows


@pytest.mark.parametrize("hidden", [0, 16])
def test_a_loss_on_frozen_features_acts_through_the_hidden_layer_or_else_an_adapter(job, hidden):
    job |= {"loss.name": "centre", "train.epochs": 2, "model.hidden": hidden}
    runs = [train_locally(job | {"loss.args.weight": weight, "name": str(weight)}) for weight in (0, 1)]
    idle, acting = (ical_ray.load(run.folder.local).logits(TEXTS) for run in runs)
    assert np.abs(idle - acting).max() > 0.01
    assert runs[0].model_config().adapter == (not hidden)
    with pytest.raises(JobError, match=r"Set model\.adapter=true"):
        resolve_job(given_keys(job | {"model.adapter": False, "model.hidden": 0}))


@pytest.mark.parametrize("name", ["hf:nobody/nothing", "hf:/no/such/folder", "hf:"])
def test_an_encoder_that_cannot_be_fetched_names_a_model_that_needs_no_download(job, name):
    with pytest.raises(JobError, match=r"Cannot fetch.*model\.name=cnn-rand needs no download"):
        resolve_job(given_keys(job | {"model.name": name}))


@pytest.mark.parametrize("lost", ["model.safetensors", "tokenizer*"])
def test_half_a_folder_is_refused_rather_than_filled_with_random_parts(job, encoder, tmp_path, lost):
    shutil.copytree(encoder, tmp_path / "half", ignore=shutil.ignore_patterns(lost))
    with pytest.raises(JobError, match="Cannot fetch"):
        resolve_job(given_keys(job | {"model.name": f"hf:{tmp_path}/half"}))


def test_an_encoders_own_python_is_never_run(job, encoder, tmp_path):
    folder = shutil.copytree(encoder, tmp_path / "custom")
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = json.loads((folder / "config.json").read_text())
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    (folder / "config.json").write_text(json.dumps(config | own))
    with pytest.raises(JobError, match="Cannot fetch"):
        resolve_job(given_keys(job | {"model.name": f"hf:{folder}"}))
    assert not (tmp_path / "ran").exists()


def test_the_default_encoder_gives_its_known_cosines(tickets, pretrained_encoder):
    texts = ["The weather is lovely today.", "It's so sunny outside!", "He drove to the stadium."]
    features = features_of({"data.path": tickets["data.path"], "model.args.layers": 1}, texts) / 10
    assert (features @ features[0]).tolist() == pytest.approx([1, 0.6660, 0.1046], abs=1e-3)


def test_ical_cannot_turn_class_vectors_in_directions_that_no_feature_takes(tickets, pretrained_encoder, tmp_path):
    linear = {"model.hidden": 0, "model.args.layers": 1, "train.folds": 1}
    run = train_locally({"data.path": tickets["data.path"], "loss.name": "ical", "storage": tmp_path} | linear)
    assert np.flatnonzero(~run.snapshots()["kept"]["class_vectors"].any(axis=0)).tolist() == [127, 223, 319]


def test_the_defaults_learn_from_a_few_rows_of_one_label_or_several(tickets, pretrained_encoder, tmp_path):
    run = train_locally({"data.path": tickets["data.path"], "storage": tmp_path})
    assert ical_ray.load(run.folder.local).predict("the postman never came")[0]["prediction"] == list(TOPICS)[2]

    words = {"money": "I want a refund.", "access": "My password fails.", "post": "The parcel is late."}
    sets = [[name for bit, name in enumerate(words) if row >> bit & 1] for row in range(120)]
    rows = [(f"Ticket {row}. " + " ".join(map(words.get, own)), "|".join(own)) for row, own in enumerate(sets)]
    table = write_csv(tmp_path / "sets.csv", [("text", "tags"), *rows])
    run = train_locally({"data.path": table, "data.label_separator": "|", "storage": tmp_path})
    decisions = ical_ray.load(run.folder.local).predict(
        ["Ticket 500. The parcel is late. I want a refund.", "Ticket 7."]
    )
    assert [sorted(own["prediction"]) for own in decisions] == [["money", "post"], []]


def test_class_folders_train_on_the_default_backbone(pretrained_dinov2, colours_run, tmp_path):
    run = train_locally({"data.path": colours_run.parent / "set", "storage": tmp_path})
    assert run.keys()["model.name"] == pretrained_dinov2
    assert ical_ray.load(run.folder.local).predict(picture((240, 20, 0)))[0]["prediction"] == "red"
