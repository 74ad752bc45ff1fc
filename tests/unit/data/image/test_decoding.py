"""Deep images, clear grounds, and the memory that decoding takes."""

import io
import struct
import threading
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image

from ical_ray import JobError
from ical_ray.data.image import images
from ical_ray.data.image.decoding import DEFAULT_DECODING, FIRST_DECODING, Decoding, window_of
from ical_ray.data.image.pixel_budget import PixelBudget
from tests.support.deep_images import RAMP, SIDE, between, png_16, saved

COLOUR = np.dstack([RAMP, RAMP.T, RAMP[::-1]])
OPAQUE = np.full((SIDE, SIDE), 65535)
SQUARE = np.pad(np.ones((8, 8), bool), 4)


def by_opencv(pixels, suffix):
    return cv2.imencode(suffix, pixels[..., ::-1] if pixels.ndim == 3 else pixels)[1].tobytes()


def tiff(pixels, planar=False, differenced=False, orientation=1):
    """A deflated TIFF file in the array's own type and byte order. A second or fourth channel is alpha."""
    pixels = np.atleast_3d(pixels)
    (height, width, channels), order = pixels.shape, ">" if pixels.dtype.byteorder == ">" else "<"
    stored = np.diff(pixels, axis=1, prepend=0).astype(pixels.dtype) if differenced else pixels
    strips = [zlib.compress(plane.tobytes()) for plane in (stored.transpose(2, 0, 1) if planar else [stored])]
    sizes = [len(strip) for strip in strips]
    tags = {256: [width], 257: [height], 258: [8 * pixels.itemsize], 259: [8], 262: [2 if channels > 2 else 1]}
    tags |= {273: 8 + np.cumsum([0, *sizes[:-1]]), 274: [orientation], 277: [channels], 279: sizes}
    tags |= {284: [1 + planar], 317: [1 + differenced], 339: [1 + "uif".index(pixels.dtype.kind)]}
    if channels in (2, 4):
        tags[338] = [2]
    body, entries = b"".join(strips), b""
    for tag, values in sorted(tags.items()):
        value = values[0] if len(values) == 1 else 8 + len(body)
        entries += struct.pack(f"{order}HHII", tag, 4, len(values), value)
        body += struct.pack(f"{order}{len(values)}I", *values)
    start = (b"MM" if order == ">" else b"II") + struct.pack(f"{order}HI", 42, 8 + len(body))
    return start + body + struct.pack(f"{order}H", len(tags)) + entries + bytes(4)


def decoded(content, decoding=DEFAULT_DECODING):
    return images.decode([content], (SIDE, SIDE, 3), decoding=decoding)[0].astype(int)


def learnt_from(*contents):
    return Decoding(window=window_of([images.deep_range_of(content) for content in contents]))


TWELVE_BITS = between(1000, 1255, "u2")
TWELVE_BIT_COLOUR = between(1000, 1255, "u2", COLOUR)
GREY_FILES = {
    "12 bits in a PNG": saved(TWELVE_BITS, "PNG"),
    "12 bits in a PGM": saved(TWELVE_BITS, "PPM"),
    "12 bits in an LZW TIFF": saved(TWELVE_BITS, compression="tiff_lzw"),
    "8 bits in 16": saved(between(0, 255, "u2"), "PNG"),
    "signed 8 bits": tiff(between(-128, 127, "i1")),
    "signed 16 bits, big-endian": tiff(between(-1024, 3000, ">i2")),
    "32 bits": saved(between(200_000, 900_000, "i4")),
    "unsigned 32 bits": tiff(between(0, 4e9, "u4")),
    "half floats": tiff(between(0, 2, "f2")),
    "negative floats": saved(between(-80, -20, "f4")),
    "tiny floats, big-endian": tiff(between(1e-9, 3e-9, ">f4")),
    "doubles": tiff(between(1e9, 1e9 + 1, "f8")),
    "grey and alpha in a PNG": png_16(np.dstack([TWELVE_BITS, OPAQUE])),
    "grey and alpha in a TIFF": tiff(np.dstack([TWELVE_BITS, OPAQUE]).astype("u2"), differenced=True),
    "grey and alpha in planes": tiff(np.dstack([TWELVE_BITS, OPAQUE]).astype("u2"), planar=True),
    "turned": tiff(np.rot90(TWELVE_BITS), orientation=6),
}
COLOUR_FILES = {
    "RGB in a PNG": png_16(TWELVE_BIT_COLOUR),
    "RGBA in a PNG": png_16(np.dstack([TWELVE_BIT_COLOUR, OPAQUE])),
    "RGB in a PPM": by_opencv(TWELVE_BIT_COLOUR, ".ppm"),
    "RGB in a TIFF": by_opencv(TWELVE_BIT_COLOUR, ".tif"),
    "RGB in planes": tiff(TWELVE_BIT_COLOUR, planar=True),
    "RGBA in planes": tiff(np.dstack([TWELVE_BIT_COLOUR, OPAQUE]).astype("u2"), planar=True),
    "RGB floats": tiff(between(-3, 7, "f4", COLOUR)),
}


@pytest.mark.parametrize("name", GREY_FILES | COLOUR_FILES)
def test_a_deep_image_keeps_its_picture(name):
    content = (GREY_FILES | COLOUR_FILES)[name]
    shown = 255 * (COLOUR if name in COLOUR_FILES else RAMP[..., None])
    assert (images.checked(content), images.size_of(content)) == (content, (SIDE, SIDE))
    assert np.abs(decoded(content, learnt_from(content)) - shown).max() <= 3
    for other in DEFAULT_DECODING, Decoding(window=(-1e12, 1e12)), Decoding(window=(5e9, 6e9)):
        assert np.corrcoef(decoded(content, other).ravel(), np.broadcast_to(shown, COLOUR.shape).ravel())[0, 1] > 0.99


