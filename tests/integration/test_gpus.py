"""Commands on the local backend, with a GPU that fails and with a mock one that works."""

import math
import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch

import ical_ray
from ical_ray.errors import GpuMemoryError
from ical_ray.runs.folder import Run
from ical_ray.training import devices
from tests.support import mock_gpu
from tests.support.samples import prepare_locally

NO_KERNEL = (
    "CUDA error: no kernel image is available for execution on the device\n"
    "For debugging consider passing CUDA_LAUNCH_BLOCKING=1\n"
)
ON_CPU = {"scaling.use_gpu": False}


@pytest.fixture
def old_card(monkeypatch):
    """A card that torch counts, and has no kernel for."""

    def fail(index):
        raise RuntimeError(NO_KERNEL)

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(devices, "try_kernel", fail)


def test_a_card_without_a_kernel_is_passed_over_with_the_reason(old_card, tickets, finished_run, tmp_path, caplog):
    result = ical_ray.train(tickets, {"storage": tmp_path, "train.epochs": 1})
    assert Run.open_finished(result["run_dir"]).keys()["scaling.use_gpu"] is False
    assert len(ical_ray.predict(finished_run, tickets["data.test_path"])) == 30
    reason = "Using the CPUs, since torch cannot use a GPU on this machine (CUDA error: no kernel image is available"
    assert caplog.text.count(reason) == 2
    assert "debugging" not in caplog.text


def test_with_use_gpu_each_command_refuses_that_card(old_card, tickets, finished_run, tmp_path):
    keys = {"scaling.use_gpu": True}
    rows = tickets["data.test_path"]
    for call in (
        lambda: ical_ray.train(tickets, keys | {"storage": tmp_path}),
        lambda: ical_ray.audit(tickets, keys | {"storage": tmp_path}),
        lambda: ical_ray.predict(finished_run, rows, keys),
        lambda: ical_ray.evaluate(finished_run, keys | {"data.path": rows}),
        lambda: ical_ray.evaluate(finished_run, keys, against=finished_run),
        lambda: ical_ray.load(finished_run, keys),
    ):
        with pytest.raises(ical_ray.JobError, match=r"use_gpu is true, but .*no kernel image.* scaling.use_gpu=false"):
            call()


@pytest.mark.parametrize(("cards", "keys"), [(0, {}), (1, ON_CPU)])
def test_without_a_card_or_a_wish_for_one_nothing_is_tried(cards, keys, tickets, finished_run, monkeypatch, caplog):
    tried = []
    monkeypatch.setattr(torch.cuda, "device_count", lambda: cards)
    monkeypatch.setattr(devices, "try_kernel", tried.append)
    with caplog.at_level("INFO", "ical_ray"):
        ical_ray.predict(finished_run, tickets["data.test_path"], keys)
    assert not tried
    assert "GPU" not in caplog.text


# On the mock GPU


@pytest.fixture(scope="module")
def process():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), initializer=mock_gpu.install) as pool:
        yield pool


def with_card(most_rows, function, *arguments, **options):
    mock_gpu.card = mock_gpu.Card(most_rows)
    try:
        return function(*arguments, **options), mock_gpu.card
    except GpuMemoryError as error:
        return error, mock_gpu.card


@pytest.fixture
def on_gpu(process):
    """Call a function where there is a mock GPU. Return its result or its lack of memory, and what the card did."""

    def call(function, *arguments, most_rows=math.inf, **options):
        return process.submit(with_card, most_rows, function, *arguments, **options).result()

    return call


@pytest.fixture
def colours(colours_run):
    return {"data.path": colours_run.parent / "set", "model.name": "small-cnn", "train.epochs": 1}


@pytest.fixture
def frozen_images(colours, pretrained_resnet):
    return colours | {"model.name": pretrained_resnet, "model.freeze": True, "model.args.size": 32, "train.folds": 2}


def job_of_kind(kind, fixture):
    """Return a job, and inputs to predict."""
    if kind.endswith("HCP"):
        frozen = {"model.name": fixture("pretrained_resnet"), "model.args.depth": None} if kind == "frozen HCP" else {}
        few = {"data.path": fixture("scenes")["data.val_path"], "data.val_path": None, "data.test_path": None}
        job = fixture("scenes") | few | frozen | {"train.folds": 1, "hypotheses.max_side": 80}
        return job, Path(job["data.path"], "JPEGImages/00*")
    if kind.endswith("images"):
        job = (
            fixture("frozen_images") if kind == "frozen images" else fixture("colours") | {"train.augment": "crop-flip"}
        )
        return job, job["data.path"]
    job = fixture("tickets") | {"train.batch_size": 50}
    if kind != "words":
        job |= {"model.name": f"hf:{fixture('encoder')}", "model.args.dim": None, "model.freeze": kind != "encoder"}
    return job, job["data.test_path"]


