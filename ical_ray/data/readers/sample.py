"""A table's first rows, and what kind of thing each column seems to hold."""

import re
from functools import cached_property
from typing import Any

from ical_ray.data.image.images import SUFFIXES
from ical_ray.data.readers.labels import MISSING_MARKS, parse_flag
from ical_ray.data.readers.layouts import SPLIT_WORDS
from ical_ray.io.column_names import find_name, names_within, split_dotted
from ical_ray.io.tables.table import Table

MIN_ROWS_FOR_UNIQUE = 20  # fewer rows may all differ by chance
_DATE_OR_TIME = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d\d?:\d\d)\b.*", re.DOTALL
)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?")
_WORD = re.compile(r"[^\W\d_]{2,}")
_UNSPACED_RUN = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u4e00-\u9fff]{5}")  # Thai, Lao, kana and Han


class Sample:
    """A table's first batch. The methods take a column's name."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.names: list[str] = list(table.schema.names)
        self._batch = next(table.batches(), None)
        self._cells: dict[str, list[Any]] = {}

    @property
    def is_empty(self) -> bool:
        return self._batch is None

    def cells(self, name: str) -> list[Any]:
        """Return the column's cells that are neither empty nor NaN, with strings stripped."""
        if name not in self._cells:
            cells = self._batch.cells(name) if self._batch else []
            cells = [cell.strip() if isinstance(cell, str) else cell for cell in cells]
            self._cells[name] = [cell for cell in cells if cell not in (None, "", []) and cell == cell]
        return self._cells[name]

    def texts(self, name: str) -> list[str]:
        """Return the column's strings and numbers as text, without the marks for an empty cell."""
        texts = (str(cell) for cell in self.cells(name) if not isinstance(cell, dict | list | bytes))
        return [text for text in texts if text not in MISSING_MARKS]

    def find(self, name: str | None) -> str | None:
        """Return the column of this name, in any case and spacing, or a dotted name that leads into a column."""
        if name is None:
            return None
        column = find_name(name, self.names)
        if column is not None:
            return column
        is_nested = split_dotted(name, self.names) is not None
        return name if is_nested and (self.is_empty or self.cells(name)) else None

    @cached_property
    def listing(self) -> str:
        """A sentence for messages, with the names that a key could give."""
        names = [inner for name in self.names for inner in names_within(name, self._first_cell(name))]
        listed = ", ".join(repr(name[:60]) for name in names[:20])
        if len(names) > 20:
            listed += ", …"
        return f"It has {listed}."

    def _first_cell(self, name: str) -> Any:
        return next(iter(self.cells(name)), None)

    def count_words(self, name: str) -> int:
        return sum(len(cell.split()) for cell in self.cells(name) if isinstance(cell, str))

    def holds_images(self, name: str) -> bool:
        cells = self.cells(name)[:100]
        return sum(_is_image(cell) for cell in cells) > len(cells) / 2

    def holds_objects(self, name: str) -> bool:
        """Return whether the cells are dicts, or lists of them."""
        first = self._first_cell(name)
        if isinstance(first, list):
            first = first[0]
        return isinstance(first, dict)

    def holds_flags(self, name: str) -> bool:
        """Return whether every cell is a flag, and at least one is set."""
        flags = {parse_flag(text) for text in self.texts(name)}
        return True in flags and None not in flags

    def holds_splits(self, name: str) -> bool:
        texts = self.texts(name)
        return bool(texts) and all(text.casefold() in SPLIT_WORDS for text in texts)

    def holds_sentences(self, name: str) -> bool:
        """Return whether the cells have several words each, and differ as labels do not."""
        texts = self.texts(name)[:200]
        mostly_sentences = sum(_is_sentence(text) for text in texts) > len(texts) / 2
        are_varied = len(set(texts)) > max(len(texts) / 4, 1)
        return mostly_sentences and are_varied and not self.holds_dates(name)

    def holds_dates(self, name: str) -> bool:
        texts = self.texts(name)
        return sum(_DATE_OR_TIME.fullmatch(text) is not None for text in texts) > len(texts) / 2

    def holds_measures(self, name: str) -> bool:
        """Return whether the cells are shares or amounts. Half stars, and codes such as 1.10, are not."""
        texts = set(self.texts(name))
        if not all(_NUMBER.fullmatch(text) for text in texts):
            return False
        values = {float(text) for text in texts}
        fractions = {value for value in values if not value.is_integer()}
        are_shares = bool(fractions) and all(0 <= value <= 1 for value in values)
        have_many_decimals = any(round(value, 3) != value for value in fractions)
        return are_shares or len(fractions) > 20 or have_many_decimals

    def is_unique(self, name: str) -> bool:
        """Return whether nearly every row has a different value, as far as there are rows enough to tell."""
        texts = self.texts(name)
        return len(texts) >= MIN_ROWS_FOR_UNIQUE and len(set(texts)) > 0.9 * len(texts)

    def holds_ids(self, name: str) -> bool:
        """Return whether the cells are unique codes: single ASCII words or paths with a digit."""
        texts = self.texts(name)
        codes = [text for text in texts if re.fullmatch(r"[\w./\\-]+", text, re.ASCII) and re.search(r"\d", text)]
        return self.is_unique(name) and len(codes) > 0.9 * len(texts)


def _is_sentence(text: str) -> bool:
    has_several_words = len(_WORD.findall(text[:500])) > 1 and len(text.split()) > 1
    return has_several_words or _UNSPACED_RUN.search(text) is not None


def _is_image(cell: Any) -> bool:
    if isinstance(cell, dict):
        return "bytes" in cell
    return isinstance(cell, bytes) or (isinstance(cell, str) and cell.lower().endswith(SUFFIXES))
