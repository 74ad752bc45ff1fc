"""The cells of a workbook's sheets, each as the text that it shows."""

import io
import re
import warnings
import zipfile
from contextlib import closing
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, PasswordError, SheetVisibleEnum

from ical_ray.data.locations import Location
from ical_ray.data.tables.grid import Record
from ical_ray.data.tables.table import plain_name
from ical_ray.errors import JobError

# A filled cell takes at least a byte of the file, so a sheet with many more cells than that is nearly empty.
SPARSE_CELLS, SPARSE_CELLS_A_BYTE = 1_000_000, 10
_PADDED_FORMAT = re.compile(r"(0+)(?:\.(0+))?")  # such as `000` and `0.00`, which tell 7 from 007 and 1.1 from 1.10
_USES_A_PADDED_FORMAT = re.compile(rb'formatCode="(00+|0+\.0+)"|numFmtId="2"')
_DIMENSION = re.compile(rb'<dimension ref="[A-Z]+\d+:([A-Z]{1,3})(\d{1,7})"')


class Workbook:
    """calamine reads every format quickly, but it knows no number formats, and allocates a sheet's whole rectangle.

    So openpyxl reads the `.xlsx` files that pad numbers with zeros, or that have a stray cell far from the rest.
    """

    def __init__(self, file: Location, values_only: bool) -> None:
        self.file, self.content, self.values_only = file, file.read(), values_only
        try:
            self.book = CalamineWorkbook.from_filelike(io.BytesIO(self.content))
        except PasswordError:
            raise JobError(f"{file} has a password. Save it again without one.") from None
        except CalamineError as error:
            raise JobError(f"Cannot read {file} as a workbook: {error}. Save it again, as .xlsx or CSV.") from None
        self.names: list[str] = self.book.sheet_names
        self.visible = [sheet.name for sheet in self.book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        self.pads_numbers, self.is_sparse = _traits(self.content)

    def records(self, name: str, header_names: set[str]) -> list[Record]:
        """A sheet's rows, all of one width."""
        if self.is_sparse:
            return _without_empty_columns(self._by_openpyxl(name))
        try:
            sheet = self.book.get_sheet_by_name(name)
        except CalamineError as error:
            raise JobError(
                f"Cannot read the sheet {name!r} of {self.file}: {error}. "
                "Delete the rows and columns beyond its table, or save it as CSV."
            ) from None
        grid = [list(map(_text, row)) for row in sheet.to_python(skip_empty_area=False)]
        if not self.values_only:
            if self.pads_numbers:
                self._pad_numbers(grid, name)
            _fill_merged_rows(grid, sheet, header_names)
        return [Record(number, cells) for number, cells in enumerate(grid, 1)]

    def _pad_numbers(self, grid: list[list[str]], name: str) -> None:
        for row, column, cell in self._cells(name):
            if padded := _padded(cell):
                grid[row][column] = padded

    def _by_openpyxl(self, name: str) -> dict[int, dict[int, str]]:
        rows: dict[int, dict[int, str]] = {}
        for row, column, cell in self._cells(name):
            text = (not self.values_only and _padded(cell)) or _text(cell.value)
            if text.strip() and cell.data_type != "e":  # calamine, too, reads an error such as #N/A as empty
                rows.setdefault(row, {})[column] = text
        return rows

    def _cells(self, name: str) -> list[tuple[int, int, Any]]:
        """Each filled cell, after its row and its column as counted from 0."""
        import openpyxl  # slow to import

        try:
            with warnings.catch_warnings(action="ignore"):  # of features that it would drop on saving
                book = openpyxl.load_workbook(io.BytesIO(self.content), read_only=True, data_only=True)
                with closing(book):
                    if (sheet := book[name]) not in book.worksheets:  # a chart
                        return []
                    sheet.reset_dimensions()  # or each row is padded to the declared width
                    cells = (cell for row in sheet.iter_rows() for cell in row if cell.value is not None)
                    return [(cell.row - 1, cell.column - 1, cell) for cell in cells]
        except Exception as error:  # each of its parsers fails in its own way
            raise JobError(f"Cannot read the sheet {name!r} of {self.file}: {error}. Save it as CSV.") from None


def _traits(content: bytes) -> tuple[bool, bool]:
    """Whether an `.xlsx` file has a format that pads numbers, and whether it has a sheet that is nearly empty."""
    if not zipfile.is_zipfile(io.BytesIO(content)):
        return False, False
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        parts = archive.namelist()
        styles = archive.read("xl/styles.xml") if "xl/styles.xml" in parts else b""
        starts = [archive.open(part).read(4096) for part in parts if re.fullmatch(r"xl/worksheets/[^/]+\.xml", part)]
    most_cells = max(SPARSE_CELLS, SPARSE_CELLS_A_BYTE * len(content))
    corners = [match.groups() for start in starts if (match := _DIMENSION.search(start))]
    is_sparse = any(_column_number(letters) * int(row) > most_cells for letters, row in corners)
    return _USES_A_PADDED_FORMAT.search(styles) is not None, is_sparse


def _column_number(letters: bytes) -> int:
    """A is 1, and AA is 27."""
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))


def _without_empty_columns(rows: dict[int, dict[int, str]]) -> list[Record]:
    columns = sorted({column for cells in rows.values() for column in cells})
    return [Record(row + 1, [cells.get(column, "") for column in columns]) for row, cells in sorted(rows.items())]


def _fill_merged_rows(grid: list[list[str]], sheet: CalamineSheet, header_names: set[str]) -> None:
    """A cell that is merged down its column stands for each of those rows, unless it is the header's."""
    for (top, column), (bottom, _) in sheet.merged_cell_ranges or []:
        if top < len(grid) and column < len(grid[top]) and plain_name(grid[top][column]) not in header_names:
            for row in grid[top + 1 : bottom + 1]:
                if any(row):  # a row that was merged in every column is no further row
                    row[column] = grid[top][column]


def _padded(cell: Any) -> str | None:
    """A number as its format pads it with zeros. None for any other cell, and where the format would round."""
    match = _PADDED_FORMAT.fullmatch(cell.number_format or "")
    if not match or type(cell.value) not in (int, float):
        return None
    text = f"{cell.value:0{len(match[0])}.{len(match[2] or '')}f}"
    return text if float(text) == cell.value else None


def _text(cell: Any) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
