"""Reads the input of `ical predict` a batch at a time, so that its size does not matter."""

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
from ical_ray.data.readers import text_columns
from ical_ray.data.readers.cells import BAD_IMAGE_ADVICE
from ical_ray.data.readers.columns import ColumnFinder, header_names
from ical_ray.data.readers.contents import FolderContents
from ical_ray.data.readers.image_root import IMAGE_ROOT_ADVICE, ImageRoot
from ical_ray.data.readers.origins import TableColumns, TextFiles
from ical_ray.data.readers.pages import FurtherPages, has_further_pages
from ical_ray.errors import JobError, some
from ical_ray.io.column_names import find_name
from ical_ray.io.frames import Frame
from ical_ray.io.paths import Location
from ical_ray.io.tables import open_table
from ical_ray.io.tables.first_lines import read_first_lines
from ical_ray.io.tables.plain_lines import check_has_header, open_plain_lines
from ical_ray.io.tables.table import Batch, Table
from ical_ray.io.writers import plain_rows

BLOCK_ROWS = {"text": 512, "image": 32}
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Block:
    """Rows that are predicted together."""

    rows: pa.Table  # as they were read
    inputs: list[Any]  # texts or image files' contents. A bad image that is to be skipped is None.


class Unlabelled:
    """Tables, or files for which it makes a table with a row each. Opening it reads every row once, to count them."""

    def __init__(self, location: Location, modality: Modality, data: Data, trained_on: Data) -> None:
        text_columns.check_text_columns_stand_alone(data, modality)
        self.modality = modality
        self.data = data
        self.trained_on = trained_on
        self.image_root = ImageRoot.from_uri(data.image_root) if data.image_root else None
        self.further_pages = FurtherPages()
        self.files: list[Location] = []  # if each is a row
        self.columns = self._open(location)
        if not self.columns:
            raise JobError(f"{location} is empty. Expected a header and rows.")
        expected_names = {modality, self._trained_column, *(trained_on.text_columns or ())}
        unexpected_names = {name for column in self.columns for name in column.names} - expected_names
        if unexpected_names:
            log.info("Reading the %ss in %s", modality, some([repr(name) for name in sorted(unexpected_names)]))
        self.sources = self.files or [column.table.file for column in self.columns]
        self.schema = _merge_schemas([column.table.schema for column in self.columns])
        self.rows = self._count_rows()

    @property
    def _trained_column(self) -> str | None:
        return getattr(self.trained_on, f"{self.modality}_column")

    def _open(self, location: Location) -> list[TableColumns]:
        """Return the input column of each table. If each file is a row, set `files` and make a table of them."""
        data = self.data
        reads_images = self.modality == "image"
        files = location.files()
        if files is None and location.name.lower().endswith(SUFFIXES):
            files = {location.name: location}
        if files is None:
            return self._open_file(location)

        contents = FolderContents(location, files, data, self.trained_on)
        tables_list_images = contents.tables and (data.image_column or data.image_root)
        if reads_images and contents.images and not tables_list_images:
            contents.warn_of_unused(contents.images, "only its images are read")
            self.files = list(contents.images.values())
            return [TableColumns(_image_listing(location, self.files), ["image"], holds_images=True)]

        shards = contents.shards()
        if shards:
            contents.warn_of_unused([*shards, *contents.images], "only tables with the same columns are read")
            tables = [contents.open(path) for path in shards]
            for table in tables:
                check_has_header(table, contents.known_names)
            return self._find_input_columns(tables)

        if not reads_images and contents.documents:
            if data.text_columns:
                raise JobError(f"data.text_columns: {location} holds text files, not a table with columns.")
            contents.warn_of_unused(contents.documents, "only its text files are read")
            self.files = list(contents.documents.values())
            # To a model that learnt from a table's rows, they may be lists of texts.
            level = logging.WARNING if self.trained_on.text_column or self.trained_on.text_columns else logging.INFO
            log.log(level, "%s: each text file is one row. For a row on each line, name one file", location)
            text_columns.warn_if_taken_as_joined(location, "text file", self.trained_on)
            return [TableColumns(_text_listing(location, self.files, data.encoding), ["text"], holds_images=False)]

        wanted = f"image file ({', '.join(SUFFIXES)})" if reads_images else "text file"
        raise JobError(f"{location} holds no {wanted} and no table.")

    def _open_file(self, file: Location) -> list[TableColumns]:
        """Open a file as a text on each line, or else as a table."""
        data = self.data
        known_names = header_names(data, self.trained_on)
        column = data.text_column or data.image_column or self._trained_column or self.modality
        may_be_lines = not data.text_columns and not isinstance(file, Frame)
        lines = open_plain_lines(file, data, known_names, column) if may_be_lines else None
        if lines and not self._starts_with_a_joined_column(file):
            text_columns.warn_if_taken_as_joined(file, "line", self.trained_on)
            return [TableColumns(lines, [column], self.modality == "image", self.image_root)]
        table = open_table(file, data, known_names)
        check_has_header(table, known_names)
        return self._find_input_columns([table])

    def _starts_with_a_joined_column(self, file: Location) -> bool:
        """Return whether the first line is a header such as `body`, under which there is only a part of each input."""
        if self.data.text_column or not self.trained_on.text_columns:
            return False
        return any(find_name(line, self.trained_on.text_columns) for line in read_first_lines(file, self.data)[:1])

    def _find_input_columns(self, tables: list[Table]) -> list[TableColumns]:
        columns = []
        for table in tables:
            if table.schema.names:  # an empty file has none
                finder = ColumnFinder(table, self.data, self.trained_on, from_run=True, image_root=self.image_root)
                names = finder.find_inputs(self.modality)
                columns.append(TableColumns(table, names, self.modality == "image", self.image_root))
        if columns:  # only a key makes them differ from the model's, and it holds for all tables
            text_columns.warn_if_read_otherwise(columns[0].table.file, columns[0].names, self.trained_on)
        return columns

    def _count_rows(self) -> int:
        count = 0
        for column, batch in self._batches():
            if self.modality == "text":
                list(column.texts(batch))  # so that a bad cell is refused before anything is predicted
            count += len(batch.rows)
        return count

    def blocks(self) -> Iterator[Block]:
        """Yield all rows in order, with the columns of `schema`."""
        block_rows = BLOCK_ROWS[self.modality]
        for column, batch in self._batches():
            for start in range(0, len(batch.rows), block_rows):
                part = Batch(batch.rows.slice(start, block_rows), batch.numbers[start : start + block_rows])
                inputs = self._load_images(column, part) if column.holds_images else list(column.texts(part))
                yield Block(self._conform_to_schema(part.rows), inputs)
        self.further_pages.warn()

    def _batches(self) -> Iterator[tuple[TableColumns, Batch]]:
        for column in self.columns:
            for batch in column.table.batches():
                yield column, batch

    def _load_images(self, column: TableColumns, batch: Batch) -> list[Any]:
        """Return each row's image, or None for a bad one that is skipped."""
        cells = [self.files[number] for number in batch.numbers] if self.files else batch.cells(column.names[0])
        images = list(column.load_images(cells))
        for number, image in zip(batch.numbers, images, strict=True):
            if isinstance(image, JobError):
                fault = str(image) if self.files else f"{column.table.place(number)}: {image}"
                if not self.data.skip_bad_images:
                    advice = BAD_IMAGE_ADVICE if self.files else f"{BAD_IMAGE_ADVICE} {IMAGE_ROOT_ADVICE}"
                    raise JobError(f"{fault} {advice}")
                log.warning("%s It gets no prediction.", fault)
            elif has_further_pages(image):
                place = str(self.files[number]) if self.files else column.table.place(number)
                self.further_pages.add(place)
        return [None if isinstance(image, JobError) else image for image in images]

    def _conform_to_schema(self, rows: pa.Table) -> pa.Table:
        """Cast the rows to `schema`, with nulls in the columns that their shard lacks."""
        present = set(rows.column_names)
        columns = [
            _cast(rows[field.name], field.type) if field.name in present else pa.nulls(len(rows), field.type)
            for field in self.schema
        ]
        return pa.table(columns, schema=self.schema)


