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


def open_arrow(file: Location, data: Data, known_names: set[str]) -> Table:
    with file.open() as content:
        if not content.read(1):
            return empty_table(file)
    with _open_ipc(file) as (schema, _):
        pass  # the rows are read when they are asked for

    def batches() -> Iterator[pa.RecordBatch]:
        with _open_ipc(file) as (_, stored_batches):
            for batch in stored_batches:
                yield from in_slices(batch)

    return typed_table(file, schema, batches)


def in_slices(rows: pa.RecordBatch | pa.Table) -> Iterator[pa.RecordBatch | pa.Table]:
    """Yield the rows in slices of at most `BATCH_ROWS`, and of about `BATCH_BYTES` if that is fewer."""
    rows_that_fit = BATCH_BYTES * len(rows) // max(rows.nbytes, 1) + 1
    batch_size = min(rows_that_fit, BATCH_ROWS)
    for start in range(0, len(rows), batch_size):
        yield rows.slice(start, batch_size)


@contextmanager
def _open_ipc(file: Location) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
    """Give the schema and the batches of a file in either of Arrow's IPC formats."""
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


def typed_table(
    file: Location, schema: pa.Schema, record_batches: Callable[[], Iterator[pa.RecordBatch]], first_number: int = 1
) -> Table:
    """Wrap Arrow's record batches as a `Table`, with the class names that Hugging Face stores in the schema."""
    repeated = [name for name, count in Counter(schema.names).items() if count > 1]
    if repeated:
        raise JobError(f"{file} has two columns named {repeated[0]!r}. Rename one.")

    def batches() -> Iterator[Batch]:
        first_row = first_number
        for batch in record_batches():
            rows = pa.table(batch).replace_schema_metadata()
            yield Batch(rows, range(first_row, first_row + len(batch)))
            first_row += len(batch)

    return Table(file, schema.remove_metadata(), batches, class_names=_class_names(schema))


def _class_names(schema: pa.Schema) -> dict[str, list[str]]:
    """Return the names of each column that Hugging Face marks as a `ClassLabel`, or as a list of them."""
    metadata = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    features = metadata.get("info", {}).get("features") or {}
    class_names = {}
    for column, feature in features.items():
        item_feature = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        if isinstance(item_feature.get("names"), list):
            class_names[column] = item_feature["names"]
    return class_names
