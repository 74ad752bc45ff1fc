"""A table's cells → labels as they are written. `classes.py` says what they mean, once all have been seen."""

import re
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ical_ray.config.job import Data
from ical_ray.data.text.normalise import folded
from ical_ray.errors import JobError
from ical_ray.io.unicode import normalised

# What MySQL, other databases, spreadsheets and pandas write into a text file for an empty cell.
MISSING_MARKS = (
    *("\\N", "NULL", "null", "(null)", "[NULL]", "nan", "NaN", "<NA>", "NaT"),
    *("#N/A", "#VALUE!", "#REF!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#ERROR!"),
)
_TRUE, _FALSE = ("1", "true", "t", "yes", "y", "x"), ("0", "false", "f", "no", "n")


@dataclass(frozen=True)
class LeftOut:
    """In place of a label, for a row that says itself that it is not to be used."""

    reason: str


# One name, a list of them, or no label.
Label = str | tuple[str, ...] | LeftOut | None


def label_in(cell: Any, class_names: Sequence[str] | None = None) -> Label:
    """`class_names` are those that the file itself gives its numbers."""
    if isinstance(cell, dict) and list(cell) == ["choices"]:  # Label Studio's form for several labels
        cell = cell["choices"]
    if isinstance(cell, list):
        return tuple(name for item in cell if (name := class_named(_text(item), class_names)))
    return class_named(_text(cell), class_names)


def label_of_flags(cells: Mapping[str, Any], marks: Sequence[str]) -> Label:
    """The classes whose flag is set. An empty cell is not set, but a row of nothing else has no label."""
    texts = {name: _text(cell) for name, cell in cells.items()}
    if any(is_mark(text, marks) for text in texts.values()):
        return LeftOut("a flag of theirs is missing (data.missing_labels)")
    for name, text in texts.items():
        if text and flag_in(text) is None:
            raise JobError(
                f"The flag of {name!r} is {text[:40]!r}. Expected 0 or 1. If it is no label, set data.missing_labels."
            )
    return tuple(name for name, text in texts.items() if flag_in(text)) if any(texts.values()) else None


def flag_in(cell: Any) -> bool | None:
    """None for a cell that is no flag."""
    word = whole_number(str(cell).strip().casefold())
    return True if word in _TRUE else False if word in _FALSE else None


def missing_marks(data: Data, declared: Container[str] = ()) -> Sequence[str]:
    """The cells that mean no label. `declared` are known to be classes."""
    if data.missing_labels is not None:
        return [clean_name(mark) for mark in data.missing_labels]
    if data.has_first_rules:
        return []
    return [mark for mark in MISSING_MARKS if mark not in (data.class_names or declared)]


def is_mark(name: str, marks: Sequence[str]) -> bool:
    return name in marks or whole_number(name) in marks


def class_named(name: str, class_names: Sequence[str] | None) -> str | None:
    """The class that a number stands for. Without `class_names`, or for one of them, the name itself."""
    if not (name and class_names):
        return name or None
    if number := re.fullmatch(r"(-1|\d{1,9})(\.0*)?", name):
        if number[1] == "-1":  # Hugging Face's mark for a row without a label
            return None
        if int(number[1]) < len(class_names):
            return clean_name(class_names[int(number[1])])
    if name not in class_names:
        raise JobError(
            f"The label is {name[:60]!r}, and data.class_names names 0 to {len(class_names) - 1}. "
            "If it is no label, set data.missing_labels."
        )
    return name


def clean_name(name: str) -> str:
    return normalised(name, "NFC").replace("\xa0", " ").strip().strip("\u200b\ufeff")


def whole_number(name: str) -> str:
    """`1.0` → `1`. Any other name stays as it is."""
    return re.sub(r"^(-?\d+)\.0*$", r"\1", name)


def spelling_of(name: str) -> str:
    """Equal for labels that are probably one: `Refund`, `refund` and `refund.`; or `1` and `1.0`."""
    return whole_number(folded(name)).removesuffix(".")


def _text(cell: Any) -> str:
    if cell is None or cell != cell:
        return ""
    if isinstance(cell, dict | list | bytes):
        raise JobError(
            f"{cell!r:.60} is no label. Set data.label_column to a column of names or numbers; "
            "a dotted name reaches inside one."
        )
    # A column of whole numbers turns into floats once one cell is empty.
    return clean_name(str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell))
