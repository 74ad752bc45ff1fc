"""Users' texts, made equal where only the way of saving them differs."""

import hashlib
import unicodedata
from collections.abc import Iterable
from itertools import groupby
from typing import Any, Literal

import numpy as np
import regex

from ical_ray.config.limits import MAX_TEXT_BYTES
from ical_ray.errors import JobError

# All that decomposes into combining marks alone: marks themselves, and half-width katakana's two.
_MANY_MARKS = regex.compile(r"[\p{M}\uff9e\uff9f]{32,}")


def normalised(text: str, form: Literal["NFC", "NFKC"]) -> str:
    """Return what `unicodedata.normalize` does, in time that is linear in the text.

    That function orders each run of combining marks by insertion sort, so long runs are handed to it in order.
    """

    def in_order(run: regex.Match[str]) -> str:
        decomposed = "".join(unicodedata.normalize("NFD" if form == "NFC" else "NFKD", mark) for mark in run[0])
        stretches = groupby(decomposed, key=lambda mark: unicodedata.combining(mark) == 0)  # class 0 never moves
        return "".join("".join(sorted(marks, key=unicodedata.combining)) for _, marks in stretches)

    return text if text.isascii() else unicodedata.normalize(form, _MANY_MARKS.sub(in_order, text))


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
