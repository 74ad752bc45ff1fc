"""Arrow's own files and streams, as Feather and Hugging Face's `save_to_disk` write them."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import pyarrow as pa

from ical_ray.config.job import Data
from ical_ray.errors import JobError
from ical_ray.io.batches import BATCH_BYTES, BATCH_ROWS
from ical_ray.io.paths import Location
from ical_ray.io.tables.table import Batch, Table, empty_table

_FILE_MAGIC = b"ARROW1"


def open_arrow(file: Location, data: Data, names: set[str]) -> Table:
    with file.open() as content:
        if not content.read(1):
            return empty_table(file)
    with _opened(file) as (schema, _):
        pass

    def batches() -> Iterator[pa.RecordBatch]:
        with _opened(file) as (_, stored):
            for batch in stored:
                rows = min(BATCH_BYTES * len(batch) // max(batch.nbytes, 1) + 1, BATCH_ROWS)
                yield from (batch.slice(start, rows) for start in range(0, len(batch), rows))

    return typed_table(file, schema, batches)


@contextmanager
def _opened(file: Location) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
    with file.open() as content:
        is_stream = content.read(len(_FILE_MAGIC)) != _FILE_MAGIC
        content.seek(0)
        try:
            if is_stream:
                reader = pa.ipc.open_stream(content)
                yield reader.schema, iter(reader)
            else:
                reader = pa.ipc.open_file(content)
                yield reader.schema, map(reader.get_batch, range(reader.num_record_batches))
        except pa.ArrowException as error:
            raise JobError(f"Cannot read {file} as Arrow or Feather 2: {error}") from None


def typed_table(file: Location, schema: pa.Schema, record_batches: Callable[[], Iterator[pa.RecordBatch]]) -> Table:
    """A table of a file that holds Arrow's types, with the class names that Hugging Face stores in its schema."""
    if repeated := [name for name, count in Counter(schema.names).items() if count > 1]:
        raise JobError(f"{file} has two columns named {repeated[0]!r}. Rename one.")

    def batches() -> Iterator[Batch]:
        first = 1
        for batch in record_batches():
            yield Batch(pa.table(batch).replace_schema_metadata(), range(first, first + len(batch)))
            first += len(batch)

    return Table(file, schema.remove_metadata(), batches, class_names=_class_names(schema))


def _class_names(schema: pa.Schema) -> dict[str, list[str]]:
    features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features") or {}
    inner = {column: own[0] if isinstance(own, list) else own.get("feature", own) for column, own in features.items()}
    return {column: own["names"] for column, own in inner.items() if isinstance(own.get("names"), list)}
