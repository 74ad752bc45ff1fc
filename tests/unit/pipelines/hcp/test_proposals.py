"""The generators, and the choice of boxes to train on."""

import gzip
import io
import pickle
import shutil

import numpy as np
import pytest
from PIL import Image

from ical_ray.data.image.images import decode_whole
from ical_ray.errors import JobError
from ical_ray.pipelines.hcp.proposals import bing, random_crops
from ical_ray.pipelines.hcp.proposals.edgeboxes import gradient_edges
from ical_ray.pipelines.hcp.proposals.grid import grid_boxes
from ical_ray.pipelines.hcp.proposals.model_files import model_files
from ical_ray.pipelines.hcp.proposals.proposer import Proposer, extent
from ical_ray.pipelines.hcp.proposals.selection import overlaps, select
from tests.support.samples import completed_job


def files_for(generator, **keys):
    keys = {f"hypotheses.{key}": str(value) for key, value in (keys | {"generator": generator}).items()}
    return model_files(completed_job(keys, "image", "multi-label").hypotheses)


@pytest.fixture
def proposer(request):
    def make(generator, count):
        keys = {"model_dir": request.getfixturevalue("real_data") / "proposals/bing"} if generator == "bing" else {}
        return Proposer(generator, count, files_for(generator, **keys))

    return make


def square_on_grey():
    image = np.full((200, 300, 3), 128, np.uint8)
    image[40:120, 150:250] = 220, 30, 30
    return image


def test_edgeboxes_best_box_is_the_one_object(proposer):
    image = square_on_grey()
    best = proposer("edgeboxes", 50)(image)[1:2] * extent(image)
    assert overlaps(best, np.array([[150, 40, 250, 120]])) > 0.8


@pytest.mark.parametrize(("count", "grids"), [(1, 1), (4, 1), (5, 2), (91, 6), (100, 6)])
def test_the_fixed_boxes_are_whole_grids_that_each_cover_the_image_once(count, grids):
    boxes = grid_boxes(count)
    points = np.random.default_rng(0).random((200, 1, 2))
    is_inside = ((boxes[:, :2] <= points) & (points < boxes[:, 2:])).all(axis=2)
    assert (is_inside.sum(axis=1) == grids).all()


@pytest.mark.parametrize("generator", ["grid", "edgeboxes", "bing", "gaussian", "uniform"])
@pytest.mark.parametrize(("mode", "size"), [("RGB", (300, 200)), ("L", (300, 200)), ("RGB", (1, 1)), ("P", (4000, 3))])
def test_a_blank_tiny_or_grey_image_gets_boxes_and_nothing_is_printed(proposer, capfd, generator, mode, size):
    Image.new(mode, size, 77).save(file := io.BytesIO(), "PNG")
    image, original = decode_whole(file.getvalue(), 500)
    boxes = proposer(generator, 30)(image)
    assert (original, boxes.shape, boxes[0].tolist()) == (size, (31, 4), [0, 0, 1, 1])
    assert boxes.min() >= 0
    assert boxes.max() <= 1
    assert (boxes[:, 2:] > boxes[:, :2]).all()
    np.testing.assert_array_equal(boxes, proposer(generator, 30)(image))
    assert len(select(boxes[1:] * extent(image), 10)) <= 10
    assert capfd.readouterr() == ("", "")


