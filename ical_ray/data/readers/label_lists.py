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
_NUMBER_PAIR = re.compile(r"\[(-?\d+(?:\.\d+)?), ?(-?\d+(?:\.\d+)?)\]")
_NAME_IN_BRACKETS = re.compile(r".\d+.|\([^']*\)")  # such as `[1]` and `(1, 2)`, which may each be one label
_STRONG_SEPARATORS = "|;,\n，、；"  # rare within one label's name


def are_printed_lists(names: Collection[str]) -> bool:
    """Return whether a column with these distinct cells can only hold lists.

    Quoted items in brackets settle it. `[1]`, `{a}` and `[a, b]` might be names, so then every cell must be such.
    """
    if any(_WRAPPED_LIST.fullmatch(name) or _SCALA_LIST.fullmatch(name) or _has_quoted_items(name) for name in names):
        return True
    if not names or _are_ranges(names):
        return False
    if all(_POSTGRES_ARRAY.fullmatch(name) for name in names):
        return True
    if not all(_BRACKETS.fullmatch(name) for name in names):
        return False
    return all(_PRINTED_LIST.fullmatch(name) for name in names) or any("," in name for name in names)


def is_printed_object(cell: str) -> bool:
    """Return whether a cell is like `{'a': 1}`, which is neither a name nor a list of them."""
    return bool(_OBJECT.fullmatch(cell) and not _WRAPPED_LIST.fullmatch(cell))


def split_list(cell: str, separator: str | None) -> list[str]:
    """Return the items of a list as any program prints it. Without a separator, any other cell is one item."""
    if _EMPTY_LIST.fullmatch(cell):
        return []
    r_range = _R_RANGE.fullmatch(cell)
    if r_range and not separator:
        first, last = map(int, r_range.groups())
        return [str(number) for number in range(first, last + 1)] or [cell]
    scala_list = _SCALA_LIST.fullmatch(cell)
    if scala_list:
        return scala_list[1].split(",")
    wrapped = _WRAPPED_LIST.fullmatch(cell)
    if wrapped:
        cell = wrapped[1] or wrapped[2]
    postgres_array = _POSTGRES_ARRAY.fullmatch(cell)
    if postgres_array and separator in (None, ",") and not _PRINTED_LIST.fullmatch(cell):
        with suppress(csv.Error):
            return next(csv.reader([postgres_array[1]], escapechar="\\", doublequote=False, skipinitialspace=True))
    return split_python_list(cell, separator)


def split_python_list(cell: str, separator: str | None) -> list[str]:
    """Return the items of a list as Python, NumPy or JSON prints it, or else split the cell at the separator."""
    if _PRINTED_LIST.fullmatch(cell):
        without_numpy_types = re.sub(r"np\.\w+\(", "", cell)
        with suppress(ValueError, SyntaxError):
            return [_unquote(item) for item in re.findall(_ITEM, without_numpy_types)]
    brackets = _BRACKETS.fullmatch(cell)
    if brackets:
        return brackets[1].split(separator or ",")
    return cell.split(separator) if separator else [cell]


def _has_quoted_items(name: str) -> bool:
    if not _PRINTED_LIST.fullmatch(name):
        return False
    is_quoted_remark = re.fullmatch(r'\("[^"]*"\)', name)  # Python would print a tuple of one with a comma
    return ("'" in name or '"' in name) and not is_quoted_remark


def _are_ranges(names: Collection[str]) -> bool:
    """Return whether the names are bins that follow each other, such as `[0, 17]` and `[18, 64]`."""
    bins = []
    for name in names:
        pair = _NUMBER_PAIR.fullmatch(name)
        if not pair:
            return False
        bins.append((float(pair[1]), float(pair[2])))
    edges = [edge for low_and_high in sorted(bins) for edge in low_and_high]
    return edges == sorted(edges) and edges[-1] > 1


def _unquote(item: str) -> str:
    if item.startswith('"'):
        return json.loads(item)
    if item.startswith("'"):
        return ast.literal_eval(item)
    return item


def describe_joined_label(places: Mapping[str, str], weak_separators: str) -> str | None:
    """Return a message about the first label that looks like several, if one does.

    `places` maps each label to where it is first seen.
    """
    names = [name for name in places if not _INTERVAL.fullmatch(name)]
    suspects = [
        (name, ",") for name in names if _PRINTED_LIST.fullmatch(name) and not _NAME_IN_BRACKETS.fullmatch(name)
    ]
    if not suspects:
        for separator in _STRONG_SEPARATORS + weak_separators:
            suspects += [(name, separator) for name in _find_joined(names, separator)]
    if not suspects:
        return None
    name, separator = suspects[0]
    escaped_separator = repr(separator)[1:-1]
    return (
        f"{places[name]}: {name[:80]!r} looks like a list of labels. If a row may have several, set "
        f"'data.label_separator={escaped_separator}'."
    )


def _find_joined(names: list[str], separator: str) -> list[str]:
    """Return the names that this separator splits into parts that are labels elsewhere too.

    Ordinary names hold `/`, `+` and spaces, so these weak separators need more evidence.
    """
    parts_by_name = {name: {part.strip() for part in name.split(separator)} - {""} for name in names}
    compound = {name: parts for name, parts in parts_by_name.items() if len(parts) > 1}
    if separator == "|":
        return list(compound)
    simple = set(names) - set(compound)
    if separator in _STRONG_SEPARATORS:
        uses = Counter(part for parts in parts_by_name.values() for part in parts)
        return [name for name, parts in compound.items() if parts & simple or all(uses[part] > 1 for part in parts)]
    joined = [name for name, parts in compound.items() if parts <= simple]
    return joined if len(joined) > 1 and len(joined) >= len(compound) / 2 else []
