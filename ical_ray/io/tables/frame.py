"""A table in memory. Its rows are named by their positions from 0, as `iloc` takes them."""

from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa

from ical_ray.config.job import Data
from ical_ray.io.column_names import normalise_name
from ical_ray.io.frames import Frame
from ical_ray.io.tables.arrow import in_slices, typed_table
from ical_ray.io.tables.table import Table


def open_frame(frame: Frame, data: Data) -> Table:
    """Open a frame without pandas' index, but for a level that a key names as the ids, groups, times or splits."""
    named = (data.id_column, data.group_column, data.time_column, data.split_column)
    wanted = {normalise_name(name) for name in named if name}
    rows = frame.rows.drop_columns([level for level in frame.index if normalise_name(level) not in wanted])

    def batches() -> Iterator[pa.Table]:
        # Across its chunks: columns are guessed from the first batch, and the first chunk may have one row.
        return in_slices(rows)

    return replace(typed_table(frame, rows.schema, batches, first_number=0), unit="position")
