"""One cluster with Ray's logical GPUs: a head whose card torch cannot use, and a node whose card is a mock."""

import gc
import logging
import os
from dataclasses import replace

import numpy as np
import pytest
import ray
from ray.cluster_utils import Cluster
from ray.util.placement_group import placement_group, remove_placement_group

import ical_ray
from ical_ray.backends.ray.backend import RayBackend
from ical_ray.backends.ray.shared_data import SharedData
from ical_ray.config.given import given_keys
from ical_ray.config.job import Scaling
from ical_ray.errors import GpuMemoryError
from ical_ray.io.paths import locate
from ical_ray.runs.preprocessor import Preprocessor
from ical_ray.runs.resolved_job import resolve_job
from ical_ray.studies.folder import Study
from tests.support import mock_gpu_node
from tests.support.commands import ROOT, wait_until
from tests.support.samples import begin_locally, prepare_locally


@pytest.fixture(autouse=True)
def disconnected():
    """This module keeps its connection from one test to the next."""


@pytest.fixture(scope="module")
def cluster():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUDA_VISIBLE_DEVICES", "99")  # so that a real card does not work either
        patch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
        head = {"num_cpus": 2, "num_gpus": 1, "include_dashboard": False}
        cluster = Cluster(initialize_head=True, head_node_args=head)
        ray.init(address=cluster.address, runtime_env=mock_gpu_node.RUNTIME_ENV)
        yield cluster
        ray.shutdown()
        cluster.shutdown()


@pytest.fixture(scope="module")
def working_node(cluster):
    return cluster.add_node(num_cpus=2, num_gpus=1, env_vars={mock_gpu_node.VARIABLE: "20"})


@pytest.fixture
def colours(colours_run, tmp_path, caplog):
    caplog.set_level(logging.INFO, "ical_ray")
    keys = {"train.epochs": 1, "scaling.scoring_batch_size": 8, "storage": tmp_path}
    return keys | {"data.path": colours_run.parent / "set", "model.name": "small-cnn"}


def test_a_card_that_torch_cannot_use_is_found_out_while_other_work_holds_it(cluster, tmp_path, caplog):
    other_work = placement_group([{"CPU": 2, "GPU": 1}])
    ray.get(other_work.ready())
    assert not RayBackend().place(Scaling(), locate(tmp_path)).use_gpu
    assert "Using the CPUs, since torch cannot use the GPUs that Ray counts on" in caplog.text
    with pytest.raises(ical_ray.JobError, match=r"scaling.use_gpu is true, but torch cannot use the GPUs .* \(\w+"):
        RayBackend().place(Scaling(use_gpu=True, wait_minutes=5), locate(tmp_path))
    remove_placement_group(other_work)


def test_prediction_takes_the_card_that_works(working_node, colours_run, colours, caplog):
    images = colours["data.path"]
    wait_until(lambda: ray.available_resources().get("GPU") == 2)
    with pytest.raises(GpuMemoryError, match=r"Set scaling.scoring_batch_size=128 or lower"):
        ical_ray.predict(colours_run, images)
    wait_until(lambda: ray.available_resources().get("GPU") == 2)
    found = ical_ray.predict(colours_run, images, {"scaling.scoring_batch_size": 8})
    assert "Leaving some GPUs out" in caplog.text
    assert "Predicting on 1 GPU" in caplog.text
    expected = ical_ray.predict(colours_run, images, {"scaling.backend": "local", "scaling.use_gpu": False})
    assert found["prediction"] == expected["prediction"]
    np.testing.assert_allclose(found["confidence"], expected["confidence"], atol=1e-5)


def test_prediction_does_not_wait_for_cards_that_other_work_holds(working_node):
    other_work = placement_group([{"GPU": 1}] * 2)
    ray.get(other_work.ready())
    wait_until(lambda: not ray.available_resources().get("GPU"))
    assert RayBackend()._place_on_gpus(Scaling()) is None
    assert RayBackend()._place_on_gpus(Scaling(use_gpu=True)).workers == 1
    remove_placement_group(other_work)


def test_ray_train_keeps_off_the_node_whose_card_does_not_work(working_node, tickets, tmp_path):
    """The worker takes no card, since its process group would need NCCL. Ray would else prefer the driver's node."""
    backend = RayBackend()
    placement = backend.place(Scaling(), locate(tmp_path))
    assert (placement.use_gpu, placement.avoided_nodes) == (True, (ray.get_runtime_context().get_node_id(),))

    def note_node(job, data, run, group):
        run.write("node", ray.get_runtime_context().get_node_id().encode())

    job, data, run = begin_locally(tickets | {"storage": tmp_path})
    backend.fit(job, data, run, replace(placement, use_gpu=False), note_node)
    assert run.read("node").decode() == working_node.node_id


def test_small_trials_share_that_card_and_their_data_is_freed(working_node, colours, caplog, monkeypatch):
    shared = []
    release = SharedData.release

    def noting(data):
        shared.append(data.references.arrays["inputs"].hex())
        release(data)

    monkeypatch.setattr(SharedData, "release", noting)
    arms = {"fits": {"train.batch_size": 16}, "too large": {"train.batch_size": 32}}
    result = ical_ray.compare(colours, {"compare.arms": arms, "compare.folds": 1, "compare.seeds": 1})
    assert "Each trial trains on 1 worker with 1 CPU and 1/2 of a GPU, 2 at a time" in caplog.text
    fits, too_large = Study(locate(result["run_dir"])).trials()
    assert fits.finished
    assert fits.keys()["scaling.use_gpu"] is True
    assert "at a batch size of 32. Set train.batch_size=16" in too_large.failure["error"]
    assert "scaling.trials_at_once=1" in too_large.failure["error"]
    assert "restarted" not in caplog.text

    assert len(set(shared)) == 1

    def is_freed():
        gc.collect()
        return shared[0] not in ray._private.worker.global_worker.core_worker.get_all_reference_counts()

    wait_until(is_freed, 30)


def test_a_search_on_features_from_that_card_stays_on_the_cpus(working_node, colours, pretrained_resnet, caplog):
    job = colours | {"model.name": pretrained_resnet, "model.freeze": True, "model.args.size": 32, "train.folds": 2}
    space = {"job": job, "space": {"train.learning_rate": {"choice": [0.01, 0.02]}}}
    result = ical_ray.tune(space, {"scaling.trials_at_once": 1})
    assert "Each trial trains on 1 worker with 1 CPU, 1 at a time" in caplog.text
    assert "will differ" not in caplog.text
    study = Study(locate(result["run_dir"]))
    assert {run.keys()["scaling.use_gpu"] for run in (study.winner, *study.trials())} == {False}
    assert study.winner.history() == study.trial(result["best_trial"]).history()

    _, cached = prepare_locally(job)
    _, of_the_cpu = prepare_locally(job | {"storage": job["storage"] / "cpu"})
    np.testing.assert_allclose(cached.arrays["inputs"], of_the_cpu.arrays["inputs"], atol=1e-5)


def test_preprocessing_does_not_wait_for_a_node_that_only_the_fit_needs(cluster, working_node, tickets, tmp_path):
    backend = RayBackend()
    placement = backend.place(Scaling(wait_minutes=0), locate(tmp_path))
    assert placement.use_gpu
    cluster.remove_node(working_node)
    data = Preprocessor(locate(tmp_path)).train_data(resolve_job(given_keys(tickets)), backend, placement.use_gpu)
    assert len(data.arrays["inputs"]) == 152
