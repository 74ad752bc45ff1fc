"""A table's cells → the names of classes."""

import ast
import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from ical_ray.config.job import Data
from ical_ray.data.texts import folded
from ical_ray.errors import JobError

# One name, a set of them, or no label.
Label = str | tuple[str, ...] | None
WHOLE = "none"  # the `data.label_separator` that takes each cell for one label, whatever it looks like
_ITEM = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|-?\d++(?:\.\d*)?"""
_PRINTED_LIST = re.compile(rf"[\[({{]\s*(?:(?:np\.\w+\((?:{_ITEM})\)|{_ITEM})[\s,]*+)*+[\])}}]")
_STRONG_SEPARATORS = "|;,\n，、；"
_FLAGS = ("0", "1", "0.0", "1.0", "0.", "1.", "False", "True")


def label_in(cell: Any, data: Data, class_names: Sequence[str] | None) -> Label:
    separator = None if data.label_separator == WHOLE else data.label_separator
    separator = {"\\n": "\n", "\\t": "\t"}.get(separator or "", separator)
    if separator and not isinstance(cell, list):
        cell = _parts(cell, separator) if isinstance(cell, str) else [cell]
    if isinstance(cell, list):
        if len(flags := [str(item) in _FLAGS for item in cell]) > len(set(map(str, cell))) and all(flags):
            raise JobError(f"{cell!r:.60} looks like a flag for each class. List only the classes that the row has.")
        return tuple(dict.fromkeys(name for item in cell if (name := _name(item, class_names))))
    return _name(cell, class_names)


def clean_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).replace("\xa0", " ").strip().strip("\u200b\ufeff")


def _parts(cell: str, separator: str) -> list[Any]:
    """pandas saves a list as Python or NumPy prints it, and `ical predict` as JSON."""
    if _PRINTED_LIST.fullmatch(text := cell.strip()):
        with suppress(ValueError, SyntaxError):
            return [_unquoted(item) for item in re.findall(_ITEM, re.sub(r"np\.\w+\(", "", text))]
    return (text[1:-1] if re.fullmatch(r"\[[^][]*\]", text) else cell).split(separator)


def _unquoted(item: str) -> Any:
    return (json.loads if item[0] == '"' else ast.literal_eval)(item) if item[0] in "'\"" else item


def _name(cell: Any, class_names: Sequence[str] | None) -> str | None:
    if cell is None or cell != cell:
        return None
    if isinstance(cell, dict | list | bytes):
        raise JobError(f"{cell!r:.60} is no label. Set data.label_column to a column of names or numbers.")
    # A column of whole numbers turns into floats once one cell is empty.
    name = clean_name(str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell))
    if not (name and class_names):
        return name or None
    if number := re.fullmatch(r"(-1|\d{1,9})(\.0*)?", name):
        if number[1] == "-1":  # Hugging Face's mark for a row without a label
            return None
        if int(number[1]) < len(class_names):
            return clean_name(class_names[int(number[1])])
    if name not in class_names:
        raise JobError(f"The label is {name[:60]!r}, and data.class_names names 0 to {len(class_names) - 1}.")
    return name


def joined_list(places: Mapping[str, str]) -> str | None:
    """A complaint about a label that looks like several. `places` has each label, and where it is first seen."""
    printed = (name for name in places if _PRINTED_LIST.fullmatch(name) and not re.fullmatch(r".\d+.|\([^']*\)", name))
    found = [(name, ",") for name in printed] or [
        (name, separator) for separator in f"{_STRONG_SEPARATORS}/+ " for name in _joined(list(places), separator)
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


def spelling_of(name: str) -> str:
    """Equal for labels that are probably one: `Refund`, `refund` and `refund.`; or `1` and `1.0`."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", folded(name)).removesuffix(".")


def one_spelling(counts: Mapping[str, int], places: Mapping[str, str], similar: str) -> dict[str, str]:
    """Each label's class, by `data.similar_labels`. Where they are merged, the commonest spelling names it."""
    groups = defaultdict(list)
    for name in sorted(counts, key=lambda name: (-counts[name], name)):
        groups[name if similar == "keep" else spelling_of(name)].append(name)
    if similar == "refuse" and (clashes := [group for group in groups.values() if len(group) > 1]):
        usual, rare = clashes[0][:2]
        more = f", as do those of {len(clashes) - 1} more" * (len(clashes) > 1)
        raise JobError(
            f"{places[rare]}: the label {rare!r} differs from {usual!r} only in case, spacing or punctuation{more}. "
            "Set data.similar_labels=merge if they are one class, or data.similar_labels=keep if they are two."
        )
    return {name: group[0] for group in groups.values() for name in group}
