"""CSV and TSV. Every cell is read as text, so that `007` and `NA` stay what they are."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

from ical_ray.config.job import Data
from ical_ray.config.limits import MAX_CELL_CHARACTERS
from ical_ray.errors import JobError
from ical_ray.io.paths import Location
from ical_ray.io.tables.grid import SAMPLE_ROWS, Record, find_header, grid_table
from ical_ray.io.tables.lines import lines_of
from ical_ray.io.tables.table import Table

_EXCELS_HINT = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)


def open_delimited(file: Location, data: Data, names: set[str]) -> Table:
    start = list(islice(lines_of(file, data.encoding), SAMPLE_ROWS))
    hint = _EXCELS_HINT.fullmatch(start[0]) if start else None
    blanked = ["\n"] * bool(hint)  # so that the other lines keep their numbers
    start = blanked + start[len(blanked) :]
    chosen = data.delimiter or (hint and hint[1])
    usual = "\t,;|" if re.search(r"(?i)\.(tsv|tab)", file.name) else ",\t;|"
    delimiter = chosen or max(usual, key=lambda own: _fit(start, own, data, names))
    spaced = _is_spaced(_sample(start, delimiter, data), names)

    def records() -> Iterator[Record]:
        lines = chain(blanked, islice(lines_of(file, data.encoding), len(blanked), None))
        try:
            yield from _records(lines, delimiter, data.quoted, strict=True, spaced=spaced)
        except csv.Error as error:
            raise JobError(f"{file}, {error}") from None

    return grid_table(file, records, data.columns, names, "line")


def _records(lines: Iterable[str], delimiter: str, quoted: bool, strict: bool, spaced: bool) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    quoting = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader = csv.reader(lines, delimiter=delimiter, quoting=quoting, strict=strict, skipinitialspace=spaced)  # type: ignore[arg-type]
    number = 1
    try:
        for cells in reader:
            yield Record(number, cells)
            number = reader.line_num + 1
    except csv.Error as error:
        is_long = "field limit" in str(error)
        cause = f"a cell has over {MAX_CELL_CHARACTERS:,} characters, the limit, or " * is_long
        raise csv.Error(
            f"line {number}: {cause}a quotation mark is not closed right where its cell ends. Close it, and double "
            "any mark inside a quoted cell. If such marks are plain text, set data.quoted=false."
        ) from None


def _sample(lines: list[str], delimiter: str, data: Data) -> list[Record]:
    sample = list[Record]()
    with suppress(csv.Error):  # reading the rows will name it
        sample.extend(_records(lines, delimiter, data.quoted, strict=False, spaced=False))
    return [record for record in sample if record.filled]


def _fit(lines: list[str], delimiter: str, data: Data, names: set[str]) -> tuple[float, ...]:
    """The right separator frees the header's names, and gives the rows as many cells."""
    if not (sample := _sample(lines, delimiter, data)):
        return (-1,)
    place = 0 if data.columns else find_header(sample, names)
    header = Record(0, data.columns) if data.columns else sample[place]
    even = sum(len(row.cells) == len(header.cells) for row in sample[place:])
    is_split = len(header.cells) > 1 and even > 0
    return header.known(names), is_split, even


def _is_spaced(sample: list[Record], names: set[str]) -> bool:
    """Whether a space follows each separator, as in `text, label`."""
    cells = sample[find_header(sample, names)].cells[1:] if sample else []
    opens_a_quote = any(cell.startswith(' "') for record in sample for cell in record.cells[1:])
    return opens_a_quote or (bool(cells) and all(cell.startswith(" ") for cell in cells))
