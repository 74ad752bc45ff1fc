"""Users' texts, made equal where only the way of saving them differs."""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from ical_ray.config.limits import MAX_TEXT_BYTES
from ical_ray.errors import JobError
from ical_ray.io.unicode import normalised


def cleaned(text: Any) -> str:
    """For training and prediction alike."""
    if not isinstance(text, str):
        raise JobError(f"This model reads texts, and was given {text!r:.60} ({type(text).__name__}).")
    if (size := len(content := text.encode(errors="replace"))) > MAX_TEXT_BYTES:
        raise JobError(f"A text has {size:,} bytes, and the limit is {MAX_TEXT_BYTES:,}. Shorten it.")
    return normalised(content.decode(), "NFC").replace("\r\n", "\n").replace("\r", "\n").strip()


def text_in(cell: Any) -> str:
    """A table may have taken a text for a number, or an empty one for none."""
    if cell is None or cell != cell:
        return ""
    return cleaned(str(cell) if isinstance(cell, int | float) else cell)


def folded(text: str) -> str:
    """Equal for texts that differ only in case and spacing."""
    return " ".join(normalised(text, "NFKC").casefold().split())


def hash64(items: Iterable[str | bytes]) -> np.ndarray:
    contents = (item.encode() if isinstance(item, str) else item for item in items)
    return np.frombuffer(b"".join(hashlib.blake2b(own, digest_size=8).digest() for own in contents), dtype="<u8")
