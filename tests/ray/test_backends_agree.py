"""The two backends end in the same result bit for bit, share the cache, and resume each other's runs."""

import logging
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import ical_ray
from ical_ray.backends.local import LocalBackend
from ical_ray.backends.ray.backend import RayBackend
from ical_ray.config.given import given_keys
from ical_ray.io.paths import locate
from ical_ray.pipelines.shards import Shards, table_of
from ical_ray.runs.preprocessor import Preprocessor
from ical_ray.runs.resolved_job import resolve_job
from tests.support.commands import check_equal, check_tracked_once
from tests.support.gate import LAMBDA
from tests.support.samples import write_tickets

pytestmark = pytest.mark.usefixtures("cluster")
BACKENDS = {"local": LocalBackend, "ray": RayBackend}
STREAMED = {"scaling.stream_above_mb": 0}
KINDS = ["words", "images", "frozen HCP", "streamed words", "streamed encoder", "streamed crops"]


def keys_of_kind(kind, request, folder):
    fixture = request.getfixturevalue

    def texts(rows):
        return {"data.path": str(write_tickets(folder / "tickets.csv", rows))}

    match kind:
        case "words":  # three blocks
            return texts(9000) | {"model.name": "cnn-rand"}
        case "images":
            return {"data.name": "digits", "train.batch_size": 128}
        case "frozen HCP":
            frozen = {"model.name": fixture("pretrained_resnet"), "model.args.depth": None}
            return fixture("scenes") | frozen | {"hypotheses.clusters": 3}
        case "streamed words":
            return fixture("tickets") | STREAMED
        case "streamed encoder":  # three blocks
            return texts(1100) | {"model.name": f"hf:{fixture('encoder')}"} | STREAMED
        case "streamed crops":
            return fixture("scenes") | STREAMED | {"hypotheses.mode": "crops", "hypotheses.clusters": 2}


@dataclass
class Preprocessed:
    """A job, and by the name of each backend what that made of it in a storage of its own."""

    keys: dict
    storages: dict
    data: dict


@pytest.fixture(scope="module")
def preprocessed(request, tmp_path_factory):
    """A function that preprocesses each kind of job once."""
    done = {}

    def preprocess(kind):
        if kind not in done:
            folder = tmp_path_factory.mktemp("backends")
            keys = keys_of_kind(kind, request, folder)
            storages = {name: folder / name for name in BACKENDS}
            data = {name: train_data(keys, storages[name], name) for name in BACKENDS}
            done[kind] = Preprocessed(keys, storages, data)
        return done[kind]

    return preprocess


def train_data(keys, storage, backend):
    return Preprocessor(locate(storage)).train_data(resolve_job(given_keys(keys)), BACKENDS[backend]())


def contents(array):
    """Return the rows of an array as bytes, whether it is held, streamed, or a column of files."""
    if isinstance(array, Shards):
        return array.cells(np.arange(len(array))).to_pylist()
    return array.to_pylist() if isinstance(array, pa.Array) else [row.tobytes() for row in array]


def cached_files(storage):
    return {path: path.stat().st_mtime_ns for path in Path(storage, ".prepared").rglob("*")}


@pytest.mark.parametrize("kind", KINDS)
def test_both_preprocess_to_the_same_bits(preprocessed, kind):
    local = preprocessed(kind).data["local"]
    on_ray = preprocessed(kind).data["ray"]
    assert local.is_streamed == on_ray.is_streamed == kind.startswith("streamed")
    assert on_ray.config == local.config
    assert on_ray.arrays.keys() == local.arrays.keys()
    for name, array in local.arrays.items():
        assert contents(on_ray.arrays[name]) == contents(array), name
    np.testing.assert_array_equal(on_ray.renumber, local.renumber)
    np.testing.assert_array_equal(on_ray.is_alive, local.is_alive)


@pytest.mark.parametrize("kind", KINDS)
def test_each_uses_the_others_cache(preprocessed, kind):
    job = preprocessed(kind)
    for writer, reader in ("local", "ray"), ("ray", "local"):
        before = cached_files(job.storages[writer])
        assert train_data(job.keys, job.storages[writer], reader).config == job.data[writer].config
        assert cached_files(job.storages[writer]) == before


@pytest.mark.parametrize("kind", ["streamed encoder", "streamed crops"])
def test_ray_data_reads_windows_of_streamed_rows_in_their_order(preprocessed, kind):
    data = preprocessed(kind).data["ray"]
    in_files = {name: array for name, array in data.arrays.items() if isinstance(array, Shards)}
    read = partial(table_of, in_files)
    windows = np.array_split(np.random.default_rng(0).permutation(data.split.train), 5)
    assert list(data.map_windows(read, windows)) == [read(window) for window in windows]


@pytest.mark.parametrize(("kind", "first", "second"), [("images", "ray", "local"), ("streamed words", "local", "ray")])
def test_a_run_that_is_interrupted_resumes_on_the_other_and_ends_as_an_unbroken_one(
    preprocessed, gate, caplog, kind, first, second
):
    """Ray takes the first epoch in one case, and the second in the other. Two threads round otherwise than one."""
    job = preprocessed(kind)
    keys = job.keys | LAMBDA | {"train.epochs": 2, "train.max_failures": 0, "scaling.cpus_per_worker": 2}
    unbroken = ical_ray.train(keys, {"storage": job.storages["local"], "scaling.backend": "local"})

    keys |= gate.keys | {"storage": job.storages[first], "name": "interrupted"}
    gate.fail_once_at(16)  # in the second epoch
    with pytest.raises(ical_ray.TrainingError, match=r"after 0 restarts \(train.max_failures\).*The gate fails"):
        ical_ray.train(keys, {"scaling.backend": first})
    caplog.set_level(logging.INFO, "ical_ray")
    resumed = ical_ray.train(keys, {"scaling.backend": second})
    assert "Going on from step" in caplog.text
    assert "will differ" not in caplog.text
    assert resumed["backend"] == second
    check_equal(resumed, unbroken)
    check_tracked_once(resumed)


def test_a_step_that_fails_on_ray_is_reported_by_its_own_words(tmp_path):
    resolved = resolve_job(given_keys({"data.name": "digits"}))
    inputs = pa.array([b"no image"] * len(resolved.dataset.labels), resolved.dataset.inputs.type)
    damaged = replace(resolved, dataset=replace(resolved.dataset, inputs=inputs))
    with pytest.raises(ical_ray.JobError, match="Cannot read some bytes as an image"):
        Preprocessor(locate(tmp_path)).train_data(damaged, RayBackend())
