"""Users' texts, made equal where only the way of saving them differs."""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from ical_ray.config.limits import MAX_TEXT_BYTES
from ical_ray.errors import JobError
from ical_ray.io.unicode import normalised


def cleaned(text: Any) -> str:
    """Return a text in NFC, with Unix line ends and no outer spaces. Training and prediction both use this."""
    if not isinstance(text, str):
        raise JobError(f"This model reads texts, and was given {text!r:.60} ({type(text).__name__}).")
    content = text.encode(errors="replace")
    size = len(content)
    if size > MAX_TEXT_BYTES:
        raise JobError(f"A text has {size:,} bytes, and the limit is {MAX_TEXT_BYTES:,}. Shorten it.")
    return normalised(content.decode(), "NFC").replace("\r\n", "\n").replace("\r", "\n").strip()


def text_in(cell: Any) -> str:
    """Return a cell's cleaned text. A table may have taken a text for a number, or an empty one for a missing value."""
    if cell is None or cell != cell:  # only NaN differs from itself
        return ""
    return cleaned(str(cell) if isinstance(cell, int | float) else cell)


def folded(text: str) -> str:
    """Return a form that is equal for texts which differ only in case and spacing."""
    return " ".join(normalised(text, "NFKC").casefold().split())


def hash64(items: Iterable[str | bytes]) -> np.ndarray:
    """Return a 64-bit hash of each item."""
    contents = (item.encode() if isinstance(item, str) else item for item in items)
    digests = (hashlib.blake2b(content, digest_size=8).digest() for content in contents)
    return np.frombuffer(b"".join(digests), dtype="<u8")
