"""What Ray Data's tasks do with a block of rows. They would import torch only for a transform that needs it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pyarrow as pa

from ical_ray.backends.ray.sharing import require_shared
from ical_ray.data.dataset import Modality, as_inputs
from ical_ray.data.readers.origins import Extract
from ical_ray.errors import JobError
from ical_ray.io.paths import Location
from ical_ray.pipelines.shards import Shards, name_of, serialised
from ical_ray.pipelines.transforms import as_batch

BEGUN = "begun"


def read_blocks(modality: Modality, block_rows: int, extract: Extract) -> Iterator[pa.Table]:
    inputs = extract.inputs()
    try:
        for rows in np.split(extract.rows, range(block_rows, len(extract.rows), block_rows)):
            yield as_batch(rows, as_inputs(modality, list(islice(inputs, len(rows)))))
    except JobError as error:
        raise JobError(f"{error} Each node reads data that exceeds scaling.stream_above_mb itself.") from None


@dataclass(frozen=True)
class Store:
    parts: Location  # in which the driver has written `BEGUN`
    row_bytes: int
    earlier: Mapping[str, Shards]


def store_block(batch: pa.Table, store: Store, transform: Callable[[pa.Table], pa.Table]) -> pa.Table:
    """A file is named for its first row, so a task that is run again leaves nothing twice."""
    require_shared(store.parts, BEGUN)
    result, files = transform(as_batch(batch["row"].to_numpy(), batch["input"], store.earlier)), []
    for first_row, content in serialised(result, store.row_bytes):
        (store.parts / name_of(first_row)).write(content)
        files.append({"first_row": first_row, "bytes": len(content)})
    return pa.Table.from_pylist(files)
