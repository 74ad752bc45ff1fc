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
from ical_ray.io.tables.lines import read_lines
from ical_ray.io.tables.table import Table

_SEPARATOR_HINT = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)  # a first line that Excel understands


def open_delimited(file: Location, data: Data, known_names: set[str]) -> Table:
    """Open a CSV or TSV file. The delimiter is guessed, unless `data.delimiter` or a `sep=` line gives it."""
    head = list(islice(read_lines(file, data.encoding), SAMPLE_ROWS))
    hint = _SEPARATOR_HINT.fullmatch(head[0]) if head else None
    if hint:
        head[0] = "\n"  # blanked and not dropped, so that the other lines keep their numbers

    if data.delimiter:
        delimiter = data.delimiter
    elif hint:
        delimiter = hint[1]
    else:
        candidates = "\t,;|" if re.search(r"(?i)\.(tsv|tab)", file.name) else ",\t;|"  # the first wins a tie
        delimiter = max(candidates, key=lambda candidate: _score_delimiter(head, candidate, data, known_names))
    spaced = _has_space_after_delimiter(_parse_sample(head, delimiter, data), known_names)

    def records() -> Iterator[Record]:
        lines = read_lines(file, data.encoding)
        if hint:
            lines = chain(["\n"], islice(lines, 1, None))
        try:
            yield from _parse_records(lines, delimiter, data.quoted, strict=True, spaced=spaced)
        except csv.Error as error:
            raise JobError(f"{file}, {error}") from None

    return grid_table(file, records, data.columns, known_names, "line")


def _parse_records(lines: Iterable[str], delimiter: str, quoted: bool, strict: bool, spaced: bool) -> Iterator[Record]:
    """Yield each row's cells, with the number of the line on which it starts."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    quoting = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader = csv.reader(lines, delimiter=delimiter, quoting=quoting, strict=strict, skipinitialspace=spaced)  # type: ignore[arg-type]
    number = 1
    try:
        for cells in reader:
            yield Record(number, cells)
            number = reader.line_num + 1
    except csv.Error as error:
        cause = "a quotation mark is not closed right where its cell ends"
        if "field limit" in str(error):
            cause = f"a cell has over {MAX_CELL_CHARACTERS:,} characters, the limit, or {cause}"
        raise csv.Error(
            f"line {number}: {cause}. Close it, and double any mark inside a quoted cell. "
            "If such marks are plain text, set data.quoted=false."
        ) from None


def _parse_sample(lines: list[str], delimiter: str, data: Data) -> list[Record]:
    """Return the rows that are not blank, up to the first that cannot be parsed."""
    sample: list[Record] = []
    with suppress(csv.Error):  # reading the rows will report it
        sample.extend(_parse_records(lines, delimiter, data.quoted, strict=False, spaced=False))
    return [record for record in sample if record.filled_cells]


def _score_delimiter(lines: list[str], delimiter: str, data: Data, known_names: set[str]) -> tuple[float, ...]:
    """Return a sort key that is highest for the likeliest delimiter.

    The right one reveals known names in the header, and gives the rows as many cells as the header has.
    """
    sample = _parse_sample(lines, delimiter, data)
    if not sample:
        return (-1,)
    header_index = 0 if data.columns else find_header(sample, known_names)
    header = Record(0, data.columns) if data.columns else sample[header_index]
    rows_as_wide = sum(len(row.cells) == len(header.cells) for row in sample[header_index:])
    splits_rows = len(header.cells) > 1 and rows_as_wide > 0
    return header.count_known(known_names), splits_rows, rows_as_wide


def _has_space_after_delimiter(sample: list[Record], known_names: set[str]) -> bool:
    """Return whether a space follows each delimiter, as in `text, label`."""
    if not sample:
        return False
    if any(cell.startswith(' "') for record in sample for cell in record.cells[1:]):
        return True
    header = sample[find_header(sample, known_names)]
    return len(header.cells) > 1 and all(cell.startswith(" ") for cell in header.cells[1:])
