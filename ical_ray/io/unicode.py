"""Unicode normalisation in linear time."""

import unicodedata
from itertools import groupby
from typing import Literal

import regex

# A long run of characters that decompose into combining marks alone: marks themselves, and half-width katakana's two.
_MANY_MARKS = regex.compile(r"[\p{M}\uff9e\uff9f]{32,}")


def normalised(text: str, form: Literal["NFC", "NFKC"]) -> str:
    """Return what `unicodedata.normalize` does, in time that is linear in the text.

    That function orders each run of combining marks by insertion sort, so long runs are handed to it in order.
    """

    def sort_marks(run: regex.Match[str]) -> str:
        decomposed_form: Literal["NFD", "NFKD"] = "NFD" if form == "NFC" else "NFKD"
        decomposed = "".join(unicodedata.normalize(decomposed_form, mark) for mark in run[0])
        stretches = groupby(decomposed, key=lambda mark: unicodedata.combining(mark) == 0)  # class 0 never moves
        return "".join("".join(sorted(marks, key=unicodedata.combining)) for _, marks in stretches)

    if text.isascii():
        return text
    return unicodedata.normalize(form, _MANY_MARKS.sub(sort_marks, text))
