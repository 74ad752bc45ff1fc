"""The input of `ical predict`, a batch at a time, so that its size does not matter."""

import json
import logging
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ical_ray.config.job import Data
from ical_ray.data.dataset import Modality
from ical_ray.data.image.images import SUFFIXES
from ical_ray.data.readers.cells import SKIPPING
from ical_ray.data.readers.columns import Columns, header_names
from ical_ray.data.readers.contents import Contents
from ical_ray.data.readers.image_root import ELSEWHERE, ImageRoot
from ical_ray.data.readers.origins import Column, TextFiles
from ical_ray.data.readers.pages import FurtherPages, has_further_pages
from ical_ray.data.text.normalise import text_in
from ical_ray.errors import JobError, at, some
from ical_ray.io.paths import Location
from ical_ray.io.tables.plain_lines import check_has_header, open_unlabelled
from ical_ray.io.tables.table import Batch, Table
from ical_ray.io.writers import plain_rows

BLOCK_ROWS = {"text": 512, "image": 32}
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Block:
    rows: pa.Table  # as they were read
    inputs: list[Any]  # texts or image files' contents. A bad image that is to be skipped is None.


class Unlabelled:
    """Tables, or files for which it makes a table with a row each. Opening it reads every row once, to count them."""

    def __init__(self, location: Location, modality: Modality, data: Data, trained_on: Data) -> None:
        self.modality, self.data, self.trained_on = modality, data, trained_on
        self.image_root = ImageRoot.at(data.image_root) if data.image_root else None
        self.further_pages = FurtherPages()
        self.files: list[Location] = []  # if each is a row
        self.columns = self._open(location)
        if not self.columns:
            raise JobError(f"{location} is empty. Expected a header and rows.")
        if others := {column.name for column in self.columns} - {modality, getattr(trained_on, f"{modality}_column")}:
            log.info("Reading the %ss in %s", modality, some([repr(name) for name in sorted(others)]))
        self.sources = self.files or [column.table.file for column in self.columns]
        self.schema = _joint_schema([column.table.schema for column in self.columns])
        self.rows = sum(len(self._texts(*part) if modality == "text" else part[1].rows) for part in self._batches())

    def _open(self, location: Location) -> list[Column]:
        data, reads_images, files = self.data, self.modality == "image", location.files()
        if files is None and location.name.lower().endswith(SUFFIXES):
            files = {location.name: location}
        if files is None:
            sought = data.text_column or data.image_column or getattr(self.trained_on, f"{self.modality}_column")
            names = header_names(data, self.trained_on)
            return self._columns_of([open_unlabelled(location, data, names, sought or self.modality)])

        contents = Contents(location, files, data, self.trained_on)
        if reads_images and contents.images and not (contents.tables and (data.image_column or data.image_root)):
            contents.warn_of_others(contents.images, "only its images are read")
            self.files = list(contents.images.values())
            return [Column(_image_listing(location, self.files), "image", of_images=True)]
        if shards := contents.shards():
            contents.warn_of_others([*shards, *contents.images], "only tables with the same columns are read")
            tables = list(map(contents.open, shards))
            for table in tables:
                check_has_header(table, contents.names)
            return self._columns_of(tables)
        if not reads_images and contents.documents:
            contents.warn_of_others(contents.documents, "only its text files are read")
            self.files = list(contents.documents.values())
            # To a model that learnt from a table's rows, they may be lists of texts.
            level = logging.WARNING if self.trained_on.text_column else logging.INFO
            log.log(level, "%s: each text file is one row. For a row on each line, name one file", location)
            return [Column(_text_listing(location, self.files, data.encoding), "text", of_images=False)]
        wanted = f"image file ({', '.join(SUFFIXES)})" if reads_images else "text file"
        raise JobError(f"{location} holds no {wanted} and no table.")

    def _columns_of(self, tables: list[Table]) -> list[Column]:
        chosen = []
        for table in tables:
            if table.schema.names:
                columns = Columns(table, self.data, self.trained_on, of_a_run=True, image_root=self.image_root)
                name = columns.unlabelled(self.modality)
                chosen.append(Column(table, name, self.modality == "image", self.image_root))
        return chosen

    def blocks(self) -> Iterator[Block]:
        step = BLOCK_ROWS[self.modality]
        for column, whole in self._batches():
            for start in range(0, len(whole.rows), step):
                batch = Batch(whole.rows.slice(start, step), whole.numbers[start : start + step])
                inputs = self._images(column, batch) if column.of_images else self._texts(column, batch)
                yield Block(self._with_every_column(batch.rows), inputs)
        self.further_pages.warn()

    def _batches(self) -> Iterator[tuple[Column, Batch]]:
        return ((column, batch) for column in self.columns for batch in column.table.batches())

    def _texts(self, column: Column, batch: Batch) -> list[Any]:
        places = map(column.table.place, batch.numbers)
        return [at(place, text_in, cell) for place, cell in zip(places, batch.cells(column.name), strict=True)]

    def _images(self, column: Column, batch: Batch) -> list[Any]:
        cells = [self.files[number] for number in batch.numbers] if self.files else batch.cells(column.name)
        images = list(column.images(cells))
        for number, image in zip(batch.numbers, images, strict=True):
            if isinstance(image, JobError):
                fault = str(image) if self.files else f"{column.table.place(number)}: {image}"
                if not self.data.skip_bad_images:
                    raise JobError(f"{fault} {SKIPPING}" if self.files else f"{fault} {SKIPPING} {ELSEWHERE}")
                log.warning("%s It gets no prediction.", fault)
            elif has_further_pages(image):
                self.further_pages.add(str(self.files[number]) if self.files else column.table.place(number))
        return [None if isinstance(image, JobError) else image for image in images]

    def _with_every_column(self, rows: pa.Table) -> pa.Table:
        has = set(rows.column_names)
        columns = [
            _as_type(rows[own.name], own.type) if own.name in has else pa.nulls(len(rows), own.type)
            for own in self.schema
        ]
        return pa.table(columns, schema=self.schema)


