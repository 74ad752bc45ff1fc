"""Excel and OpenDocument workbooks: which sheet holds the table."""

import logging

from ical_ray.config.job import Data
from ical_ray.errors import JobError, some, suggestion
from ical_ray.io.column_names import normalise_name
from ical_ray.io.paths import Location
from ical_ray.io.tables.grid import Record, find_header, grid_table, take_sample
from ical_ray.io.tables.table import Table
from ical_ray.io.tables.workbook import Workbook

log = logging.getLogger(__name__)


def open_excel(file: Location, data: Data, known_names: set[str]) -> Table:
    """Open the sheet that `data.sheet` names, or else the visible one that looks most like the data."""
    book = Workbook(file)
    candidates = book.visible_names
    if data.sheet:
        candidates = [name for name in book.names if normalise_name(name) == normalise_name(data.sheet)]
        if not candidates:
            raise JobError(f"data.sheet: {file} has no sheet {data.sheet!r}. {suggestion(data.sheet, book.names)}")
    if not data.has_first_rules:
        book.refuse_far_cells(candidates)
    sheets = {name: book.read_sheet(name) for name in candidates}
    sheets = {name: records for name, records in sheets.items() if take_sample(records)}
    if not sheets:
        return grid_table(file, lambda: iter([]), data.columns, known_names, "row")

    chosen = _choose_sheet(file, sheets, known_names)
    records = sheets.pop(chosen)
    if not data.has_first_rules:
        _refuse_continuations(file, chosen, records, sheets)
        book.pad_numbers(chosen, records)
        sample = take_sample(records)
        header = Record(0, sample[0].cells) if data.columns else sample[find_header(sample, known_names)]
        book.fill_merged_rows(chosen, records, header)

    left_out = [f"{name!r} ({_count_filled_rows(other):,} rows)" for name, other in sheets.items()]
    if not data.sheet:
        left_out += [f"{name!r} (hidden)" for name in book.names if name not in book.visible_names]
    if left_out:
        log.warning("%s: only the sheet %r is read (data.sheet), and not %s", file, chosen, some(left_out))
    return grid_table(file, lambda: iter(records), data.columns, known_names, "row")


def _choose_sheet(file: Location, sheets: dict[str, list[Record]], known_names: set[str]) -> str:
    """Return the sheet whose header has the most known names. A tie is refused, as is a longer sheet with some."""
    samples = {name: take_sample(records) for name, records in sheets.items()}
    scores = {}
    for name, sample in samples.items():
        header = sample[find_header(sample, known_names)]
        scores[name] = header.count_known(known_names)
    top_score = max(scores.values())
    best = [name for name, score in scores.items() if score == top_score]
    best_length = len(samples[best[0]])
    longer = [name for name, score in scores.items() if 0 < score < top_score and len(samples[name]) > best_length]
    candidates = best + longer
    if len(candidates) > 1:
        raise JobError(f"Cannot tell which sheet of {file} holds the data: {', '.join(candidates)}. Set data.sheet.")
    return best[0]


def _refuse_continuations(file: Location, chosen: str, table: list[Record], others: dict[str, list[Record]]) -> None:
    """Refuse a sheet that is as wide, and from its first row on repeats the table's labels. A legend has each once."""
    for name, records in others.items():
        if len(records[0].cells) != len(table[0].cells):
            continue
        rows = [record.cells for record in take_sample(records)]
        for column, cells in enumerate(zip(*rows, strict=True)):
            first_cell = cells[0]
            times_in_table = sum(record.cells[column] == first_cell for record in table)
            has_repeats = len(set(cells)) < len(cells)
            if first_cell.strip() and times_in_table > 1 and has_repeats:
                raise JobError(
                    f"{file}: the sheet {name!r} has no header, and looks like more rows of {chosen!r}. "
                    "Put all rows in one sheet, or set data.sheet to read one alone."
                )


def _count_filled_rows(records: list[Record]) -> int:
    return sum(record.filled_cells > 0 for record in records)