def _merge_schemas(schemas: list[pa.Schema]) -> pa.Schema:
    """Return a schema with every shard's columns. One whose types do not fit together becomes text."""
    fields_by_name = defaultdict[str, list[pa.Field]](list)
    for schema in schemas:
        for field in schema:
            fields_by_name[field.name].append(field.with_nullable(True))
    merged_fields = []
    for name, fields in fields_by_name.items():
        try:
            merged = pa.unify_schemas([pa.schema([field]) for field in fields], promote_options="permissive").field(0)
        except pa.ArrowException:  # as for CSV's text and JSON's numbers
            merged = pa.field(name, pa.large_string())
        if pa.types.is_floating(merged.type) and any(pa.types.is_integer(field.type) for field in fields):
            merged = merged.with_type(pa.large_string())  # a float cannot hold every id of 64 bits
        merged_fields.append(merged)
    return pa.schema(merged_fields)


def _cast(column: pa.ChunkedArray, target_type: pa.DataType) -> pa.ChunkedArray | pa.Array:
    """Cast a column. Where it becomes text, the cells that are no strings are written as JSON."""
    if target_type != pa.large_string() or column.type == target_type:
        return column.cast(target_type)
    cells = (row["cell"] for row in plain_rows(pa.table({"cell": column})))
    texts = [cell if isinstance(cell, str | None) else json.dumps(cell, ensure_ascii=False) for cell in cells]
    return pa.array(texts, target_type)


def _image_listing(location: Location, images: list[Location]) -> Table:
    """Return a table with the path of each image."""
    rows = pa.table({"image": [str(file) for file in images]})
    return Table(location, rows.schema, lambda: iter([Batch(rows, range(len(rows)))]))


def _text_listing(location: Location, files: list[Location], encoding: str | None) -> Table:
    """Return a table with the path and the text of each file."""
    schema = pa.schema({"file": pa.large_string(), "text": pa.large_string()})

    def batches() -> Iterator[Batch]:
        for start in range(0, len(files), BLOCK_ROWS["text"]):
            block_files = files[start : start + BLOCK_ROWS["text"]]
            paths = [str(file) for file in block_files]
            texts = list(TextFiles(block_files, encoding).read(np.arange(len(block_files))))
            yield Batch(pa.table([paths, texts], schema=schema), range(start, start + len(block_files)))

    return Table(location, schema, batches)
