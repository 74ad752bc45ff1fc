"""Tables on their way out to users, a batch at a time."""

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
from ical_ray.io.tables.table import values_of

Writer = Callable[[Iterable[pa.Table], pa.Schema, IO[bytes]], None]
ROW_GROUP_BYTES = 2**24
_FORMULA = re.compile(r"[\s\x00-\x1f\ufeff]*[=+\-@＝＋－＠]|[\t\r]")
_NUMBER = re.compile(r" *[+-]?\.?[0-9][0-9.,]*([eE][+-]?[0-9]+|%)? *")


def writer_for(name: str) -> Writer:
    suffix = PurePosixPath(name.lower()).suffix
    if suffix not in WRITERS:
        raise JobError(f"--output: {suffix} files cannot be written. End the name in .csv, .tsv, .jsonl or .parquet.")
    return WRITERS[suffix]


def write_csv(tables: Iterable[pa.Table], schema: pa.Schema, file: IO[bytes], delimiter: str = ",") -> None:
    """UTF-8, with lists as JSON. A cell that a spreadsheet would run as a formula gets a leading apostrophe."""

    def write(rows: Iterable[Iterable[Any]]) -> None:
        csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(map(_inert, row) for row in rows)
        file.write(text.getvalue().encode())

    write([schema.names])
    for table in tables:
        write(row.values() for row in plain_rows(table))


def write_json_lines(tables: Iterable[pa.Table], schema: pa.Schema, file: IO[bytes]) -> None:
    for table in tables:
        file.write("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in plain_rows(table)).encode())


def write_parquet(tables: Iterable[pa.Table], schema: pa.Schema, file: IO[bytes]) -> None:
    with pq.ParquetWriter(file, schema) as writer:
        group = schema.empty_table()
        for table in tables:
            if (group := pa.concat_tables([group, table])).nbytes >= ROW_GROUP_BYTES:
                writer.write_table(group)
                group = schema.empty_table()
        writer.write_table(group)


def plain_rows(table: pa.Table) -> Iterator[dict[str, Any]]:
    """With only what JSON can hold."""
    for cells in zip(*map(values_of, table.columns), strict=True):
        yield dict(zip(table.column_names, map(_plain, cells), strict=True))


def _plain(cell: Any) -> Any:
    if isinstance(cell, dict):
        return {str(key): _plain(value) for key, value in cell.items()}
    if isinstance(cell, list | tuple):
        return list(map(_plain, cell))
    if isinstance(cell, bytes):
        return f"<{len(cell)} bytes>"
    if isinstance(cell, float) and not math.isfinite(cell):
        return None if math.isnan(cell) else str(cell)
    return cell if isinstance(cell, str | int | float | None) else str(cell)


def _inert(cell: object) -> object:
    if isinstance(cell, list | dict):
        return json.dumps(cell, ensure_ascii=False)
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


WRITERS: dict[str, Writer] = {
    **dict.fromkeys([".csv", ".txt", ""], write_csv),
    ".tsv": partial(write_csv, delimiter="\t"),
    **dict.fromkeys([".jsonl", ".ndjson"], write_json_lines),
    **dict.fromkeys([".parquet", ".pq"], write_parquet),
}
