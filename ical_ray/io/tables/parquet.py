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


def open_parquet(file: Location, data: Data, known_names: set[str]) -> Table:
    with file.open() as content:
        if not content.read(1):
            return empty_table(file)
    with _open_reader(file) as parquet:
        schema = parquet.schema_arrow
        metadata = parquet.metadata
    total_bytes = sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups))
    rows_that_fit = BATCH_BYTES * metadata.num_rows // max(total_bytes, 1) + 1
    batch_size = min(rows_that_fit, BATCH_ROWS)

    def batches() -> Iterator[pa.RecordBatch]:
        with _open_reader(file) as parquet:
            yield from parquet.iter_batches(batch_size)

    return typed_table(file, schema, batches)


@contextmanager
def _open_reader(file: Location) -> Iterator[pq.ParquetFile]:
    with file.open() as content:
        try:
            yield pq.ParquetFile(content, buffer_size=2**20, pre_buffer=False)  # else a row group is read whole
        except pa.ArrowException as error:
            raise JobError(f"Cannot read {file} as Parquet: {error}") from None
