"""Deep, many-paged and large images, from a job to its predictions."""

import base64
import io
import json
import re
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import ical_ray
from ical_ray.config.given import given_keys
from ical_ray.data.image.decoding import FIRST_DECODING
from ical_ray.pipelines.registry import parse_model_config
from ical_ray.report.of_run import write_run_report
from ical_ray.runs.resolved_job import resolve_job
from tests.support.deep_images import SIDE, between, png_16, saved
from tests.support.samples import TINY_HCP, prepare_locally, read, train_locally, write_scenes


@pytest.fixture
def scans(tmp_path):
    """A job on 12-bit images whose two classes differ in brightness alone."""
    rng = np.random.default_rng(0)
    for name, level in ("dim", 1100), ("bright", 1200):
        (folder := tmp_path / "scans" / name).mkdir(parents=True)
        for row in range(20):
            (folder / f"{row}.png").write_bytes(saved(rng.integers(level, level + 40, (SIDE, SIDE), "u2"), "PNG"))
    return {"data.path": tmp_path / "scans", "model.name": "small-cnn", "train.epochs": 8, "storage": tmp_path / "runs"}


def test_a_model_stores_its_window_and_predicts_as_it_was_scored(scans):
    run, dataset = train_locally(scans), read(scans["data.path"])
    assert run.result()["metrics"]["test_accuracy"] == 1
    stored = json.loads((run.folder / "model.json").read())
    assert stored["inputs"]["decoding"] == {"version": 2, "window": [1100, 1239]}
    files = dataset.inputs.take(run.rows("test")).to_pylist()
    opened = [Image.open(io.BytesIO(content)) for content in files]
    for inputs in files, opened, [np.asarray(image) for image in opened]:
        np.testing.assert_allclose(
            ical_ray.load(run.folder.local).logits(inputs), run.predictions("test")[0], atol=1e-4
        )
    del stored["inputs"]["decoding"]
    assert parse_model_config(stored).inputs.decoding == FIRST_DECODING


def test_held_out_rows_do_not_reach_the_window(scans, tmp_path):
    for key in "val", "test":
        (tmp_path / key / "dim").mkdir(parents=True)
        (tmp_path / key / "dim/0.png").write_bytes(saved(between(0, 60_000, "u2"), "PNG"))
        scans[f"data.{key}_path"] = tmp_path / key
    assert resolve_job(given_keys(scans)).pipeline.config.inputs.decoding.window == (1100, 1239)


def test_a_stored_job_keeps_the_first_rule(scans):
    resolved, data = prepare_locally(scans | {"data.rules_version": 1})
    assert resolved.pipeline.config.inputs.decoding == FIRST_DECODING
    assert np.unique(data.arrays["inputs"]).tolist() == [4]


@pytest.fixture
def deep_scenes(tmp_path):
    folder = write_scenes(tmp_path / "scenes", 24)
    for file in (folder / "JPEGImages").iterdir():
        file.write_bytes(png_16(1024 + np.asarray(Image.open(file)).astype(int)))
    return TINY_HCP | {"data.path": folder, "train.epochs": 1, "hypotheses.count": 4, "storage": tmp_path / "runs"}


def test_every_cached_step_is_keyed_by_the_rule(scans, deep_scenes):
    for keys in scans, deep_scenes | {"hypotheses.mode": "crops"}:
        old, new = (resolve_job(given_keys(keys | {"data.rules_version": n})).steps() for n in (1, 2))
        assert all(json.dumps(a.settings) != json.dumps(b.settings) for a, b in zip(old, new, strict=True))


def test_hcp_and_its_report_decode_by_the_stored_rule(deep_scenes):
    run, dataset = train_locally(deep_scenes), read(deep_scenes["data.path"])
    files = dataset.inputs.take(run.rows("test"))
    np.testing.assert_allclose(ical_ray.load(run.folder.local).logits(files), run.predictions("test")[0], atol=1e-4)
    write_run_report(run, dataset)
    shown = re.findall(r"data:image/jpeg;base64,([\w+/=]+)", (run.folder / "report.html").read().decode())
    assert max(np.ptp(np.asarray(Image.open(io.BytesIO(base64.b64decode(text))))) for text in shown) > 200


def test_further_pages_are_counted_in_one_warning(scans, tmp_path, caplog):
    run = train_locally(scans | {"train.epochs": 1})
    pages = {"save_all": True, "append_images": [Image.new("L", (SIDE, SIDE), 9)]}
    for row in range(40):
        (scans["data.path"] / f"dim/stack{row}.tif").write_bytes(saved(between(0, row, "u1"), **pages))
    (scans["data.path"] / "dim/film.gif").write_bytes(saved(between(0, 99, "u1"), "GIF", **pages))
    (scans["data.path"] / "dim/preview.tif").write_bytes(saved(between(0, 98, "u1"), tiffinfo={254: 1}, **pages))
    inspected = ical_ray.inspect({"data.path": scans["data.path"]})["warnings"]
    resolved = resolve_job(given_keys(scans)).warnings.as_list()
    caplog.clear()
    ical_ray.predict(run.folder.local, scans["data.path"])
    for warnings in inspected, resolved, caplog.messages:
        (warning,) = [message for message in warnings if "further pages" in message]
        assert warning.startswith("41 images have")
        assert "film.gif" in warning


# Prints how many bytes checking some copies of a file adds to the process's peak.
CHECKING = """
import re, sys
from ical_ray.data.readers.cells import loaded_images
from ical_ray.io.paths import locate
def peak():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
file, before = locate(sys.argv[1]), peak()
assert all(isinstance(content, bytes) for content in loaded_images([file] * 6, file))
print(peak() - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_checking_large_images_takes_the_memory_of_one(tmp_path):
    Image.new("L", (9000, 9000)).save(tmp_path / "large.png", compress_level=1)
    done = subprocess.run([sys.executable, "-c", CHECKING, tmp_path / "large.png"], capture_output=True, check=True)
    assert int(done.stdout) < 2 * 9000**2
