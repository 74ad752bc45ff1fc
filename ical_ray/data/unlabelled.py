"""The input of `ical predict`, a batch at a time, so that its size does not matter."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from ical_ray.config.job import Data
from ical_ray.data import layouts
from ical_ray.data.cells import SKIPPING, loaded_images
from ical_ray.data.columns import Columns, header_names
from ical_ray.data.corpus import Modality
from ical_ray.data.images import SUFFIXES
from ical_ray.data.locations import Location
from ical_ray.data.tables import open_table
from ical_ray.data.tables.table import Batch, Table
from ical_ray.data.texts import text_in
from ical_ray.errors import JobError, at, some

BLOCK_ROWS = {"text": 512, "image": 32}
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Block:
    rows: pa.Table  # as they were read
    inputs: list[Any]  # texts or image files' contents. A bad image that is to be skipped is None.


class Unlabelled:
    """Tables, or images, for which it makes a table of their paths. Opening it reads every row once, to count them."""

    def __init__(self, location: Location, modality: Modality, data: Data, trained_on: Data) -> None:
        self.modality, self.skips = modality, data.skip_bad_images
        files = location.files()
        if files is None and location.name.lower().endswith(SUFFIXES):
            files = {location.name: location}
        images, tables = layouts.images_in(files or {}), layouts.tables_in(files) if files else {}
        if images and modality == "image" and not (tables and data.image_column):
            self.files, self.tables = list(images.values()), [(_listing(location, list(images.values())), "image")]
        elif files is None or tables:
            opened = [open_table(file, data, header_names(data, trained_on)) for file in tables.values() or [location]]
            filled = [table for table in opened if table.schema.names]
            self.files, self.tables = [], [(own, Columns(own, data, trained_on).unlabelled(modality)) for own in filled]
        else:
            wanted = f"image file ({', '.join(SUFFIXES)}) and no table" if modality == "image" else "table of texts"
            raise JobError(f"{location} holds no {wanted}.")
        if others := {column for _, column in self.tables} - {modality, getattr(trained_on, f"{modality}_column")}:
            log.info("Reading the %ss in %s", modality, some([repr(column) for column in sorted(others)]))
        self.sources = self.files or [table.file for table, _ in self.tables]
        if not self.tables:
            raise JobError(f"{location} is empty. Expected a header and rows.")
        try:
            self.schema = pa.unify_schemas([table.schema for table, _ in self.tables], promote_options="permissive")
        except pa.ArrowException as error:
            raise JobError(f"The tables in {location} do not fit into one ({error}). Predict each alone.") from None
        self.rows = sum(len(self._texts(*part) if modality == "text" else part[2].rows) for part in self._batches())

    def blocks(self) -> Iterator[Block]:
        step = BLOCK_ROWS[self.modality]
        for table, column, whole in self._batches():
            for start in range(0, len(whole.rows), step):
                batch = Batch(whole.rows.slice(start, step), whole.numbers[start : start + step])
                inputs = (self._texts if self.modality == "text" else self._images)(table, column, batch)
                yield Block(self._with_every_column(batch.rows), inputs)

    def _batches(self) -> Iterator[tuple[Table, str, Batch]]:
        return ((table, column, batch) for table, column in self.tables for batch in table.batches())

    def _texts(self, table: Table, column: str, batch: Batch) -> list[Any]:
        return [at(table.place(n), text_in, cell) for n, cell in zip(batch.numbers, batch.cells(column), strict=True)]

    def _images(self, table: Table, column: str, batch: Batch) -> list[Any]:
        cells = [self.files[number] for number in batch.numbers] if self.files else batch.cells(column)
        images = list(loaded_images(cells, table.file))
        for number, image in zip(batch.numbers, images, strict=True):
            if isinstance(image, JobError):
                fault = str(image) if self.files else f"{table.place(number)}: {image}"
                if not self.skips:
                    raise JobError(f"{fault} {SKIPPING}")
                log.warning("%s It gets no prediction.", fault)
        return [None if isinstance(image, JobError) else image for image in images]

    def _with_every_column(self, rows: pa.Table) -> pa.Table:
        has = rows.column_names
        columns = [rows[own.name] if own.name in has else pa.nulls(len(rows), own.type) for own in self.schema]
        return pa.table(columns, names=self.schema.names).cast(self.schema)


def _listing(location: Location, images: list[Location]) -> Table:
    rows = pa.table({"image": [str(file) for file in images]})
    return Table(location, rows.schema, lambda: iter([Batch(rows, range(len(rows)))]))
