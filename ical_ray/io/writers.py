"""Writes tables as CSV, JSON Lines or Parquet, a batch at a time."""

import csv
import io
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import PurePosixPath
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from ical_ray.errors import JobError
from ical_ray.io.tables.table import column_values

Writer = Callable[[Iterable[pa.Table], pa.Schema, IO[bytes]], None]
ROW_GROUP_BYTES = 2**24
_FORMULA = re.compile(r"[\s\x00-\x1f\ufeff]*[=+\-@＝＋－＠]|[\t\r]")
_NUMBER = re.compile(r" *[+-]?\.?[0-9][0-9.,]*([eE][+-]?[0-9]+|%)? *")


def writer_for(name: str) -> Writer:
    """Return the writer that suits a file name's suffix."""
    suffix = PurePosixPath(name.lower()).suffix
    if suffix not in WRITERS:
        raise JobError(f"--output: {suffix} files cannot be written. End the name in .csv, .tsv, .jsonl or .parquet.")
    return WRITERS[suffix]


def write_csv(tables: Iterable[pa.Table], schema: pa.Schema, file: IO[bytes], delimiter: str = ",") -> None:
    """Write CSV in UTF-8, with lists as JSON.

    A cell that a spreadsheet would run as a formula gets a leading apostrophe.
    """

    def write_rows(rows: Iterable[Iterable[Any]]) -> None:
        text = io.StringIO()
        csv.writer(text, delimiter=delimiter).writerows(map(_to_csv_cell, row) for row in rows)
        file.write(text.getvalue().encode())

    write_rows([schema.names])
    for table in tables:
        write_rows(row.values() for row in plain_rows(table))


def write_json_lines(tables: Iterable[pa.Table], schema: pa.Schema, file: IO[bytes]) -> None:
    for table in tables:
        lines = (json.dumps(row, ensure_ascii=False) + "\n" for row in plain_rows(table))
        file.write("".join(lines).encode())


def write_parquet(tables: Iterable[pa.Table], schema: pa.Schema, file: IO[bytes]) -> None:
    """Write Parquet, joining the tables into row groups of about `ROW_GROUP_BYTES`."""
    with pq.ParquetWriter(file, schema) as writer:
        row_group = schema.empty_table()
        for table in tables:
            row_group = pa.concat_tables([row_group, table])
            if row_group.nbytes >= ROW_GROUP_BYTES:
                writer.write_table(row_group)
                row_group = schema.empty_table()
        writer.write_table(row_group)


def plain_rows(table: pa.Table) -> Iterator[dict[str, Any]]:
    """Yield each row as a dict of values that JSON can hold."""
    columns = map(column_values, table.columns)
    for cells in zip(*columns, strict=True):
        yield dict(zip(table.column_names, map(_to_json_value, cells), strict=True))


def _to_json_value(cell: Any) -> Any:
    if isinstance(cell, dict):
        return {str(key): _to_json_value(value) for key, value in cell.items()}
    if isinstance(cell, list | tuple):
        return [_to_json_value(item) for item in cell]
    if isinstance(cell, bytes):
        return f"<{len(cell)} bytes>"
    if isinstance(cell, float) and not math.isfinite(cell):
        return None if math.isnan(cell) else str(cell)
    return cell if isinstance(cell, str | int | float | None) else str(cell)


def _to_csv_cell(cell: object) -> object:
    if isinstance(cell, list | dict):
        return json.dumps(cell, ensure_ascii=False)
    if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell


WRITERS: dict[str, Writer] = {
    **dict.fromkeys([".csv", ".txt", ""], write_csv),
    ".tsv": partial(write_csv, delimiter="\t"),
    **dict.fromkeys([".jsonl", ".ndjson"], write_json_lines),
    **dict.fromkeys([".parquet", ".pq"], write_parquet),
}
