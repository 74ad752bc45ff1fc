"""Made-up inputs on which an export is checked. They need no data, and are the same every time."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

ODD_TEXTS = ("", "?", "Why was I charged twice for my order?", "Ünïcode, 配送 and 🙂\r\non two lines")
IMAGE_SIZES = ((1, 1), (33, 21), (224, 224), (97, 301), (640, 427))


def probe_texts(words: Sequence[str], longest: int) -> list[str]:
    """Return a few odd texts, and others of these words, from one word up to `longest`."""
    generator = np.random.default_rng(0)
    lengths = (1, 3, 4, 11, longest // 4, longest)
    choices = [generator.integers(len(words), size=length) for length in lengths] if words else []
    return [*ODD_TEXTS, *(" ".join(words[number] for number in chosen) for chosen in choices)]


def probe_images() -> list[Image.Image]:
    """Return blurred patches of colour in several sizes."""
    patches = np.random.default_rng(0).integers(256, size=(len(IMAGE_SIZES), 5, 5, 3), dtype=np.uint8)
    return [Image.fromarray(pixels).resize(size) for pixels, size in zip(patches, IMAGE_SIZES, strict=True)]
