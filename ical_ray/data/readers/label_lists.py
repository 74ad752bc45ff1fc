"""Several labels in one cell of text: as a program prints a list, or joined by a separator."""

import ast
import csv
import json
import re
from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress

_ITEM = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|-?\d++(?:\.\d*)?"""
_ITEMS = rf"\s*(?:(?:np\.\w+\((?:{_ITEM})\)|{_ITEM}|None|null|nan)[\s,]*+)*+"
_PRINTED_LIST = re.compile(rf"[\[({{]{_ITEMS}[\])}}]")  # by Python, NumPy or JSON
_WRAPPED_LIST = re.compile(rf"""\{{\s*["']choices["']\s*:\s*(\[{_ITEMS}\])\s*\}}|c(\({_ITEMS}\))""")  # Label Studio, R
_SCALA_LIST = re.compile(r"(?:WrappedArray|ArrayBuffer|ArraySeq|List)\(([^()]*)\)")  # as older Sparks print one
_EMPTY_LIST = re.compile(r"set\(\)|(character|integer|numeric)\(0\)")
_R_RANGE = re.compile(r"(\d{1,4}):(\d{1,4})")
_OBJECT = re.compile(r"""\[?\s*\{\s*('[^']*'|"[^"]*")\s*:.*\}\s*\]?""", re.DOTALL)
_POSTGRES_ARRAY = re.compile(r"\{([^{}]*)\}")
_BRACKETS = re.compile(r"\[([^][]*)\]")
_INTERVAL = re.compile(r"\([^,]+,[^,]+\]|\[[^,]+,[^,]+\)")  # as `pandas.cut` names its bins
_STRONG_SEPARATORS = "|;,\n，、；"


def are_printed_lists(names: Collection[str]) -> bool:
    """Whether a column with these distinct cells can only hold lists.

    Quoted items in brackets settle it. `[1]`, `{a}` and `[a, b]` might be names, so then every cell must be such.
    """
    if any(_WRAPPED_LIST.fullmatch(name) or _SCALA_LIST.fullmatch(name) or _has_quoted_items(name) for name in names):
        return True
    if not names or _are_ranges(names):
        return False
    if all(map(_POSTGRES_ARRAY.fullmatch, names)):
        return True
    if not all(map(_BRACKETS.fullmatch, names)):
        return False
    return all(map(_PRINTED_LIST.fullmatch, names)) or any("," in name for name in names)


def is_printed_object(cell: str) -> bool:
    """Such as `{'a': 1}`, which is neither a name nor a list of them."""
    return bool(_OBJECT.fullmatch(cell) and not _WRAPPED_LIST.fullmatch(cell))


def items_of(cell: str, separator: str | None) -> list[str]:
    """The items of a list as any program prints it. Without a separator, any other cell is one item."""
    if _EMPTY_LIST.fullmatch(cell):
        return []
    if not separator and (ends := _R_RANGE.fullmatch(cell)):
        return [str(number) for number in range(int(ends[1]), int(ends[2]) + 1)] or [cell]
    if scala := _SCALA_LIST.fullmatch(cell):
        return scala[1].split(",")
    if wrapped := _WRAPPED_LIST.fullmatch(cell):
        cell = wrapped[1] or wrapped[2]
    if separator in (None, ",") and not _PRINTED_LIST.fullmatch(cell) and (array := _POSTGRES_ARRAY.fullmatch(cell)):
        with suppress(csv.Error):
            return next(csv.reader([array[1]], escapechar="\\", doublequote=False, skipinitialspace=True))
    return python_items_of(cell, separator)


def python_items_of(cell: str, separator: str | None) -> list[str]:
    """Likewise, for the lists of Python, NumPy and JSON alone."""
    if _PRINTED_LIST.fullmatch(cell):
        with suppress(ValueError, SyntaxError):
            return [_unquoted(item) for item in re.findall(_ITEM, re.sub(r"np\.\w+\(", "", cell))]
    if brackets := _BRACKETS.fullmatch(cell):
        return brackets[1].split(separator or ",")
    return cell.split(separator) if separator else [cell]


def _has_quoted_items(name: str) -> bool:
    return bool(_PRINTED_LIST.fullmatch(name) and re.search("['\"]", name) and not re.fullmatch(r'\("[^"]*"\)', name))


def _are_ranges(names: Collection[str]) -> bool:
    """Such as `[0, 17]` and `[18, 64]`, which follow each other."""
    pairs = [re.fullmatch(r"\[(-?\d+(?:\.\d+)?), ?(-?\d+(?:\.\d+)?)\]", name) for name in names]
    ends = [end for pair in sorted((float(own[1]), float(own[2])) for own in pairs if own) for end in pair]
    return all(pairs) and ends == sorted(ends) and ends[-1] > 1


def _unquoted(item: str) -> str:
    return (json.loads if item[0] == '"' else ast.literal_eval)(item) if item[0] in "'\"" else item


def joined_list(places: Mapping[str, str], weak_separators: str) -> str | None:
    """A complaint about a label that looks like several. `places` has each label, and where it is first seen."""
    names = [name for name in places if not _INTERVAL.fullmatch(name)]
    printed = (name for name in names if _PRINTED_LIST.fullmatch(name) and not re.fullmatch(r".\d+.|\([^']*\)", name))
    separators = _STRONG_SEPARATORS + weak_separators
    found = [(name, ",") for name in printed] or [
        (name, separator) for separator in separators for name in _joined(names, separator)
    ]
    if not found:
        return None
    name, separator = found[0]
    return (
        f"{places[name]}: {name[:80]!r} looks like a list of labels. If a row may have several, set "
        f"'data.label_separator={repr(separator)[1:-1]}'."
    )


def _joined(names: list[str], separator: str) -> list[str]:
    """Those whose parts are labels elsewhere too. Ordinary names hold `/`, `+` and spaces, so these need more."""
    parts = {name: {part.strip() for part in name.split(separator)} - {""} for name in names}
    several = {name: own for name, own in parts.items() if len(own) > 1}
    alone, uses = set(names) - set(several), Counter(part for own in parts.values() for part in own)
    if separator == "|":
        return list(several)
    if separator in _STRONG_SEPARATORS:
        return [name for name, own in several.items() if own & alone or all(uses[part] > 1 for part in own)]
    joined = [name for name, own in several.items() if own <= alone]
    return joined if len(joined) > 1 and len(joined) >= len(several) / 2 else []
