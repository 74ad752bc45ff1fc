"""What every reader of tables gives."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from ical_ray.io.paths import Location
from ical_ray.io.tables.nested import value_at
from ical_ray.io.unicode import normalised


@dataclass(frozen=True)
class Batch:
    rows: pa.Table
    numbers: Sequence[int]  # of each row's line or row, as the user's own program counts them

    def cells(self, column: str) -> list[Any]:
        """A column's values. A dotted name that is no column's reaches into one, as in `message.body`."""
        if self.rows.schema.get_field_index(column) >= 0:
            return values_of(self.rows[column])
        for outer in sorted(self.rows.column_names, key=len, reverse=True):
            if column.startswith(f"{outer}."):
                path = column.removeprefix(f"{outer}.").split(".")
                return [value_at(path, cell) for cell in values_of(self.rows[outer])]
        return [None] * len(self.rows)


@dataclass(frozen=True)
class Table:
    file: Location
    schema: pa.Schema  # without columns if the file is empty
    batches: Callable[[], Iterator[Batch]]  # each call reads the file anew
    unit: str = "row"
    header_may_be_a_row: bool = False
    class_names: Mapping[str, list[str]] = field(default_factory=dict)  # by column, where the file has them

    def place(self, number: int) -> str:
        return f"{self.file}, {self.unit} {number}"

    def with_constants(self, constants: Mapping[str, str | None]) -> "Table":
        """This table with a further column for each constant, unless it has one of that name."""
        added = {name: value for name, value in constants.items() if name not in self.schema.names}
        if not added or not self.schema.names:
            return self
        schema = pa.schema([*self.schema, *((name, pa.large_string()) for name in added)])

        def batches() -> Iterator[Batch]:
            for batch in self.batches():
                columns = [[value] * len(batch.rows) for value in added.values()]
                yield Batch(pa.table([*batch.rows.columns, *columns], schema=schema), batch.numbers)

        return replace(self, schema=schema, batches=batches)


def empty_table(file: Location) -> Table:
    return Table(file, pa.schema([]), lambda: iter(()))


def values_of(column: pa.ChunkedArray) -> list[Any]:
    """A column of mixed types holds each cell as JSON. Times become text, as Python's own have a narrower range."""
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type) or pa.types.is_time(column.type):
        column = column.cast(pa.string())
    elif pa.types.is_float32(column.type):  # so that 0.1 stays 0.1
        column = column.cast(pa.string()).cast(pa.float64())
    cells = column.to_pylist()
    return [cell and json.loads(cell) for cell in cells] if isinstance(column.type, pa.JsonType) else cells


def plain_name(name: str) -> str:
    """` Ticket Text` and `ticket_text` name one column."""
    return re.sub(r"[\s_-]+", "_", normalised(name, "NFKC").casefold().strip())
