"""Fits text and tables to a width, without breaking a name in the middle of a word."""

import re
from dataclasses import dataclass, field

from rich.cells import cell_len
from rich.text import Text

from ical_ray.cli.display import plain

GAP = "  "  # between columns
INDENT = "  "  # of the lines that continue one
NARROWEST_NAME_COLUMN = 4


def wrap(text: str, width: int, indent: str = "") -> list[str]:
    """Break the text at spaces. The lines after the first are indented.

    A name that is longer than a line breaks after an underscore or the like. A single word that is longer stays whole,
    so that it can still be copied, and the terminal folds it.
    """
    if cell_len(text) <= width:
        return [text]
    lines = [""]
    for word in text.split(" "):
        joint = " "
        for part in [word] if cell_len(word) <= width else re.split(r"(?<=[_/=:-])(?=[^_/=:-])", word):
            if not lines[-1]:
                lines[-1] = part
            elif cell_len(lines[-1] + joint + part) <= width:
                lines[-1] += joint + part
            else:  # the indent gives way to a name that would not fit behind it
                lines.append(indent + part if cell_len(indent + part) <= width else part)
            joint = ""
    return lines


@dataclass(frozen=True)
class Column:
    header: str
    is_number: bool = True


@dataclass
class Table:
    """Each row has a name, which may be long and is a user's text, and then a few short cells."""

    header: str  # above the names
    columns: list[Column]
    rows: list[tuple[Text, list[Text]]] = field(default_factory=list)

    def add_row(self, name: str, *cells: str | Text, style: str = "") -> None:
        texts = [plain(cell, style) if isinstance(cell, str) else cell for cell in cells]
        self.rows.append((plain(name.replace("\n", " "), style), texts))

    def lines(self, width: int) -> list[Text]:
        """Return the table as a grid. Where the short cells alone are too wide for that, each row is a paragraph."""
        header = (Text(self.header, "bold"), [Text(column.header, "bold") for column in self.columns])
        rows = [header, *self.rows]
        widths = [max(cells[place].cell_len for _, cells in rows if cells) for place in range(len(self.columns))]
        cells_width = sum(widths) + len(GAP) * len(widths)
        if width - cells_width < NARROWEST_NAME_COLUMN:
            return [line for name, cells in self.rows for line in self._as_paragraph(name, cells, width)]
        name_width = min(max(name.cell_len for name, _ in rows), width - cells_width)
        header_lines, *row_lines = [self._in_grid(name, cells, name_width, widths, width) for name, cells in rows]
        rule = Text("─" * (name_width + cells_width), "dim")
        return [*header_lines, rule, *(line for lines in row_lines for line in lines)]

    def _in_grid(self, name: Text, cells: list[Text], name_width: int, widths: list[int], width: int) -> list[Text]:
        """A name that cannot be wrapped within its column runs over the others, and its cells go on the next line."""
        longest_word = max(map(cell_len, name.plain.split(" ")))
        fits_column = name_width >= max(longest_word, width // 2)
        lines = [Text(line, name.style) for line in wrap(name.plain, name_width if fits_column else width, INDENT)]
        if not cells:
            return lines
        beside_cells = lines.pop() if lines[-1].cell_len <= name_width else Text()
        line = Text.assemble(beside_cells, " " * (name_width - beside_cells.cell_len))
        for cell, column, cell_width in zip(cells, self.columns, widths, strict=True):
            padding = " " * (cell_width - cell.cell_len)
            line += Text.assemble(GAP, padding, cell) if column.is_number else Text.assemble(GAP, cell, padding)
        line.rstrip()
        return [*lines, line]

    def _as_paragraph(self, name: Text, cells: list[Text], width: int) -> list[Text]:
        lines = [Text(line, "bold") for line in wrap(name.plain, width, INDENT)]
        header_width = max(len(column.header) for column in self.columns)
        for column, cell in zip(self.columns, cells, strict=False):
            if cell.plain:
                lines.append(Text.assemble(INDENT, column.header.ljust(header_width), GAP, cell))
        return lines
