"""Cells of text in rows, as CSV and Excel hold them: which row is the header, and what lies under it."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from operator import eq
from typing import NamedTuple

import pyarrow as pa

from ical_ray.errors import JobError
from ical_ray.io.batches import in_batches
from ical_ray.io.paths import Location
from ical_ray.io.tables.table import Batch, Table, empty_table, plain_name

SAMPLE_ROWS, TITLE_ROWS = 200, 20
log = logging.getLogger(__name__)


class Record(NamedTuple):
    number: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)

    def known(self, names: set[str]) -> int:
        return len({plain_name(cell[:200]) for cell in self.cells} & names)


def sample_of(records: Iterable[Record]) -> list[Record]:
    return list(islice((record for record in records if record.filled), SAMPLE_ROWS))


def find_header(sample: Sequence[Record], names: set[str]) -> int:
    """Its place in the sample. One known name does not make a header of a row that looks like those above it."""
    top = sample[:TITLE_ROWS]
    place = next((place for place, record in enumerate(top) if record.filled > 1 or record.known(names)), 0)
    if top[place].filled == 1 and place and plain_name("".join(top[place].cells)) != "text":
        place = next((place for place, record in enumerate(top) if record.filled > 1), 0)
    for later, record in enumerate(top[place + 1 :], place + 1):
        known, best = record.known(names), top[place].known(names)
        is_wider = all(above.filled < record.filled for above in top[:later])
        follows_a_title = later == 1 and record.number > top[0].number + 1  # and the blank line under that
        if (known and is_wider and known >= best) or (known > best and (known > 1 or follows_a_title)):
            place = later
    return place


def grid_table(
    file: Location, records: Callable[[], Iterator[Record]], columns: list[str] | None, names: set[str], unit: str
) -> Table:
    if not (sample := sample_of(records())):
        return empty_table(file)
    place = -1 if columns else find_header(sample, names)
    if columns and (
        sample[0].known(names) > 1 or any(map(eq, map(plain_name, columns), map(plain_name, sample[0].cells)))
    ):
        place = 0  # it has a header after all, whose names these replace
    header = Record(sample[place].number if place >= 0 else 0, columns or sample[place].cells)
    if place > 0:
        log.info("%s: the header is in %s %d, and what is above it is passed over", file, unit, header.number)
    schema = pa.schema([(name, pa.large_string()) for name in _column_names(file, header.cells, names)])
    width, widths = len(schema), _widths(header, sample[place + 1 :])

    def under_the_header() -> Iterator[Record]:
        blanks = list[Record]()
        for record in records():
            number, cells = record
            if number <= header.number or (width > 1 and cells == header.cells):  # as where files were joined
                continue
            is_an_empty_cell = width == 1 and cells == [""]  # written as `""`
            if not "".join(cells).strip() and not is_an_empty_cell:
                # Under a header of one column, a blank line between rows is a row with an empty cell.
                blanks += [Record(number, [""])] * (width == 1)
                continue
            if len(cells) not in widths or "".join(cells[width:]).strip():
                raise JobError(f"{file}, {unit} {number}: {_ragged(cells, width, bool(columns))}")
            yield from blanks
            yield record if len(cells) == width else Record(number, (cells + [""] * width)[:width])
            blanks = []

    def batches() -> Iterator[Batch]:
        for batch in in_batches(under_the_header(), lambda record: sum(map(len, record.cells))):
            numbers, rows = zip(*batch, strict=True)
            yield Batch(pa.table(list(map(list, zip(*rows, strict=True))), schema=schema), numbers)

    return Table(file, schema, batches, unit, header_may_be_a_row=not columns)


def _column_names(file: Location, cells: list[str], known: set[str]) -> list[str]:
    """A name may stand twice only if no one will ask for it."""
    names = [cell.strip() for cell in cells]
    if repeated := [name for name, count in Counter(names).items() if count > 1 and plain_name(name) in known]:
        raise JobError(
            f"{file} has two columns named {repeated[0][:60]!r}. Rename one. If it has no header, set data.columns."
        )
    firsts = {name: place for place, name in reversed(list(enumerate(names)))}
    return [name if firsts[name] == place else f"{name or 'Unnamed'}: {place}" for place, name in enumerate(names)]


def _widths(header: Record, rows: Sequence[Record]) -> set[int]:
    """A separator may end the header alone, or most rows alone. Any other spare cell may be a text that was cut."""
    named = max(place for place, cell in enumerate(header.cells, 1) if cell.strip())
    usual, count = next(iter(Counter(len(row.cells) for row in rows).most_common(1)), (0, 0))
    return {len(header.cells)} | ({usual} if usual >= named and count > len(rows) / 2 else set())


def _ragged(cells: list[str], width: int, named_by_the_job: bool) -> str:
    found = f"{len(cells)} cell{'s' * (len(cells) != 1)}"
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
