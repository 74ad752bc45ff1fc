"""The table that every format's reader returns: a schema, and batches that are read on demand."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from ical_ray.io.column_names import split_dotted, value_at
from ical_ray.io.paths import Location


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of a table."""

    rows: pa.Table
    numbers: Sequence[int]  # of each row's line or row, as the user's own program counts them

    def cells(self, column: str) -> list[Any]:
        """Return a column's values. A dotted name that is no column's reaches into one, as in `message.body`."""
        if self.rows.schema.get_field_index(column) >= 0:
            return column_values(self.rows[column])
        nested = split_dotted(column, self.rows.column_names)
        if nested is None:
            return [None] * len(self.rows)
        outer, path = nested
        return [value_at(path, cell) for cell in column_values(self.rows[outer])]


@dataclass(frozen=True)
class Table:
    """A file of rows, which is never held in memory as a whole unless its format demands it."""

    file: Location
    schema: pa.Schema  # without columns if the file is empty
    batches: Callable[[], Iterator[Batch]]  # each call reads the file anew
    unit: str = "row"  # what `Batch.numbers` count, in messages
    header_may_be_a_row: bool = False  # true where the format does not mark its header, as in CSV
    class_names: Mapping[str, list[str]] = field(default_factory=dict)  # by column, where the file has them
    # Lists the numbers of the rows that pandas reads, where it keeps some that `batches` skips, such as empty ones.
    all_numbers: Callable[[], Iterable[int]] | None = None

    def place(self, number: int) -> str:
        """Return where a row is, as a message names it."""
        return f"{self.file}, {self.unit} {number}"

    def positions(self, numbers: np.ndarray) -> list[int]:
        """Return how many rows stand before each of these, which is its index for pandas' `iloc`."""
        in_batches = (number for batch in self.batches() for number in batch.numbers)
        all_numbers = np.fromiter(self.all_numbers() if self.all_numbers else in_batches, np.int64)
        return np.searchsorted(all_numbers, numbers).tolist()

    def with_constants(self, constants: Mapping[str, str | None]) -> "Table":
        """Return this table with a further column for each constant, unless it has one of that name."""
        added = {name: value for name, value in constants.items() if name not in self.schema.names}
        if not added or not self.schema.names:
            return self
        added_fields = [(name, pa.large_string()) for name in added]
        schema = pa.schema([*self.schema, *added_fields])

        def batches() -> Iterator[Batch]:
            for batch in self.batches():
                columns = [[value] * len(batch.rows) for value in added.values()]
                yield Batch(pa.table([*batch.rows.columns, *columns], schema=schema), batch.numbers)

        return replace(self, schema=schema, batches=batches)


def empty_table(file: Location) -> Table:
    return Table(file, pa.schema([]), lambda: iter(()))


def column_values(column: pa.ChunkedArray) -> list[Any]:
    """Return a column's cells as Python values. Times become text, as Python's own have a narrower range."""
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type) or pa.types.is_time(column.type):
        column = column.cast(pa.string())
    elif pa.types.is_float32(column.type):  # so that 0.1 stays 0.1
        column = column.cast(pa.string()).cast(pa.float64())
    cells = column.to_pylist()
    if isinstance(column.type, pa.JsonType):  # a column of mixed types holds each cell as JSON
        return [json.loads(cell) if cell else cell for cell in cells]
    return cells
