"""The cache follows the inputs and each step's settings, and costly steps compute only new rows."""

import csv
import logging
import shutil
from dataclasses import replace

import numpy as np
import pytest

from ical_ray.backends.local import LocalBackend
from ical_ray.config.given import given_keys
from ical_ray.io.paths import locate
from ical_ray.pipelines.cache import StepCache
from ical_ray.pipelines.features import FeatureExtractor
from ical_ray.pipelines.hcp.proposals.proposer import Proposer
from ical_ray.runs.preprocessor import Preprocessor
from ical_ray.runs.resolved_job import resolve_job
from tests.support.samples import TINY_HCP, write_csv, write_scenes, write_tickets


@pytest.fixture
def rows(tmp_path):
    with write_tickets(tmp_path / "all.csv", 700).open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))[1:]


@pytest.fixture
def encoded(monkeypatch):
    """The texts that reach the encoder."""
    texts = []
    extract = FeatureExtractor.__call__

    def counting(self, block, device):
        texts.extend(block["input"].to_pylist())
        return extract(self, block, device)

    monkeypatch.setattr(FeatureExtractor, "__call__", counting)
    return texts


@pytest.fixture
def features_of(encoder, tmp_path):
    def features(rows, storage="runs", **keys):
        path = write_csv(tmp_path / "data.csv", [("text", "label"), *rows])
        job = {"data.path": path, "model.name": f"hf:{encoder}", "model.ngrams": False}
        return arrays_of(job | keys, tmp_path / storage)["inputs"]

    return features


def arrays_of(keys, storage):
    return Preprocessor(locate(storage)).train_data(resolve_job(given_keys(keys)), LocalBackend()).arrays


def test_a_corrected_label_keeps_every_feature_and_writes_nothing(features_of, rows, encoded, tmp_path):
    first = features_of(rows)
    files = sorted((tmp_path / "runs").rglob("*"))
    encoded.clear()
    rows[0][1] = rows[1][1]
    assert np.array_equal(features_of(rows, **{"loss.name": "centre", "train.seed": 3}), first)
    assert not encoded
    assert sorted((tmp_path / "runs").rglob("*")) == files


def test_only_new_and_edited_rows_are_computed_whatever_the_order(features_of, rows, encoded, caplog):
    first = features_of(rows[:690])
    changed = [*rows[690:695], ["help with my parcel please", rows[0][1]], *rows[689:0:-1], *rows[695:]]
    encoded.clear()
    with caplog.at_level(logging.INFO):
        second = features_of(changed)
    assert sorted(encoded) == sorted(text for text, _ in changed[:6] + changed[-5:])
    assert "Computing features for the 11 of 700 rows that are new" in caplog.text
    assert np.array_equal(second[6:-5], first[:0:-1])
    np.testing.assert_allclose(second, features_of(changed, "empty"), atol=1e-5)


def test_rows_come_from_several_earlier_files(features_of, rows, encoded):
    halves = [features_of(rows[:300]), features_of(rows[300:])]
    encoded.clear()
    assert np.array_equal(features_of(rows), np.concatenate(halves))
    assert not encoded


def test_an_encoder_that_has_moved_keeps_its_features(features_of, rows, encoded, encoder, tmp_path):
    first = features_of(rows)
    encoded.clear()
    moved = shutil.copytree(encoder, tmp_path / "moved")
    assert np.array_equal(features_of(rows, **{"model.name": f"hf:{moved}"}), first)
    assert not encoded


def test_streamed_rows_are_reused_too(features_of, rows, encoded):
    first = features_of(rows[:690])
    encoded.clear()
    second = features_of(rows, **{"scaling.stream_above_mb": 0})
    assert len(encoded) == 10
    assert np.array_equal(second.whole()[:690], first)


@pytest.mark.parametrize("keys", [{"data.max_tokens": 3}, {"model.args.pooling": "first"}])
def test_other_settings_share_no_row(features_of, rows, encoded, keys):
    first = features_of(rows)
    encoded.clear()
    assert not np.allclose(features_of(rows, **keys), first)
    assert len(encoded) == len(rows)


@pytest.mark.parametrize(("file", "computed"), [("*/*/000000000000.parquet", 522), ("*/*/hashes", 700)])
def test_what_is_damaged_in_an_earlier_entry_is_computed(features_of, rows, encoded, tmp_path, file, computed):
    features_of(rows[:690])
    (path,) = (tmp_path / "runs/.prepared").glob(file)
    content = bytearray(path.read_bytes())
    content[100:200] = bytes(100)
    path.write_bytes(content)
    encoded.clear()
    second = features_of(rows)
    assert len(encoded) == computed
    np.testing.assert_allclose(second, features_of(rows, "empty"), atol=1e-5)


def test_a_steps_message_is_no_part_of_its_key(tickets, tmp_path):
    resolved = resolve_job(given_keys(tickets))
    (step,) = resolved.steps()

    def folder(**changes):
        return StepCache(locate(tmp_path), replace(step, **changes), resolved.dataset).folder

    assert folder(message="Splitting into words") == folder()
    assert folder(settings=step.settings | {"max_tokens": 41}) != folder()


def test_hcp_proposes_boxes_only_for_new_images(tmp_path, monkeypatch):
    scenes = write_scenes(tmp_path / "scenes", 60)
    keys = TINY_HCP | {"data.path": scenes}
    fewer = shutil.copytree(scenes, tmp_path / "fewer")
    for file in fewer.glob("*/00[12].*"):
        file.unlink()
    arrays_of(keys | {"data.path": fewer}, tmp_path / "runs")
    fresh = arrays_of(keys, tmp_path / "empty")["boxes"]

    images = []
    propose = Proposer.__call__
    monkeypatch.setattr(Proposer, "__call__", lambda self, image: images.append(image) or propose(self, image))
    assert np.array_equal(arrays_of(keys, tmp_path / "runs")["boxes"], fresh)
    assert len(images) == 2
