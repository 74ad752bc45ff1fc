"""Parquet, with the class names that Hugging Face's `datasets` stores beside its label numbers."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from ical_ray.config.job import Data
from ical_ray.data.batches import BATCH_BYTES, BATCH_ROWS
from ical_ray.data.locations import Location
from ical_ray.data.tables.table import Batch, Table, empty_table
from ical_ray.errors import JobError


def open_parquet(file: Location, data: Data, names: set[str]) -> Table:
    with file.open() as content:
        if not content.read(1):
            return empty_table(file)
    with _opened(file) as parquet:
        schema, about = parquet.schema_arrow, parquet.metadata
    if repeated := [name for name in schema.names if schema.names.count(name) > 1]:
        raise JobError(f"{file} has two columns named {repeated[0]!r}. Rename one.")
    size = sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups))
    rows = min(BATCH_BYTES * about.num_rows // max(size, 1) + 1, BATCH_ROWS)

    def batches() -> Iterator[Batch]:
        with _opened(file) as parquet:
            first = 1
            for batch in parquet.iter_batches(rows):
                yield Batch(pa.table(batch).replace_schema_metadata(), range(first, first := first + len(batch)))

    return Table(file, schema.remove_metadata(), batches, class_names=_class_names(schema))


@contextmanager
def _opened(file: Location) -> Iterator[pq.ParquetFile]:
    with file.open() as content:
        try:
            yield pq.ParquetFile(content, buffer_size=2**20, pre_buffer=False)  # else a row group is read whole
        except pa.ArrowException as error:
            raise JobError(f"Cannot read {file} as Parquet: {error}") from None


def _class_names(schema: pa.Schema) -> dict[str, list[str]]:
    features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features") or {}
    inner = {column: own[0] if isinstance(own, list) else own.get("feature", own) for column, own in features.items()}
    return {column: own["names"] for column, own in inner.items() if isinstance(own.get("names"), list)}
