"""A photograph that is far larger than the network's input is reduced by the JPEG decoder."""

import io

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from ical_ray import JobError
from ical_ray.data.image import images
from ical_ray.data.image.decoding import FIRST_DECODING

WIDTH, HEIGHT = 1603, 1205


def photograph(orientation=1, mode="RGB", size=(WIDTH, HEIGHT), **settings):
    blotches = np.random.default_rng(0).integers(256, size=(30, 40, 3), dtype=np.uint8)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    file = io.BytesIO()
    image = Image.fromarray(blotches).resize(size, Image.Resampling.BICUBIC).convert(mode)
    image.save(file, "JPEG", exif=exif, quality=90, **settings)
    return file.getvalue()


def at_full_size(content):
    return ImageOps.exif_transpose(Image.open(io.BytesIO(content))).convert("RGB")


def mean_difference(first, second):
    return np.abs(first.astype(int) - second).mean()


@pytest.mark.parametrize("squash", [False, True])
@pytest.mark.parametrize(
    "settings", [{}, {"orientation": 6}, {"orientation": 3}, {"mode": "L"}, {"mode": "CMYK"}, {"progressive": True}]
)
def test_it_differs_from_the_whole_decoding_by_rounding_alone(settings, squash):
    content = photograph(**settings)
    reduced, whole = images.decode([content, at_full_size(content)], (112, 112, 3), "bicubic", squash)
    assert 0 < mean_difference(reduced, whole) < 1.5


@pytest.mark.parametrize(("orientation", "size"), [(1, (WIDTH, HEIGHT)), (3, (WIDTH, HEIGHT)), (8, (HEIGHT, WIDTH))])
def test_boxes_keep_the_photographs_own_size(orientation, size):
    content = photograph(orientation)
    reduced, reported = images.decode_whole(content, 200)
    whole, _ = images.decode_whole(at_full_size(content), 200)
    assert reported == size
    assert 0 < mean_difference(reduced, whole) < 1.5


def test_small_photographs_and_models_of_format_1_are_decoded_whole():
    small, large = photograph(size=(800, 447)), photograph()
    assert np.array_equal(*images.decode([small, at_full_size(small)], (112, 112, 3)))
    assert np.array_equal(*images.decode([large, at_full_size(large)], (112, 112, 3), decoding=FIRST_DECODING))


def test_one_that_is_cut_short_is_still_refused():
    with pytest.raises(JobError, match="damaged"):
        images.decode([photograph()[:-9000]], (112, 112, 3))
