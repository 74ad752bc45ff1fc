"""Cells of text in rows, as CSV and Excel hold them: which row is the header, and what lies under it."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import pyarrow as pa

from ical_ray.errors import JobError
from ical_ray.io.batches import in_batches
from ical_ray.io.column_names import normalise_name
from ical_ray.io.paths import Location
from ical_ray.io.tables.table import Batch, Table, empty_table

SAMPLE_ROWS = 200
TITLE_ROWS = 20  # the header is looked for among this many rows, since titles may stand above it
log = logging.getLogger(__name__)


class Record(NamedTuple):
    """One row of a grid."""

    number: int  # of its line or row, from 1
    cells: list[str]

    @property
    def filled_cells(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)

    def count_known(self, known_names: set[str]) -> int:
        """Count the known column names among the cells."""
        return len({normalise_name(cell[:200]) for cell in self.cells} & known_names)


def take_sample(records: Iterable[Record]) -> list[Record]:
    """Return the first `SAMPLE_ROWS` records that are not blank."""
    return list(islice((record for record in records if record.filled_cells), SAMPLE_ROWS))


def find_header(sample: Sequence[Record], known_names: set[str]) -> int:
    """Return the header's index in the sample.

    It is the first row with several cells or a known name, unless a later row is clearly better. One known name does
    not make a header of a row that looks like those above it.
    """
    top = sample[:TITLE_ROWS]
    candidates = (index for index, row in enumerate(top) if row.filled_cells > 1 or row.count_known(known_names))
    best = next(candidates, 0)
    # Below the first row, a lone cell with a known name other than `text` may be a subtitle.
    if top[best].filled_cells == 1 and best > 0 and normalise_name("".join(top[best].cells)) != "text":
        best = next((index for index, row in enumerate(top) if row.filled_cells > 1), 0)

    for index, row in enumerate(top[best + 1 :], best + 1):
        known = row.count_known(known_names)
        best_known = top[best].count_known(known_names)
        is_wider = all(above.filled_cells < row.filled_cells for above in top[:index])
        follows_a_title = index == 1 and row.number > top[0].number + 1  # and the blank line under that
        wins_by_width = known > 0 and is_wider and known >= best_known
        wins_by_names = known > best_known and (known > 1 or follows_a_title)
        if wins_by_width or wins_by_names:
            best = index
    return best


def grid_table(
    file: Location,
    records: Callable[[], Iterator[Record]],
    columns: list[str] | None,
    known_names: set[str],
    unit: str,
) -> Table:
    """Return the rows under a grid's header as a table of strings.

    Each call of `records` reads the grid from its start. `columns` is `data.columns`, and `unit` is "line" or "row".
    """
    sample = take_sample(records())
    if not sample:
        return empty_table(file)
    if not columns:
        header_index = find_header(sample, known_names)
        header = sample[header_index]
        if header_index > 0:
            log.info("%s: the header is in %s %d, and what is above it is ignored", file, unit, header.number)
        sample_rows = sample[header_index + 1 :]
    elif _is_header_despite_columns(sample[0], columns, known_names):
        header = Record(sample[0].number, columns)
        sample_rows = sample[1:]
    else:
        header = Record(0, columns)
        sample_rows = sample
    schema = pa.schema([(name, pa.large_string()) for name in _column_names(file, header.cells, known_names)])
    width = len(schema)
    allowed_widths = _allowed_widths(header, sample_rows)

    def data_rows() -> Iterator[Record]:
        pending_blanks: list[Record] = []
        for record in records():
            number, cells = record
            repeats_header = width > 1 and cells == header.cells  # as where files were concatenated
            if number <= header.number or repeats_header:
                continue
            is_an_empty_cell = width == 1 and cells == [""]  # written as `""`
            if not "".join(cells).strip() and not is_an_empty_cell:
                if width == 1:  # a blank line is then a row with an empty cell, if any row follows it
                    pending_blanks.append(Record(number, [""]))
                continue
            if len(cells) not in allowed_widths or "".join(cells[width:]).strip():
                raise JobError(f"{file}, {unit} {number}: {_describe_ragged_row(cells, width, bool(columns))}")
            yield from pending_blanks
            pending_blanks = []
            if len(cells) == width:
                yield record
            else:
                padded = cells + [""] * width
                yield Record(number, padded[:width])

    def batches() -> Iterator[Batch]:
        for batch in in_batches(data_rows(), lambda record: sum(map(len, record.cells))):
            numbers, rows = zip(*batch, strict=True)
            by_column = [list(cells) for cells in zip(*rows, strict=True)]
            yield Batch(pa.table(by_column, schema=schema), numbers)

    def all_numbers() -> Iterator[int]:
        for number, cells in records():
            is_blank_line = unit == "line" and len(cells) <= 1 and not "".join(cells).strip()
            if number > header.number and not is_blank_line:
                yield number

    return Table(file, schema, batches, unit, header_may_be_a_row=not columns, all_numbers=all_numbers)


def _is_header_despite_columns(first: Record, columns: list[str], known_names: set[str]) -> bool:
    """Return whether the first row is a header after all, whose names `data.columns` replaces."""
    if first.count_known(known_names) > 1:
        return True
    return any(normalise_name(name) == normalise_name(cell) for name, cell in zip(columns, first.cells, strict=False))


def _column_names(file: Location, cells: list[str], known_names: set[str]) -> list[str]:
    """Return a distinct name for each column. A known name may not repeat, since it could mean either column."""
    names = [cell.strip() for cell in cells]
    repeated = [name for name, count in Counter(names).items() if count > 1 and normalise_name(name) in known_names]
    if repeated:
        raise JobError(
            f"{file} has two columns named {repeated[0][:60]!r}. Rename one. If it has no header, set data.columns."
        )
    seen = set()
    distinct = []
    for index, name in enumerate(names):
        distinct.append(f"{name or 'Unnamed'}: {index}" if name in seen else name)
        seen.add(name)
    return distinct


def _allowed_widths(header: Record, rows: Sequence[Record]) -> set[int]:
    """Return the numbers of cells that a row may have.

    A separator may end the header alone, or most rows alone. Any other spare cell may be a text that was cut.
    """
    last_named = max(position for position, cell in enumerate(header.cells, 1) if cell.strip())
    widths = {len(header.cells)}
    if rows:
        usual_width, count = Counter(len(row.cells) for row in rows).most_common(1)[0]
        if usual_width >= last_named and count > len(rows) / 2:
            widths.add(usual_width)
    return widths


def _describe_ragged_row(cells: list[str], width: int, named_by_the_job: bool) -> str:
    found = "1 cell" if len(cells) == 1 else f"{len(cells)} cells"
    if any("\n" in cell or "\r" in cell for cell in cells):
        return (
            f"a quotation mark opens here, and takes in later lines: {found}, not {width}. "
            "Close it, or set data.quoted=false if such marks are plain text."
        )
    expected = f"where data.columns names {width}" if named_by_the_job else f"under a header of {width}"
    return (
        f"{found} {expected}. Give the row every cell, with quotes around a text that holds the separator. "
        "If the separator was mistaken, set data.delimiter."
    )
