"""Parses a table's cells into raw labels. `classes.py` says what they mean, once all have been seen."""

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
_TRUE = ("1", "true", "t", "yes", "y", "x")
_FALSE = ("0", "false", "f", "no", "n")


@dataclass(frozen=True)
class LeftOut:
    """Stands in place of a label, for a row that says itself that it is not to be used."""

    reason: str


# One name, a list of them, or no label.
Label = str | tuple[str, ...] | LeftOut | None


def parse_label(cell: Any, class_names: Sequence[str] | None = None) -> Label:
    """Return the label in a cell. `class_names` are those that the file itself gives its numbers."""
    if isinstance(cell, dict) and list(cell) == ["choices"]:  # Label Studio's form for several labels
        cell = cell["choices"]
    if isinstance(cell, list):
        names = (resolve_class(_cell_text(item), class_names) for item in cell)
        return tuple(name for name in names if name)
    return resolve_class(_cell_text(cell), class_names)


def parse_flags(cells: Mapping[str, Any], marks: Sequence[str]) -> Label:
    """Return the classes whose flag is set. An empty cell is not set, but a row of nothing else has no label."""
    texts = {name: _cell_text(cell) for name, cell in cells.items()}
    if any(is_missing(text, marks) for text in texts.values()):
        return LeftOut("a flag of theirs is missing (data.missing_labels)")
    for name, text in texts.items():
        if text and parse_flag(text) is None:
            raise JobError(
                f"The flag of {name!r} is {text[:40]!r}. Expected 0 or 1. If it is no label, set data.missing_labels."
            )
    if not any(texts.values()):
        return None
    return tuple(name for name, text in texts.items() if parse_flag(text))


def parse_flag(cell: Any) -> bool | None:
    """Return whether a flag is set, or None for a cell that is no flag."""
    word = strip_decimal_zeros(str(cell).strip().casefold())
    if word in _TRUE:
        return True
    if word in _FALSE:
        return False
    return None


def missing_marks(data: Data, declared: Container[str] = ()) -> Sequence[str]:
    """Return the cells that mean no label. `declared` are known to be classes."""
    if data.missing_labels is not None:
        return [clean_name(mark) for mark in data.missing_labels]
    if data.has_first_rules:
        return []
    classes = data.class_names or declared
    return [mark for mark in MISSING_MARKS if mark not in classes]


def is_missing(name: str, marks: Sequence[str]) -> bool:
    return name in marks or strip_decimal_zeros(name) in marks


def resolve_class(name: str, class_names: Sequence[str] | None) -> str | None:
    """Return the class that a number stands for. Without `class_names`, or for one of them, that is the name itself."""
    if not name:
        return None
    if not class_names:
        return name
    number = re.fullmatch(r"(-1|\d{1,9})(\.0*)?", name)
    if number:
        index = int(number[1])
        if index == -1:  # Hugging Face's mark for a row without a label
            return None
        if index < len(class_names):
            return clean_name(class_names[index])
    if name not in class_names:
        raise JobError(
            f"The label is {name[:60]!r}, and data.class_names names 0 to {len(class_names) - 1}. "
            "If it is no label, set data.missing_labels."
        )
    return name


def clean_name(name: str) -> str:
    """Return a name in Unicode's composed form, without spaces or invisible characters at its ends."""
    return normalised(name, "NFC").replace("\xa0", " ").strip().strip("\u200b\ufeff")


def strip_decimal_zeros(name: str) -> str:
    """Turn `1.0` into `1`. Any name that is no whole number stays as it is."""
    return re.sub(r"^(-?\d+)\.0*$", r"\1", name)


def normalise_spelling(name: str) -> str:
    """Return a key that is equal for labels that are probably one: `Refund` and `refund.`, or `1` and `1.0`."""
    return strip_decimal_zeros(folded(name)).removesuffix(".")


def _cell_text(cell: Any) -> str:
    if cell is None or cell != cell:  # only NaN differs from itself
        return ""
    if isinstance(cell, dict | list | bytes):
        raise JobError(
            f"{cell!r:.60} is no label. Set data.label_column to a column of names or numbers; "
            "a dotted name reaches inside one."
        )
    if isinstance(cell, float) and cell.is_integer():  # whole numbers turn into floats once one cell is empty
        cell = int(cell)
    return clean_name(str(cell))