@pytest.mark.parametrize("kind", ["words", "encoder", "frozen encoder", "images", "frozen images", "HCP", "frozen HCP"])
def test_each_kind_trains_on_a_gpu_and_predicts_there_as_on_the_cpu(kind, on_gpu, request, tmp_path):
    job, inputs = job_of_kind(kind, request.getfixturevalue)
    result, _ = on_gpu(ical_ray.train, job, {"storage": tmp_path, "train.epochs": 1, "train.max_failures": 0})
    assert Run.open_finished(result["run_dir"]).keys()["scaling.use_gpu"] is True

    found, card = on_gpu(ical_ray.predict, result["run_dir"], inputs, top_k=2)
    assert card.operations > 10
    expected = ical_ray.predict(result["run_dir"], inputs, ON_CPU, top_k=2)
    np.testing.assert_allclose(found["top_confidences"].to_pylist(), expected["top_confidences"].to_pylist(), atol=1e-3)


def predict_with_loaded(run, image, keys):
    return ical_ray.load(run, keys).predict([image])[0]["prediction"]


def test_audit_and_evaluate_take_the_gpu_unasked_and_load_only_if_asked(on_gpu, colours, colours_run, tmp_path):
    _, card = on_gpu(ical_ray.audit, colours, {"storage": tmp_path, "train.folds": 2})
    assert card.convolutions
    rows = {"data.path": colours["data.path"]}
    alone, card = on_gpu(ical_ray.evaluate, colours_run, rows)
    assert alone["metrics"]["test_accuracy"] == 1
    _, of_both = on_gpu(ical_ray.evaluate, colours_run, rows, against=colours_run)
    assert of_both.convolutions == 2 * card.convolutions > 0
    assert on_gpu(ical_ray.evaluate, colours_run, rows | ON_CPU)[1].operations == 0

    image = colours["data.path"] / "red/0.png"
    for keys, uses_gpu in ({}, False), ({"scaling.use_gpu": True}, True):
        prediction, card = on_gpu(predict_with_loaded, colours_run, image, keys)
        assert (prediction, card.operations > 0) == ("red", uses_gpu)


def features_of(keys, use_gpu):
    from ical_ray.backends.local import LocalBackend
    from ical_ray.config.given import given_keys
    from ical_ray.io.paths import locate
    from ical_ray.runs.preprocessor import Preprocessor
    from ical_ray.runs.resolved_job import resolve_job

    resolved = resolve_job(given_keys(keys))
    return Preprocessor(locate(keys["storage"])).train_data(resolved, LocalBackend(), use_gpu).arrays["inputs"]


def test_images_reach_the_gpu_decoded_and_give_the_cpus_features(on_gpu, frozen_images, tmp_path):
    found, card = on_gpu(features_of, frozen_images | {"storage": str(tmp_path / "gpu")}, True)
    assert card.blocks == 2 * [["row", "input", "decoded"]]
    _, expected = prepare_locally(frozen_images | {"storage": tmp_path / "cpu"})
    np.testing.assert_allclose(found, expected.arrays["inputs"], atol=1e-5)


def advice_in(error):
    assert isinstance(error, GpuMemoryError)
    key, value = re.search(r"Set ([\w.]+)=(\w+)", str(error)).groups()
    return {key: value}


def test_a_batch_that_is_too_large_is_named_at_once_and_the_advice_works(on_gpu, colours, tmp_path):
    keys = {"storage": tmp_path, "name": "large", "train.batch_size": 20}
    error, card = on_gpu(ical_ray.train, colours, keys, most_rows=15)
    assert str(error).startswith(
        "The GPU ran out of memory in training, at a batch size of 20. "
        "Set train.batch_size=10 or lower, under a new name."
    )
    assert card.convolutions == 1  # so it was not restarted
    with pytest.raises(ical_ray.JobError, match="Choose another name"):
        ical_ray.train(colours, keys | advice_in(error))

    # The 32 training rows are also scored, for `familiarity`. That key may change under one name.
    keys |= advice_in(error) | {"name": "smaller", "scaling.scoring_batch_size": 24}
    error, _ = on_gpu(ical_ray.train, colours, keys, most_rows=15)
    assert "in scoring, at a batch size of 24" in str(error)
    result, _ = on_gpu(ical_ray.train, colours, keys | advice_in(error), most_rows=15)
    assert result["name"] == "smaller"

    error, _ = on_gpu(ical_ray.audit, colours, keys | {"name": "audit", "train.batch_size": 20}, most_rows=15)
    assert advice_in(error) == {"train.batch_size": "10"}


def test_features_and_prediction_name_their_batch_size_too(on_gpu, frozen_images, colours_run, tmp_path):
    keys = frozen_images | {"storage": str(tmp_path), "scaling.scoring_batch_size": 20}
    error, _ = on_gpu(features_of, keys, True, most_rows=15)
    assert advice_in(error) == {"scaling.scoring_batch_size": "10"}
    assert len(on_gpu(features_of, keys | advice_in(error), True, most_rows=15)[0]) == 40

    error, _ = on_gpu(ical_ray.predict, colours_run, keys["data.path"], most_rows=15)
    assert "at a batch size of 256" in str(error)
    found, _ = on_gpu(ical_ray.predict, colours_run, keys["data.path"], {"scaling.scoring_batch_size": 8}, most_rows=15)
    assert len(found) == 40