def _joint_schema(schemas: list[pa.Schema]) -> pa.Schema:
    """Every shard's columns. One whose types do not fit together, as CSV's text and JSON's numbers, becomes text."""
    fields = defaultdict[str, list[pa.Schema]](list)
    for schema in schemas:
        for own in schema:
            fields[own.name].append(pa.schema([own.with_nullable(True)]))
    joint = []
    for name, kinds in fields.items():
        try:
            field = pa.unify_schemas(kinds, promote_options="permissive").field(0)
        except pa.ArrowException:
            field = pa.field(name, pa.large_string())
        # A float cannot hold every id of 64 bits.
        rounds = pa.types.is_floating(field.type) and any(pa.types.is_integer(own.field(0).type) for own in kinds)
        joint.append(field.with_type(pa.large_string()) if rounds else field)
    return pa.schema(joint)


def _as_type(column: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray | pa.Array:
    if kind != pa.large_string() or column.type == kind:
        return column.cast(kind)
    cells = (row["cell"] for row in plain_rows(pa.table({"cell": column})))
    return pa.array(
        [own if isinstance(own, str | None) else json.dumps(own, ensure_ascii=False) for own in cells], kind
    )


def _image_listing(location: Location, images: list[Location]) -> Table:
    rows = pa.table({"image": [str(file) for file in images]})
    return Table(location, rows.schema, lambda: iter([Batch(rows, range(len(rows)))]))


def _text_listing(location: Location, files: list[Location], encoding: str | None) -> Table:
    schema = pa.schema({"file": pa.large_string(), "text": pa.large_string()})

    def batches() -> Iterator[Batch]:
        for start in range(0, len(files), BLOCK_ROWS["text"]):
            own = files[start : start + BLOCK_ROWS["text"]]
            texts = list(TextFiles(own, encoding).read(np.arange(len(own))))
            yield Batch(pa.table([list(map(str, own)), texts], schema=schema), range(start, start + len(own)))

    return Table(location, schema, batches)
