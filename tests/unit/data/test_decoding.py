"""Deep images, clear grounds, further pages, and the memory that decoding takes."""

import base64
import io
import json
import re
import struct
import subprocess
import sys
import threading
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image

import ical_ray
from ical_ray import JobError
from ical_ray.config.given import given_keys
from ical_ray.data.image import images
from ical_ray.data.image.decoding import DEFAULT_DECODING, FIRST_DECODING, Decoding, window_of
from ical_ray.data.image.pixel_budget import PixelBudget
from ical_ray.pipelines.registry import parse_model_config
from ical_ray.report.of_run import write_run_report
from ical_ray.runs.resolved_job import resolve_job
from tests.support.samples import TINY_HCP, prepare_locally, read, train_locally, write_scenes

SIDE = 16
RAMP = np.arange(SIDE * SIDE).reshape(SIDE, SIDE) / 255  # from 0 to 1
COLOUR = np.dstack([RAMP, RAMP.T, RAMP[::-1]])
OPAQUE = np.full((SIDE, SIDE), 65535)
SQUARE = np.pad(np.ones((8, 8), bool), 4)


def saved(pixels, kind="TIFF", **options):
    Image.fromarray(pixels).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def by_opencv(pixels, suffix):
    return cv2.imencode(suffix, pixels[..., ::-1] if pixels.ndim == 3 else pixels)[1].tobytes()


def png_16(pixels):
    """Of grey and alpha, RGB or RGBA, none of which Pillow writes."""

    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    height, width, channels = pixels.shape
    header = struct.pack(">IIBBBBB", width, height, 16, {2: 4, 3: 2, 4: 6}[channels], 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + header) + chunk(b"IDAT" + zlib.compress(rows)) + chunk(b"IEND")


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


def between(low, high, dtype, picture=RAMP):
    return (low + (high - low) * picture).astype(dtype)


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
    for command in (
        lambda: ical_ray.inspect({"data.path": scans["data.path"]}),
        lambda: resolve_job(given_keys(scans)),
        lambda: ical_ray.predict(run.folder.local, scans["data.path"]),
    ):
        caplog.clear()
        command()
        (warning,) = [message for message in caplog.messages if "further pages" in message]
        assert warning.startswith("41 images have")
        assert "film.gif" in warning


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
