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
FREE_CELLS, CELLS_FOR_EACH_FILLED = 5_000_000, 100
_FILLED_CELL = re.compile(rb'<c r="([A-Z]{1,3})(\d{1,7})"[^>/]*>')
_DECLARED_CORNER = re.compile(rb'<dimension ref="[A-Z]+\d+:([A-Z]{1,3})(\d{1,7})"')
_PADDED_FORMAT = re.compile(r"(0+)(?:\.(0+))?")  # such as `000` and `0.00`, which tell 7 from 007 and 1.1 from 1.10
_USES_A_PADDED_FORMAT = re.compile(rb'formatCode="(00+|0+\.0+)"|numFmtId="2"')


class Workbook:
    """calamine reads the values. It knows no number formats, so openpyxl is asked for those where they matter."""

    def __init__(self, file: Location) -> None:
        self.file, self.content = file, file.read()
        try:
            self.book = CalamineWorkbook.from_filelike(io.BytesIO(self.content))
        except PasswordError:
            raise JobError(f"{file} has a password. Save it again without one.") from None
        except CalamineError as error:
            raise JobError(f"Cannot read {file} as a workbook: {error}. Save it again, as .xlsx or CSV.") from None
        self.names: list[str] = self.book.sheet_names
        self.visible = [sheet.name for sheet in self.book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        self.merged: dict[str, list[tuple[tuple[int, int], tuple[int, int]]]] = {}

    def records(self, name: str) -> list[Record]:
        """A sheet's rows from its first, all of one width."""
        try:
            sheet = self.book.get_sheet_by_name(name)
        except CalamineError as error:
            raise JobError(f"Cannot read the sheet {name!r} of {self.file}: {error}. Save it as CSV.") from None
        self.merged[name] = sheet.merged_cell_ranges or []
        grid = sheet.to_python(skip_empty_area=False)
        return [Record(number, list(map(_text, row))) for number, row in enumerate(grid, 1)]

    def fill_merged_rows(self, name: str, records: list[Record], header: Record) -> None:
        """Below the header, a cell that is merged down its column stands for each of those rows."""
        for (top, column), (bottom, _) in self.merged[name]:
            if header.number <= top < len(records) and column < len(header.cells):
                for record in records[top + 1 : bottom + 1]:
                    if record.filled:  # a row that was merged in every column is no further row
                        record.cells[column] = records[top].cells[column]

    def pad_numbers(self, name: str, records: list[Record]) -> None:
        """Give each number the zeros that its format shows."""
        if not _USES_A_PADDED_FORMAT.search(self._part("xl/styles.xml")):
            return
        import openpyxl  # slow to import

        try:
            with warnings.catch_warnings(action="ignore"):  # of features that it would drop on saving
                book = openpyxl.load_workbook(io.BytesIO(self.content), read_only=True, data_only=True)
                with closing(book):
                    for row in book[name].iter_rows(1, len(records), 1, len(records[0].cells)):
                        for cell in row:
                            if padded := _padded(cell):
                                records[cell.row - 1].cells[cell.column - 1] = padded
        except Exception as error:  # each of its parsers fails in its own way
            raise JobError(f"Cannot read the formats in {self.file}: {error}. Save it again, or as CSV.") from None

    def refuse_far_cells(self, names: list[str]) -> None:
        """One stray cell in the last row would cost gigabytes, which calamine allocates before it can be asked."""
        parts = self._sheet_parts()
        for name in names:
            xml = self._part(parts.get(name, ""))
            declared = _DECLARED_CORNER.search(xml, 0, 4096)
            if declared and _area(*declared.groups()) <= FREE_CELLS:
                continue
            cells = _FILLED_CELL.findall(xml)
            lowest = max(cells, key=lambda cell: int(cell[1]), default=(b"A", b"1"))
            widest = max(cells, key=lambda cell: (len(cell[0]), cell[0]), default=lowest)
            if _area(widest[0], lowest[1]) > max(FREE_CELLS, CELLS_FOR_EACH_FILLED * len(cells)):
                corners = " and ".join(dict.fromkeys(b"".join(cell).decode() for cell in (lowest, widest)))
                raise JobError(
                    f"{self.file}: the sheet {name!r} is nearly empty, and has something as far out as {corners}. "
                    "Delete the rows and columns beyond its table."
                )

    def _sheet_parts(self) -> dict[str, str]:
        """Each sheet's XML file, in an `.xlsx` archive."""
        book, relations = self._part("xl/workbook.xml"), self._part("xl/_rels/workbook.xml.rels")
        try:
            targets = {own.get("Id"): own.get("Target", "") for own in ElementTree.fromstring(relations)}
            sheets = ElementTree.fromstring(book).findall("{*}sheets/{*}sheet")
        except ElementTree.ParseError:  # another format
            return {}
        return {
            sheet.get("name", ""): posixpath.join("xl", targets.get(value, "")).lstrip("/")
            for sheet in sheets
            for key, value in sheet.items()
            if key.endswith("}id")
        }

    def _part(self, name: str) -> bytes:
        """A file of the archive. Empty if there is no such file, or no archive."""
        try:
            with zipfile.ZipFile(io.BytesIO(self.content)) as archive:
                return archive.read(name)
        except (KeyError, zipfile.BadZipFile):
            return b""


def _area(letters: bytes, row: bytes) -> int:
    """The cells from A1 to this one."""
    return int(row) * sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))


def _padded(cell: Any) -> str | None:
    """None for a cell that is no such number, and where its format would round. 2.00 stays 2, as elsewhere."""
    match = _PADDED_FORMAT.fullmatch(cell.number_format or "") if type(cell.value) in (int, float) else None
    if not match:
        return None
    if float(cell.value).is_integer():
        return f"{int(cell.value):0{len(match[1])}d}"
    text = f"{cell.value:0{len(match[0])}.{len(match[2] or '')}f}"
    return text if float(text) == cell.value else None


def _text(cell: Any) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