@pytest.mark.parametrize("odd", [np.nan, np.inf, -np.inf, -9999, np.finfo("f4").min])
def test_missing_values_do_not_flatten_the_rest(odd):
    pixels = between(20, 21, "f4")
    pixels[4:8] = odd
    content = saved(pixels)
    expected = np.where(pixels >= 20, 255 * RAMP, 0).clip(min=255 * (pixels == np.inf))
    assert np.abs(decoded(content, learnt_from(content))[..., 0] - expected).max() <= 1
    assert np.ptp(decoded(saved(np.full_like(pixels, odd)))) == 0


@pytest.mark.parametrize("value", [0, 5, -3])
@pytest.mark.parametrize("missing", [np.nan, -9999])
def test_one_value_among_missing_ones_keeps_its_shape(value, missing):
    levels = decoded(saved(np.where(SQUARE, value, missing).astype("f4")))[..., 0]
    assert np.array_equal(levels >= 64, SQUARE)


def test_a_hot_pixel_does_not_set_the_window_unless_it_is_the_picture():
    noisy = np.tile(TWELVE_BITS, (4, 4))
    flat = np.zeros_like(noisy)
    noisy[0, 1] = flat[0, 1] = 60_000
    assert [learnt_from(saved(pixels)).window for pixels in (noisy, flat)] == [(1000, 1255), (0, 60_000)]


@pytest.mark.parametrize(
    "ranges",
    [[(990, 1010), (1090, 1110), (3990, 4010)], [(0, 200), (0, 400), (0, 4000)], [(500, 500), (600, 600), (900, 900)]],
    ids=["offset", "gain", "flat"],
)
def test_images_that_differ_only_in_brightness_stay_apart(ranges):
    files = [saved(between(low, high, "u2")) for low, high in ranges]
    brightness = [decoded(content, learnt_from(*files)).mean() for content in files]
    assert np.diff(brightness).min() > 2


def drawing(colour, hidden):
    return np.where(SQUARE[..., None], [*colour, 255], [*hidden, 0]).astype(np.uint8)


@pytest.mark.parametrize("colour", [(255, 255, 255), (225, 225, 225), (255, 255, 0)], ids=str)
def test_a_light_drawing_on_a_clear_ground_lies_on_black(colour):
    pixels = drawing(colour, hidden=colour)
    Image.fromarray(pixels).quantize(2).save(palette := io.BytesIO(), "PNG")
    deep = png_16(pixels.astype(int) * 257)
    for content in saved(pixels, "PNG"), palette.getvalue(), deep, pixels, Image.fromarray(pixels):
        assert np.abs(decoded(content) - SQUARE[..., None] * colour).max() <= 1


def test_a_drawing_of_white_and_black_keeps_both():
    pixels = drawing((255, 255, 255), hidden=(0, 0, 0))
    pixels[:8, :, :3] = 0
    assert np.unique(decoded(saved(pixels, "PNG"))).tolist() == [0, 128, 255]


def test_ordinary_images_and_dark_drawings_decode_alike_by_every_rule():
    faint = between(100, 110, "u1", COLOUR)
    for content in saved(faint, "PNG"), saved(faint, "JPEG"), saved(faint), saved(drawing((9, 0, 200), (0, 0, 0))):
        np.testing.assert_array_equal(decoded(content, Decoding(window=(3, 9))), decoded(content, FIRST_DECODING))


def test_the_first_rule_is_what_stored_models_were_trained_with():
    np.testing.assert_array_equal(decoded(saved(TWELVE_BITS, "PNG"), FIRST_DECODING)[..., 0], TWELVE_BITS >> 8)
    np.testing.assert_array_equal(decoded(png_16(TWELVE_BIT_COLOUR), FIRST_DECODING), TWELVE_BIT_COLOUR >> 8)
    assert (decoded(saved(between(300, 400, "f4")), FIRST_DECODING) == 255).all()
    assert (decoded(saved(drawing((255, 255, 255), (0, 0, 0)), "PNG"), FIRST_DECODING) == 255).all()


@pytest.mark.filterwarnings("ignore::UserWarning:PIL")
def test_a_damaged_or_oversized_deep_tiff_is_refused_by_name():
    sound = tiff(between(0, 1, "f8"))
    for content in sound[:40], sound[:8] + bytes(40) + sound[48:]:
        with pytest.raises(JobError, match=r"Cannot read scan\.tif"):
            images.checked(content, "scan.tif")
    wide = sound.replace(struct.pack("<HHII", 256, 4, 1, SIDE), struct.pack("<HHII", 256, 4, 1, 10**7))
    with pytest.raises(JobError, match="more than 150,000,000 pixels"):
        images.checked(wide)


def test_threads_wait_for_room_for_their_pixels():
    budget, entered = PixelBudget(pixels=100), threading.Event()

    def decode():
        with budget.holding(50):
            entered.set()

    with budget.holding(60), budget.holding(40):
        (thread := threading.Thread(target=decode)).start()
        assert not entered.wait(0.05)
    thread.join()
    assert (entered.is_set(), budget.held) == (True, 0)


def test_processes_take_turns_with_huge_images():
    ours, theirs, entered = PixelBudget(huge=10), PixelBudget(huge=10), threading.Event()

    def decode():
        with theirs.holding(11):
            entered.set()

    with ours.holding(11), theirs.holding(10):
        (thread := threading.Thread(target=decode)).start()
        assert not entered.wait(0.05)
    thread.join()
    assert entered.is_set()