def test_an_even_ramp_has_few_edges():
    ramp = np.broadcast_to(100 + np.arange(375)[:, None, None] // 2, (375, 500, 3)).astype(np.uint8)
    assert (gradient_edges(ramp)[0] > 0.1).mean() < 0.1


def test_sixteen_bits_give_the_eight_bit_image():
    grey = square_on_grey()[..., 0]
    Image.fromarray(grey.astype(np.uint16) * 257).save(file := io.BytesIO(), "PNG")
    np.testing.assert_array_equal(decode_whole(file.getvalue(), 500)[0], decode_whole(grey, 500)[0])


def test_a_copy_of_a_proposer_outlives_it(proposer):
    expected, copy = proposer("bing", 20)(square_on_grey()), pickle.dumps(proposer("bing", 20))
    np.testing.assert_array_equal(pickle.loads(copy)(square_on_grey()), expected)


def test_random_crops_follow_their_distributions():
    image = np.zeros((3000, 4000, 3), np.uint8)
    for generate, mean_aspect, mean_scale in [
        (random_crops.uniform_crops, -0.085, 0.511),
        (random_crops.gaussian_crops, -0.19, 0.368),  # the mean of the Gaussian, cut off at a scale of zero
    ]:
        width, height = np.diff(generate(image, 20_000).reshape(-1, 2, 2), axis=1)[:, 0].T
        assert np.log2(width / height).mean() == pytest.approx(mean_aspect, abs=0.03)
        assert np.sqrt(width * height / 12e6).mean() == pytest.approx(mean_scale, abs=0.01)


def test_each_cluster_gives_its_best_box_that_is_neither_small_nor_thin():
    boxes = np.array(
        [
            [0, 0, 29, 31],  # 899 pixels
            [200, 0, 300, 100],
            [0, 0, 30, 30],
            [205, 5, 300, 100],
            [0, 200, 161, 240],  # 4.025 times as wide as high
            [0, 0, 32, 32],
            [0, 200, 160, 240],
            [400, 400, 420, 420],  # a cluster of small boxes gives none
            [401, 401, 420, 420],
            [200, 0, 300, 100],
        ],
        dtype=float,
    )
    assert select(boxes, 4).tolist() == [1, 2, 6]
    assert select(boxes[[1, 9, 3]], 4).tolist() == [0, 2]


def test_bings_model_is_downloaded_with_checksums(real_data, web_server, tmp_path, monkeypatch):
    served, address = web_server
    shutil.copytree(real_data / "proposals/bing", served / "bing")
    monkeypatch.setattr(bing, "ADDRESS", f"{address}/bing")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "first"))
    assert files_for("bing") == files_for("bing", model_dir=served / "bing")
    (served / "bing/ObjNessB2W8I.wS2.yml.gz").write_bytes(gzip.compress(b"other"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "second"))
    with pytest.raises(JobError, match="expected checksum"):
        files_for("bing")


def test_a_wrong_model_is_refused_before_opencv_meets_it(tmp_path):
    with pytest.raises(JobError, match=r"ObjNessB2W8HSV\.idx\.yml\.gz: No such file.*hypotheses\.model_dir"):
        files_for("bing", model_dir=tmp_path)
    for content, message in (b"<html>", "Not a gzipped file"), (gzip.compress(b"a: 1"), "something else"):
        (tmp_path / "model.yml.gz").write_bytes(content)
        with pytest.raises(JobError, match=rf"{message}.*hypotheses\.edge_model"):
            files_for("edgeboxes", edge_model=tmp_path / "model.yml.gz")


def write_stump(path):
    """A structured forest of one tree with one split: a patch with a strong gradient at its centre holds an edge."""
    options = {
        "stride": 2,
        "shrinkNumber": 2,
        "patchSize": 32,
        "patchInnerSize": 16,
        "numberOfGradientOrientations": 4,
        "gradientSmoothingRadius": 0,
        "regFeatureSmoothingRadius": 2,
        "ssFeatureSmoothingRadius": 8,
        "gradientNormalizationRadius": 4,
        "selfsimilarityGridSize": 5,
        "numberOfTrees": 1,
        "numberOfTreesToEvaluate": 1,
    }
    magnitude_at_the_centre = 3 * 16 * 16 + 8 * 16 + 8
    trees = {
        "childs": [2, 0, 0],
        "featureIds": [magnitude_at_the_centre, 0, 0],
        "thresholds": [0.3, 0.0, 0.0],
        "edgeBoundaries": [0, 0, 0, 16],
        "edgeBins": [16 * y + x for y in range(6, 10) for x in range(6, 10)],
    }
    text = f"%YAML:1.0\noptions: {options}\n" + "".join(f"{name}: [{values}]\n" for name, values in trees.items())
    path.write_bytes(gzip.compress(text.replace("'", "").encode()))
    return path


def test_a_structured_edge_model_takes_the_place_of_gradients(tmp_path, proposer):
    image, files = square_on_grey(), files_for("edgeboxes", edge_model=write_stump(tmp_path / "model.yml.gz"))
    boxes = Proposer("edgeboxes", 20, files)(image)
    assert overlaps(boxes[1:] * extent(image), np.array([[150, 40, 250, 120]])).max() > 0.6
    assert not np.array_equal(boxes, proposer("edgeboxes", 20)(image))
