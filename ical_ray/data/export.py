"""Tables on their way out to users."""

import csv
import io
import json
import re

import pyarrow as pa

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"\s*[+-]?(\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)?\s*")


def as_csv(table: pa.Table) -> bytes:
    """UTF-8, with lists as JSON. A cell that a spreadsheet would run as a formula gets a leading apostrophe."""
    writer = csv.writer(buffer := io.StringIO())
    writer.writerow(map(_inert, table.column_names))
    writer.writerows(zip(*(map(_inert, column.to_pylist()) for column in table.columns), strict=True))
    return buffer.getvalue().encode()


def _inert(cell: object) -> object:
    if isinstance(cell, list):
        return json.dumps(cell, ensure_ascii=False)
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell
