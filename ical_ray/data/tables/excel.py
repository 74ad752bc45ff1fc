"""Excel and OpenDocument workbooks. A cell is read as the text that saving it as CSV would give."""

from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from ical_ray.config.job import Data
from ical_ray.data.locations import Location
from ical_ray.data.tables.grid import Record, find_header, grid_table, sample_of
from ical_ray.data.tables.table import Table, plain_name
from ical_ray.errors import JobError, suggestion


def open_excel(file: Location, data: Data, names: set[str]) -> Table:
    sheets = _sheets(file, data.sheet)
    samples = {name: sample for name, records in sheets.items() if (sample := sample_of(records))}
    known = {name: sample[find_header(sample, names)].known(names) for name, sample in samples.items()}
    best = [name for name in known if known[name] == max(known.values())]
    best += [name for name in known if known[name] and len(samples[name]) > len(samples[best[0]]) and name not in best]
    if len(best) > 1:
        raise JobError(f"Cannot tell which sheet of {file} holds the data: {', '.join(best)}. Set data.sheet.")
    return grid_table(file, lambda: iter(sheets[best[0]] if best else []), data.columns, names, "row")


def _sheets(file: Location, wanted: str | None) -> dict[str, list[Record]]:
    try:
        with file.open() as content:
            book = CalamineWorkbook.from_filelike(content)
        chosen = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        if wanted and not (chosen := [name for name in book.sheet_names if plain_name(name) == plain_name(wanted)]):
            raise JobError(f"data.sheet: {file} has no sheet {wanted!r}. {suggestion(wanted, book.sheet_names)}")
        grids = {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in chosen}
    except CalamineError as error:
        raise JobError(f"Cannot read {file} as a workbook: {error}. Save it again, without a password.") from None
    return {
        name: [Record(number, list(map(_text, row))) for number, row in enumerate(grid, 1)]
        for name, grid in grids.items()
    }


def _text(cell: Any) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
