"""One contract for every kind of storage: on each, `train`, `compare` and `tune` finish, resume and repeat."""

import logging

import pytest
from mlflow import MlflowClient

import ical_ray
from ical_ray.io.paths import locate
from ical_ray.runs.folder import FILES, Run
from ical_ray.studies.folder import Study
from tests.support.buckets import gcs_bucket, s3_bucket
from tests.support.commands import check_equal, check_tracked_once
from tests.support.gate import LAMBDA, after_epoch
from tests.support.nfs import nfs_mount

FAILING_STEP = after_epoch(2)


@pytest.fixture(scope="module", params=["disk", "s3", "gcs", "nfs"])
def storage(request, cluster, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    name = "my runs #1 é"
    if request.param == "disk":
        yield str(folder / name)
    elif request.param == "nfs":
        with nfs_mount(folder) as mount:
            yield str(mount / name)
    else:
        with {"s3": s3_bucket, "gcs": gcs_bucket}[request.param]() as uri_of:
            yield uri_of(name)


@pytest.fixture(scope="module")
def job(tickets, tmp_path_factory):
    tracker = f"sqlite:///{tmp_path_factory.mktemp('tracker')}/mlflow.db"
    scaling = {"scaling.cpus_per_worker": 1, "scaling.use_gpu": "false"}
    return tickets | LAMBDA | scaling | {"train.epochs": 4, "train.max_failures": 0, "tracking.uri": tracker}


@pytest.fixture(scope="module")
def unbroken(job, tmp_path_factory):
    return ical_ray.train(job, {"storage": tmp_path_factory.mktemp("unbroken"), "scaling.backend": "local"})


@pytest.fixture
def keys(job, storage, gate, caplog):
    """The first worker to reach the third epoch fails there, which leaves a checkpoint and work to resume."""
    caplog.set_level(logging.INFO, "ical_ray")
    gate.fail_once_at(FAILING_STEP)
    return job | gate.keys | {"storage": storage}


def listed(storage, name):
    (row,) = [row for row in ical_ray.list_runs({"storage": storage})["runs"] if row["name"] == name]
    return row["kind"], row["state"]


def children_of(result):
    client = MlflowClient(result["tracking_uri"])
    children = client.search_runs(["1"], f"tags.`mlflow.parentRunId` = '{result['run_id']}'")
    return [child.info.status for child in children]


def logits_of(run):
    return run.predictions("val")[0].tolist()


def test_train(keys, storage, unbroken, caplog, request):
    kind = request.node.callspec.id
    name = f"né-{kind}"  # all kinds share one tracker
    keys |= {"name": name, "scaling.backend": "local"}
    with pytest.raises(ical_ray.TrainingError, match=f"at step {FAILING_STEP}"):
        ical_ray.train(keys)
    assert listed(storage, name) == ("train", "unfinished")

    # On NFS, the worker must be another machine than the driver, which has now asked for the result too early.
    result = ical_ray.train(keys | {"scaling.backend": "ray" if kind == "nfs" else "local"})
    assert "Going on from step 22 of 44" in caplog.text
    check_equal(result, unbroken)
    check_tracked_once(result)
    run = Run.open_finished(result["run_dir"])
    assert run.folder.names() == sorted(FILES)
    assert run.snapshots().keys() == {"epoch-1", "epoch-2", "epoch-4", "kept"}
    assert listed(storage, name) == ("train", "finished")

    assert ical_ray.train(keys) == result
    assert ical_ray.evaluate(result["run_dir"])["metrics"]["test_accuracy"] == result["metrics"]["test_accuracy"]
    assert not [entry for entry in locate(storage).entries() if entry.base_name.startswith(".lease")]


def test_compare(keys, storage, unbroken):
    arms = {"compare.arms": {"ical": {}, "stronger": {"loss.lambda": 1}}, "compare.seeds": 2}
    keys |= arms | {"name": "arms", "scaling.trials_at_once": 1, "train.checkpoint_minutes": 1e-6}
    first = ical_ray.compare(keys)
    study = Study(locate(first["run_dir"]))
    assert [trial.status for trial in study.trials()] == ["failed", "finished", "finished", "finished"]
    assert study.trial(1).failure["error"].endswith(f"RuntimeError: The gate fails at step {FAILING_STEP}")
    assert study.trial(1).checkpoints.names()
    assert listed(storage, "arms") == ("compare", "unfinished")

    result = ical_ray.compare(keys)
    assert [arm["status"] for arm in result["arms"]] == ["finished", "finished"]
    assert logits_of(study.trial(1)) == logits_of(Run.open_finished(unbroken["run_dir"]))
    assert not any(trial.checkpoints.names() for trial in study.trials())
    assert children_of(result) == ["FINISHED"] * 4
    assert listed(storage, "arms") == ("compare", "finished")
    assert ical_ray.compare(keys) == result


def test_tune(keys, storage, unbroken):
    """The trial that fails is the best. Once it is resumed, it displaces the first winner, whose files it replaces."""
    rate = Run.open_finished(unbroken["run_dir"]).keys()["train.learning_rate"]
    space = {"space": {"train.learning_rate": {"grid": [rate, 1e-9]}}}
    keys |= {"name": "search", "scaling.trials_at_once": 1, "tune.trials": 2, "tune.early_stopping": False}
    first = ical_ray.tune(space, keys)
    assert [trial["status"] for trial in first["trials"]] == ["failed", "finished"]
    assert first["best_trial"] == "0002"

    result = ical_ray.tune(space, keys)
    assert [trial["status"] for trial in result["trials"]] == ["finished", "finished"]
    assert result["best_trial"] == "0001"
    check_equal(result, unbroken)
    assert children_of(result) == ["FINISHED"] * 2
    assert listed(storage, "search") == ("tune", "finished")
    assert ical_ray.tune(space, keys) == result
