"""Guesses a file's format from its first lines, where its suffix says nothing."""

import csv
import re
from collections.abc import Sequence
from itertools import islice

from ical_ray.config.job import Data
from ical_ray.io.column_names import normalise_name
from ical_ray.io.paths import Location
from ical_ray.io.tables.grid import TITLE_ROWS
from ical_ray.io.tables.lines import read_lines

_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__\S")
_JSON_OBJECT = re.compile(r'\{\s*"[^"]*"\s*:.*\}')
_COLUMN_NAME = re.compile(r"([\w#:.()/-]+( [\w#:.()/-]+){0,2})?")


def read_first_lines(file: Location, data: Data) -> list[str]:
    """Return the first lines that are not blank, stripped."""
    stripped = (line.strip() for line in read_lines(file, data.encoding))
    return list(islice(filter(None, stripped), TITLE_ROWS))


def looks_like_fasttext(lines: Sequence[str]) -> bool:
    """Return whether the lines have fastText's labels. The first alone does not count, as it may be a header."""
    has_label = [_FASTTEXT_LABEL.search(line) is not None for line in lines]
    if not lines or not has_label[0]:
        return False
    return len(lines) == 1 or any(has_label[1:])


def looks_like_json_lines(lines: Sequence[str]) -> bool:
    return bool(lines) and all(_JSON_OBJECT.fullmatch(line) for line in lines)


def looks_like_table(lines: Sequence[str], known_names: set[str]) -> bool:
    """Return whether the lines are rows of several cells, and not prose or a text on each line."""
    if looks_like_fasttext(lines) or looks_like_json_lines(lines):
        return True
    for delimiter in ",;|\t":
        rows = [next(csv.reader([line[:10_000]], delimiter=delimiter)) for line in lines]
        if any(_is_known_header(row, known_names) for row in rows):
            return True
        is_rectangular = len(rows) > 1 and len(rows[0]) > 1 and all(len(row) == len(rows[0]) for row in rows[:5])
        if is_rectangular and (delimiter == "\t" or all(_COLUMN_NAME.fullmatch(cell) for cell in rows[0])):
            return True
    return False


def _is_known_header(cells: list[str], known_names: set[str]) -> bool:
    """Return whether the cells are a header with known names: `text, label` is one, and `Question, please` is not."""
    if len(cells) < 2:
        return False
    known = sum(normalise_name(cell) in known_names for cell in cells)
    return known > 1 or (known == 1 and all(_COLUMN_NAME.fullmatch(cell) for cell in cells))
