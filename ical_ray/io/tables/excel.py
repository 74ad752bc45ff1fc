"""Excel and OpenDocument workbooks: which sheet holds the table."""

import logging

from ical_ray.config.job import Data
from ical_ray.errors import JobError, some, suggestion
from ical_ray.io.paths import Location
from ical_ray.io.tables.grid import Record, find_header, grid_table, sample_of
from ical_ray.io.tables.table import Table, plain_name
from ical_ray.io.tables.workbook import Workbook

log = logging.getLogger(__name__)


def open_excel(file: Location, data: Data, names: set[str]) -> Table:
    book = Workbook(file)
    candidates = book.visible
    if data.sheet:
        candidates = [name for name in book.names if plain_name(name) == plain_name(data.sheet)]
        if not candidates:
            raise JobError(f"data.sheet: {file} has no sheet {data.sheet!r}. {suggestion(data.sheet, book.names)}")
    if not data.has_first_rules:
        book.refuse_far_cells(candidates)
    sheets = {name: book.records(name) for name in candidates}
    sheets = {name: records for name, records in sheets.items() if sample_of(records)}
    if not sheets:
        return grid_table(file, lambda: iter([]), data.columns, names, "row")

    chosen = _chosen(file, sheets, names)
    records = sheets.pop(chosen)
    if not data.has_first_rules:
        _refuse_continuations(file, chosen, records, sheets)
        book.pad_numbers(chosen, records)
        sample = sample_of(records)
        header = Record(0, sample[0].cells) if data.columns else sample[find_header(sample, names)]
        book.fill_merged_rows(chosen, records, header)
    left_out = [f"{name!r} ({_filled_rows(other):,} rows)" for name, other in sheets.items()]
    if not data.sheet:
        left_out += [f"{name!r} (hidden)" for name in book.names if name not in book.visible]
    if left_out:
        log.warning("%s: only the sheet %r is read (data.sheet), and not %s", file, chosen, some(left_out))
    return grid_table(file, lambda: iter(records), data.columns, names, "row")


def _chosen(file: Location, sheets: dict[str, list[Record]], names: set[str]) -> str:
    """The sheet whose header has the most known names, unless a longer one has some too."""
    samples = {name: sample_of(records) for name, records in sheets.items()}
    known = {name: sample[find_header(sample, names)].known(names) for name, sample in samples.items()}
    best = [name for name in known if known[name] == max(known.values())]
    best += [name for name in known if known[name] and len(samples[name]) > len(samples[best[0]]) and name not in best]
    if len(best) > 1:
        raise JobError(f"Cannot tell which sheet of {file} holds the data: {', '.join(best)}. Set data.sheet.")
    return best[0]


def _refuse_continuations(file: Location, chosen: str, table: list[Record], others: dict[str, list[Record]]) -> None:
    """Refuse a sheet that is as wide, and from its first row on repeats the table's labels. A legend has each once."""
    for name, records in others.items():
        if len(records[0].cells) != len(table[0].cells):
            continue
        for column, cells in enumerate(zip(*(record.cells for record in sample_of(records)), strict=True)):
            in_table = sum(record.cells[column] == cells[0] for record in table)
            if cells[0].strip() and in_table > 1 and len(set(cells)) < len(cells):
                raise JobError(
                    f"{file}: the sheet {name!r} has no header, and looks like more rows of {chosen!r}. "
                    "Put all rows in one sheet, or set data.sheet to read one alone."
                )


def _filled_rows(records: list[Record]) -> int:
    return sum(record.filled > 0 for record in records)
