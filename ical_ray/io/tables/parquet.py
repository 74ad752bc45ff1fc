"""Parquet, a few rows at a time however large its row groups are."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from ical_ray.config.job import Data
from ical_ray.errors import JobError
from ical_ray.io.batches import BATCH_BYTES, BATCH_ROWS
from ical_ray.io.paths import Location
from ical_ray.io.tables.arrow import typed_table
from ical_ray.io.tables.table import Table, empty_table


def open_parquet(file: Location, data: Data, names: set[str]) -> Table:
    with file.open() as content:
        if not content.read(1):
            return empty_table(file)
    with _opened(file) as parquet:
        schema, about = parquet.schema_arrow, parquet.metadata
    size = sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups))
    rows = min(BATCH_BYTES * about.num_rows // max(size, 1) + 1, BATCH_ROWS)

    def batches() -> Iterator[pa.RecordBatch]:
        with _opened(file) as parquet:
            yield from parquet.iter_batches(rows)

    return typed_table(file, schema, batches)


@contextmanager
def _opened(file: Location) -> Iterator[pq.ParquetFile]:
    with file.open() as content:
        try:
            yield pq.ParquetFile(content, buffer_size=2**20, pre_buffer=False)  # else a row group is read whole
        except pa.ArrowException as error:
            raise JobError(f"Cannot read {file} as Parquet: {error}") from None
