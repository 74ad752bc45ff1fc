"""The rule by which an image of any depth, or with transparency, becomes 8-bit grey or RGB. A model stores its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from PIL import Image

from ical_ray.data.image.deep_images import DeepImage

Range = tuple[float, float]

USUAL_RANGES: tuple[Range, ...] = ((0, 1), (0, 255), (0, 4095), (0, 65535))
NO_DATA = (-9999, -32768)  # as maps and scans mark a missing value, beside NaN and the largest floats
HUGE = 1e30
ODD_PIXELS = 0.001  # the share at each end that does not count towards an image's range, such as hot pixels
ODD_IMAGES = 0.01  # likewise of the images, towards the window
FAINT_LEVELS = 64  # an image that would span fewer is given more contrast, and keeps at least half as many
VALUES_AT_ONCE = 2**20
LIGHT = 192  # levels from here up hardly show on white
DARK = 64  # and levels below this, on black
# The most of a drawing that may be lost on a white background, and on a black one.
LIGHT_SHARE = 0.25
DARK_SHARE = 0.1


@dataclass(frozen=True)
class Decoding:
    """Converts images to 8 bits, by one of two versions of the rule.

    Version 1 keeps the upper 8 of 16 bits, and lays every drawing on white.

    Version 2 spreads a `window` of values over the 256 levels. All images share it, since a stretch of each on its
    own would erase classes that differ in brightness. There is none if the training images all have 8 bits.
    It also lets the JPEG decoder itself reduce a large photograph.
    """

    version: Literal[1, 2] = 2
    window: Range | None = None

    def of_deep(self, image: DeepImage) -> Image.Image:
        """Map an image's values to 8 bits, in one linear way for all its channels, and give it a background."""
        low, high = range_of(image) or (0, 0)
        darkest, gain = _level_and_gain(low, high, self.window)
        is_mask = low == high and image.values.min() != image.values.max()  # one value, and missing ones
        if is_mask:
            darkest, gain = max(darkest, FAINT_LEVELS), gain or 1.0
        levels = np.empty(image.values.shape, np.uint8)
        rows = max(VALUES_AT_ONCE // image.values[0].size, 1)
        for top in range(0, len(levels), rows):
            with np.errstate(over="ignore", invalid="ignore"):
                strip = darkest + gain * (image.values[top : top + rows].astype(np.float64) - low)
            levels[top : top + rows] = np.nan_to_num(strip).clip(0, 255).round()
        converted = Image.fromarray(levels)
        if image.alpha is not None:
            converted.putalpha(Image.fromarray(image.alpha))
        return self.of_plain(converted)

    def of_plain(self, image: Image.Image) -> Image.Image:
        """Convert an image as Pillow holds it to grey or RGB. Only version 1 is given deep ones here."""
        if image.mode.startswith("I"):  # Pillow's own conversion would turn all but the darkest of 16 bits white
            return Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
        if image.mode == "F":
            values = np.asarray(image)
            if values.max() <= 1:
                return Image.fromarray(values * 255).convert("L")
        if image.has_transparency_data:  # what lies under a transparent pixel is arbitrary, and often like the drawing
            drawing = image if image.mode == "RGBA" else image.convert("RGBA")
            background = "white" if self.version == 1 else _choose_background(drawing)
            image = Image.alpha_composite(Image.new("RGBA", image.size, background), drawing)
        return image if image.mode in ("L", "RGB") else image.convert("RGB")


FIRST_DECODING = Decoding(version=1)
DEFAULT_DECODING = Decoding()


def range_of(image: DeepImage) -> Range | None:
    """Return the range of an image's visible values, ignoring a few outliers. None if it has no value."""
    values = image.values
    if image.alpha is not None:
        values = values[image.alpha > 0]
    values = values.reshape(-1)
    if len(values) > VALUES_AT_ONCE:
        sample = _valid_values(values[np.linspace(0, len(values) - 1, VALUES_AT_ONCE).astype(np.int64)])
    else:
        sample = _valid_values(values)
    if len(sample):
        low, high = _trimmed_range(sample, sample, ODD_PIXELS)
        if low < high:
            return low, high
    # The few odd values are all the picture that there is.
    parts = (_valid_values(values[start : start + VALUES_AT_ONCE]) for start in range(0, len(values), VALUES_AT_ONCE))
    ends = [float(end) for part in parts if len(part) for end in (part.min(), part.max())]
    return (min(ends), max(ends)) if ends else None


def window_of(ranges: Sequence[Range]) -> Range | None:
    """Return the range that holds those of nearly all these images. None if they span no range."""
    if not ranges:
        return None
    lows, highs = np.array(ranges).T
    low, high = _trimmed_range(lows, highs, ODD_IMAGES)
    return (low, high) if low < high else None


def _valid_values(values: np.ndarray) -> np.ndarray:
    values = values.astype(np.float64)
    return values[(np.abs(values) < HUGE) & ~np.isin(values, NO_DATA)]


def _trimmed_range(lows: np.ndarray, highs: np.ndarray, share: float) -> Range:
    low = np.quantile(lows, share, method="nearest")
    high = np.quantile(highs, 1 - share, method="nearest")
    return float(low), float(high)


def _level_and_gain(low: float, high: float, window: Range | None) -> tuple[float, float]:
    """Return the level of an image's value `low`, and the levels for each unit above it.

    No image comes out flat: the window widens to hold it, and a faint one gains contrast about its own brightness.
    Of two images inside the window, the brighter stays brighter and the fainter stays fainter.
    """
    if window is None:
        window = next((usual for usual in USUAL_RANGES if usual[0] <= low and high <= usual[1]), (low, high))
    bottom = min(window[0], low)
    top = max(window[1], high)
    if bottom == top:
        return 128, 0
    gain = 255 / (top - bottom)
    span = gain * (high - low)
    if not 0 < span < FAINT_LEVELS:
        return gain * (low - bottom), gain
    raised_span = (span + FAINT_LEVELS) / 2
    darkest = gain * (low - bottom) * (255 - raised_span) / (255 - span)
    return darkest, raised_span / (high - low)


def _choose_background(drawing: Image.Image) -> str:
    """Return white, or black under a light drawing, or grey under one that is both light and dark."""
    sides = min(drawing.width, 1024), min(drawing.height, 1024)
    sample = np.asarray(drawing.resize(sides, Image.Resampling.NEAREST).convert("LA"))
    levels = sample[..., 0]
    alpha = sample[..., 1]
    if alpha[levels >= LIGHT].sum() <= LIGHT_SHARE * alpha.sum():
        return "white"
    return "black" if alpha[levels < DARK].sum() <= DARK_SHARE * alpha.sum() else "grey"
