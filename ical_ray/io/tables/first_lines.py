"""What a file whose suffix says nothing holds, going by its first lines."""

import csv
import re
from collections.abc import Sequence
from itertools import islice

from ical_ray.config.job import Data
from ical_ray.io.paths import Location
from ical_ray.io.tables.grid import TITLE_ROWS
from ical_ray.io.tables.lines import lines_of
from ical_ray.io.tables.table import plain_name

_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__\S")
_JSON_OBJECT = re.compile(r'\{\s*"[^"]*"\s*:.*\}')
_COLUMN_NAME = re.compile(r"([\w#:.()/-]+( [\w#:.()/-]+){0,2})?")


def first_lines(file: Location, data: Data) -> list[str]:
    """Those that are not blank."""
    return list(islice(filter(None, map(str.strip, lines_of(file, data.encoding))), TITLE_ROWS))


def are_fasttext(lines: Sequence[str]) -> bool:
    """A header may name a column `__label__`, so more than the first line must have one."""
    labelled = [_FASTTEXT_LABEL.search(line) is not None for line in lines]
    return bool(lines) and labelled[0] and (len(lines) == 1 or any(labelled[1:]))


def are_json(lines: Sequence[str]) -> bool:
    return bool(lines) and all(map(_JSON_OBJECT.fullmatch, lines))


def are_a_table(lines: Sequence[str], names: set[str]) -> bool:
    """Whether they are rows of several cells, and not prose or a text on each line."""
    if are_fasttext(lines) or are_json(lines):
        return True
    for delimiter in ",;|\t":
        rows = [next(csv.reader([line[:10_000]], delimiter=delimiter)) for line in lines]
        if any(_is_known_header(row, names) for row in rows):
            return True
        is_even = len(rows) > 1 and len(rows[0]) > 1 and all(len(row) == len(rows[0]) for row in rows[:5])
        if is_even and (delimiter == "\t" or all(map(_COLUMN_NAME.fullmatch, rows[0]))):
            return True
    return False


def _is_known_header(cells: list[str], names: set[str]) -> bool:
    """`text, label` is one, and `Question, please` is not."""
    known = sum(plain_name(cell) in names for cell in cells)
    return len(cells) > 1 and (known > 1 or (known == 1 and all(map(_COLUMN_NAME.fullmatch, cells))))
