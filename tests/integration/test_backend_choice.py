"""Which backend a job gets, and what the local one leaves of its caller's process."""

import json
import logging
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch

import ical_ray
from ical_ray.backends import choice
from ical_ray.backends.local import LocalBackend
from ical_ray.backends.placement import Placement
from ical_ray.config.given import given_keys
from ical_ray.config.job import Scaling
from ical_ray.io.paths import locate
from ical_ray.runs.preprocessor import Preprocessor
from ical_ray.runs.resolved_job import resolve_job


@pytest.fixture
def reason(tickets, tmp_path, monkeypatch):
    """Why `auto` would take Ray for the tickets with other keys, on a machine of two cores and these GPUs."""

    def reason_for(keys=None, gpus=0):
        monkeypatch.setattr(choice, "this_machine", lambda: {"CPU": 2, "GPU": gpus})
        resolved = resolve_job(given_keys(tickets, keys))
        return choice.reason_to_train_on_ray(resolved, Preprocessor(locate(tmp_path)))

    return reason_for


def test_one_worker_on_this_machine_has_no_reason_for_ray(reason, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "local")
    assert reason() is None
    assert reason(gpus=1) is None
    assert reason({"scaling.workers": 1}, gpus=2) is None
    assert reason({"scaling.use_gpu": False}, gpus=2) is None


def test_each_reason_for_ray(reason, monkeypatch):
    assert reason({"scaling.workers": 2}) == "there are 2 workers"
    assert reason(gpus=2) == "this machine has 2 GPUs"
    assert reason({"scaling.stream_above_mb": 0}) == "the data is streamed"
    monkeypatch.setenv("RAY_ADDRESS", "head:6379")
    assert reason() == "RAY_ADDRESS names a cluster"


def test_much_text_goes_to_ray_until_it_is_cached(reason, tickets, tmp_path, monkeypatch):
    monkeypatch.setattr(choice, "TOKENISING_BYTES_FOR_RAY", 1000)
    assert "quicker to prepare with Ray Data" in reason()
    Preprocessor(locate(tmp_path)).train_data(resolve_job(given_keys(tickets)), LocalBackend())
    assert reason() is None


@pytest.mark.parametrize(
    ("keys", "gpus", "on_ray"),
    [
        ({}, 0, False),
        ({"scaling.workers": 2}, 0, False),
        ({"scaling.use_gpu": False}, 1, False),
        ({}, 1, True),
        ({"scaling.backend": "ray"}, 0, True),
        ({"scaling.stream_above_mb": 0}, 0, True),
    ],
)
def test_a_study_preprocesses_on_ray_data_only_for_a_reason(tickets, tmp_path, monkeypatch, keys, gpus, on_ray):
    monkeypatch.setattr(choice, "this_machine", lambda: {"CPU": 2, "GPU": gpus})
    assert choice.prepares_on_ray(resolve_job(given_keys(tickets, keys)), Preprocessor(locate(tmp_path))) is on_ray


@pytest.mark.parametrize(
    ("keys", "placement", "is_warned"),
    [
        ({"train.batch_size": 50}, Placement(2, False, 1), True),
        ({"train.batch_size": 3200}, Placement(4, False, 1), True),
        ({"train.batch_size": 3200}, Placement(2, False, 1), False),
        ({"train.batch_size": 50}, Placement(1, False, 2), False),
        ({"train.batch_size": 50}, Placement(2, True, 1), False),
    ],
)
def test_workers_that_will_not_pay_get_a_warning(tickets, caplog, keys, placement, is_warned):
    choice.warn_if_workers_will_not_pay(resolve_job(given_keys(tickets, keys)), placement)
    assert ("Leave scaling.workers out" in caplog.text) is is_warned


def test_workers_pay_for_images_and_for_long_texts(tmp_path, caplog):
    reviews = tmp_path / "reviews.csv"
    reviews.write_text("text,label\n" + "".join(f"{f'word {row} ' * 100},{'ab'[row % 2]}\n" for row in range(40)))
    for keys in {"data.name": "digits", "model.name": "resnet-20"}, {"data.path": reviews, "model.name": "cnn-rand"}:
        choice.warn_if_workers_will_not_pay(resolve_job(given_keys(keys)), Placement(2, False, 1))
    assert "scaling.workers" not in caplog.text


def test_many_rows_are_predicted_on_ray_unless_one_worker_is_asked_for(monkeypatch):
    monkeypatch.setattr(choice, "this_machine", lambda: {"CPU": 2, "GPU": 0})
    assert choice.reason_to_predict_on_ray(Scaling(), 10**6, None) is None
    assert choice.reason_to_predict_on_ray(Scaling(), 99, 100) is None
    assert choice.reason_to_predict_on_ray(Scaling(), 100, 100) == "100 rows are quicker with Ray Data"
    assert choice.reason_to_predict_on_ray(Scaling(workers=1), 100, 100) is None


def test_the_local_backend_refuses_several_workers(tickets, tmp_path):
    with pytest.raises(ical_ray.JobError, match=r"scaling.backend=local has one worker, and scaling.workers is 2"):
        ical_ray.train(tickets, {"storage": tmp_path, "scaling.backend": "local", "scaling.workers": 2})
    assert not list(tmp_path.iterdir())


def test_local_training_leaves_the_callers_torch_as_it_was(tickets, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("RAY_ADDRESS", "head:6379")  # the key wins over it
    threads = torch.get_num_threads()
    generator = torch.get_rng_state()
    with torch.no_grad(), caplog.at_level(logging.INFO):
        result = ical_ray.train(tickets, {"storage": tmp_path, "scaling.backend": "local"})
    assert (result["backend"], result["metrics"]["test_accuracy"] > 0.9) == ("local", True)
    assert "Backend: local" in caplog.text
    assert torch.get_num_threads() == threads
    assert torch.equal(torch.get_rng_state(), generator)


@contextmanager
def float64_by_default():
    torch.set_default_dtype(torch.float64)
    try:
        yield
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


def trained_weights(tickets, storage):
    result = ical_ray.train(tickets, {"storage": storage, "scaling.cpus_per_worker": 1})
    return Path(result["run_dir"], "model.safetensors").read_bytes()


def test_the_callers_torch_modes_and_other_runs_do_not_change_a_run(tickets, tmp_path):
    expected = trained_weights(tickets, tmp_path)
    with float64_by_default(), torch.inference_mode(), torch.autocast("cpu"):
        assert trained_weights(tickets, tmp_path) == expected
        assert torch.is_inference_mode_enabled()
    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(trained_weights, [tickets] * 2, [tmp_path] * 2)) == [expected] * 2


def test_a_failure_is_named_with_its_type(tickets, tmp_path, monkeypatch):
    monkeypatch.setattr("ical_ray.workflows.train.train_worker", lambda *arguments, channel: {}["width"])
    with pytest.raises(ical_ray.TrainingError, match=r"max_failures\): KeyError: 'width'"):
        ical_ray.train(tickets, {"storage": tmp_path})


def test_train_and_predict_never_import_ray(tickets, tmp_path):
    script = """
import json, sys
import ical_ray
keys = json.loads(sys.argv[1])
result = ical_ray.train(keys)
assert result["backend"] == "local" and result["model_uri"] and result["report"]
assert len(ical_ray.predict(result["run_dir"], keys["data.test_path"])) == 30
assert not [name for name in sys.modules if name.partition(".")[0] == "ray"]
"""
    subprocess.run([sys.executable, "-c", script, json.dumps(tickets | {"storage": str(tmp_path)})], check=True)
