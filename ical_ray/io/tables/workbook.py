"""The cells of a workbook's sheets, as texts."""

import io
import posixpath
import re
import warnings
import zipfile
from contextlib import closing
from typing import Any
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineWorkbook, PasswordError, SheetVisibleEnum

from ical_ray.errors import JobError
from ical_ray.io.paths import Location
from ical_ray.io.tables.grid import Record

# A sheet is read as the whole rectangle around its cells. A larger one than this must be a hundredth full.
MAX_SPARSE_CELLS = 5_000_000
MAX_CELLS_PER_FILLED = 100
_FILLED_CELL = re.compile(rb'<c r="([A-Z]{1,3})(\d{1,7})"[^>/]*>')
_DECLARED_CORNER = re.compile(rb'<dimension ref="[A-Z]+\d+:([A-Z]{1,3})(\d{1,7})"')
_PADDED_FORMAT = re.compile(r"(0+)(?:\.(0+))?")  # such as `000` and `0.00`, which tell 7 from 007 and 1.1 from 1.10
_USES_A_PADDED_FORMAT = re.compile(rb'formatCode="(00+|0+\.0+)"|numFmtId="2"')


class Workbook:
    """An Excel or OpenDocument file.

    calamine reads the values. It knows no number formats, so openpyxl is asked for those where they matter.
    """

    def __init__(self, file: Location) -> None:
        self.file = file
        self.content = file.read()
        try:
            self.book = CalamineWorkbook.from_filelike(io.BytesIO(self.content))
        except PasswordError:
            raise JobError(f"{file} has a password. Save it again without one.") from None
        except CalamineError as error:
            raise JobError(f"Cannot read {file} as a workbook: {error}. Save it again, as .xlsx or CSV.") from None
        self.names: list[str] = self.book.sheet_names
        sheets = self.book.sheets_metadata
        self.visible_names = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
        # By sheet, the first and last (row, column) of each merged range, from 0.
        self.merged: dict[str, list[tuple[tuple[int, int], tuple[int, int]]]] = {}

    def read_sheet(self, name: str) -> list[Record]:
        """Return a sheet's rows from its first, all of one width."""
        try:
            sheet = self.book.get_sheet_by_name(name)
        except CalamineError as error:
            raise JobError(f"Cannot read the sheet {name!r} of {self.file}: {error}. Save it as CSV.") from None
        self.merged[name] = sheet.merged_cell_ranges or []
        grid = sheet.to_python(skip_empty_area=False)
        return [Record(number, [_cell_text(cell) for cell in row]) for number, row in enumerate(grid, 1)]

    def fill_merged_rows(self, name: str, records: list[Record], header: Record) -> None:
        """Copy each cell that is merged down its column, below the header, into all the rows that it spans."""
        for (top, column), (bottom, _) in self.merged[name]:
            if header.number <= top < len(records) and column < len(header.cells):
                for record in records[top + 1 : bottom + 1]:
                    if record.filled_cells:  # a row that was merged in every column is no further row
                        record.cells[column] = records[top].cells[column]

    def pad_numbers(self, name: str, records: list[Record]) -> None:
        """Give each number the zeros that its format shows."""
        if not _USES_A_PADDED_FORMAT.search(self._read_part("xl/styles.xml")):
            return
        import openpyxl  # slow to import

        try:
            with warnings.catch_warnings(action="ignore"):  # of features that it would drop on saving
                book = openpyxl.load_workbook(io.BytesIO(self.content), read_only=True, data_only=True)
                with closing(book):
                    for row in book[name].iter_rows(1, len(records), 1, len(records[0].cells)):
                        for cell in row:
                            padded = _format_padded(cell)
                            if padded:
                                records[cell.row - 1].cells[cell.column - 1] = padded
        except Exception as error:  # each of its parsers fails in its own way
            raise JobError(f"Cannot read the formats in {self.file}: {error}. Save it again, or as CSV.") from None

    def refuse_far_cells(self, names: list[str]) -> None:
        """Raise `JobError` if one of these sheets is vast and nearly empty.

        One stray cell in the last row would cost gigabytes, which calamine allocates before it can be asked.
        """
        parts = self._sheet_parts()
        for name in names:
            xml = self._read_part(parts.get(name, ""))
            declared = _DECLARED_CORNER.search(xml, 0, 4096)
            if declared and _area(*declared.groups()) <= MAX_SPARSE_CELLS:
                continue
            cells = _FILLED_CELL.findall(xml)  # pairs of a column's letters and a row's number
            lowest = max(cells, key=lambda cell: int(cell[1]), default=(b"A", b"1"))
            widest = max(cells, key=lambda cell: (len(cell[0]), cell[0]), default=lowest)
            if _area(widest[0], lowest[1]) > max(MAX_SPARSE_CELLS, MAX_CELLS_PER_FILLED * len(cells)):
                addresses = [b"".join(cell).decode() for cell in (lowest, widest)]
                corners = " and ".join(dict.fromkeys(addresses))
                raise JobError(
                    f"{self.file}: the sheet {name!r} is nearly empty, and has something as far out as {corners}. "
                    "Delete the rows and columns beyond its table."
                )

    def _sheet_parts(self) -> dict[str, str]:
        """Return the path of each sheet's XML file in an `.xlsx` archive, by the sheet's name."""
        book = self._read_part("xl/workbook.xml")
        relations = self._read_part("xl/_rels/workbook.xml.rels")
        try:
            targets = {relation.get("Id"): relation.get("Target", "") for relation in ElementTree.fromstring(relations)}
            sheets = ElementTree.fromstring(book).findall("{*}sheets/{*}sheet")
        except ElementTree.ParseError:  # another format
            return {}
        parts = {}
        for sheet in sheets:
            for attribute, value in sheet.items():
                if attribute.endswith("}id"):  # the relation's id, in whichever namespace
                    parts[sheet.get("name", "")] = posixpath.join("xl", targets.get(value, "")).lstrip("/")
        return parts

    def _read_part(self, name: str) -> bytes:
        """Return a file of the archive. It is empty if there is no such file, or no archive."""
        try:
            with zipfile.ZipFile(io.BytesIO(self.content)) as archive:
                return archive.read(name)
        except (KeyError, zipfile.BadZipFile):
            return b""


def _area(letters: bytes, row: bytes) -> int:
    """Count the cells of the rectangle from A1 to this one."""
    columns = 0
    for letter in letters:
        columns = 26 * columns + letter - ord("A") + 1
    return int(row) * columns


def _format_padded(cell: Any) -> str | None:
    """Return a number with the zeros that its format shows. 2.00 stays 2, as elsewhere.

    Returns None for any other cell, and where the format would round.
    """
    if type(cell.value) not in (int, float):
        return None
    match = _PADDED_FORMAT.fullmatch(cell.number_format or "")
    if not match:
        return None
    if float(cell.value).is_integer():
        digits = len(match[1])
        return f"{int(cell.value):0{digits}d}"
    width = len(match[0])
    decimals = len(match[2] or "")
    text = f"{cell.value:0{width}.{decimals}f}"
    return text if float(text) == cell.value else None


def _cell_text(cell: Any) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return str(cell)
