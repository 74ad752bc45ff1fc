"""Reads labelled rows from users' tables."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ical_ray.config.job import Data
from ical_ray.data.dataset import SPLITS, Modality
from ical_ray.data.readers import labels
from ical_ray.data.readers.cells import BAD_IMAGE_ADVICE
from ical_ray.data.readers.columns import ChosenColumns, ColumnFinder, header_names
from ical_ray.data.readers.gathering import Gatherer, Row, concat_records
from ical_ray.data.readers.image_root import IMAGE_ROOT_ADVICE, ImageRoot
from ical_ray.data.readers.labels import Label, LeftOut
from ical_ray.data.readers.origins import TableColumns
from ical_ray.data.readers.row_columns import RowColumns
from ical_ray.data.readers.split_columns import NO_COLUMN, find_row_splits
from ical_ray.data.readers.text_columns import advice_to_join, warn_if_read_otherwise
from ical_ray.data.text.joining import listed
from ical_ray.errors import JobError, at, some
from ical_ray.io.column_names import normalise_name
from ical_ray.io.tables.table import Batch, Table

_PRODIGY_ANSWERS = {"accept", "reject", "ignore"}
log = logging.getLogger(__name__)


@dataclass
class TableReader:
    """Reads a job's tables, and holds them all to the same columns.

    `modality` and `earlier` are a finished run's. Otherwise the first table sets them for the others.
    """

    data: Data
    modality: Modality | None
    earlier: Data
    gatherer: Gatherer
    image_root: ImageRoot | None
    declared: set[str]  # known to be classes: a model's, and those that the files themselves list
    column_keys: dict[str, Any] = field(default_factory=dict)  # the `data.*` keys that name the columns that were read

    def __post_init__(self) -> None:
        self.from_run = bool(self.earlier.text_column or self.earlier.text_columns or self.earlier.image_column)
        self.is_for_scoring = self.modality is not None
        self.row_columns = RowColumns(self.data, self.earlier)
        self._first_inputs: list[str] = []  # the first table's columns of inputs

    def column_finder(self, table: Table) -> ColumnFinder:
        return ColumnFinder(table, self.data, self.earlier, self.from_run, self.image_root)

    def read(self, shards: Sequence[Table], split: str, among_classes: bool = False) -> dict[str, np.ndarray]:
        """Return the shards' records by split. All are of `split`, unless that is `train` and a column divides them."""
        batches = defaultdict[str, list[np.ndarray]](list)
        first_columns: list[str] = []
        for table in shards:
            finder = self.column_finder(table)
            if finder.sample.is_empty:
                self._warn_if_no_header(table)
                continue
            row_columns = self.row_columns.find(finder.sample)
            self.modality = self.modality or finder.infer_modality()
            chosen = finder.find_labelled(self.modality, among_classes)
            first_columns = first_columns or chosen.names
            _check_same_columns(table, chosen.names, first_columns)
            self._remember_columns(finder, chosen)

            piece = TableColumns(table, chosen.inputs, self.modality == "image", self.image_root)
            answer_column = None if self.data.has_first_rules else _find_answer_column(finder, chosen)
            rows = self._read_rows(piece, chosen, answer_column, row_columns)
            records = concat_records(self.gatherer.gather(piece, self.modality, rows))

            found = find_row_splits(finder.sample, self.data, self.earlier, chosen.names) if split == "train" else None
            if found is None:
                batches[split].append(records)
                continue
            split_column, split_indices = found
            if "data.split_column" not in self.column_keys:
                log.info("%s: splits in %r", table.file.name, split_column)
                self.column_keys["data.split_column"] = split_column
            for index in np.unique(split_indices):
                batches[SPLITS[index]].append(records[split_indices == index])
        if not batches:
            return {split: concat_records([])}
        return {name: concat_records(split_batches) for name, split_batches in batches.items()}

    def check_split_column_was_found(self, path: str) -> None:
        name = self.data.split_column
        if name and name != NO_COLUMN and "data.split_column" not in self.column_keys:
            raise JobError(f"data.split_column: {path} has no column {name!r}.")

    def _remember_columns(self, finder: ColumnFinder, chosen: ChosenColumns) -> None:
        """Log and keep the first table's columns. Warn of a later table whose inputs are in another column."""
        file_name = finder.table.file.name
        if self._first_inputs:
            if list(map(normalise_name, self._first_inputs)) != list(map(normalise_name, chosen.inputs)):
                message = "%s has no column %s, so its %ss are read from %s"
                log.warning(message, file_name, listed(self._first_inputs), self.modality, listed(chosen.inputs))
            return
        self._first_inputs = chosen.inputs

        columns: dict[str, Any] = {}
        if self.data.text_columns or len(chosen.inputs) > 1:
            columns["text_columns"] = chosen.inputs
        else:
            columns[f"{self.modality}_column"] = chosen.inputs[0]
        if chosen.flags:
            columns["label_columns"] = chosen.flags
        else:
            columns["label_column"] = chosen.label
        self.column_keys = {f"data.{key}": column for key, column in columns.items()}
        if not self.from_run:
            self.earlier = self.earlier.model_copy(update=columns)
        label_columns = chosen.flags or chosen.label
        log.info("%s: %ss in %s, labels in %r", file_name, self.modality, listed(chosen.inputs), label_columns)

        if self.is_for_scoring:
            warn_if_read_otherwise(finder.table.file, chosen.inputs, self.earlier)
        elif self.modality == "text":
            self._warn_of_unused_texts(finder, chosen)

    def _warn_of_unused_texts(self, finder: ColumnFinder, chosen: ChosenColumns) -> None:
        unused = finder.other_text_columns(chosen.names)
        if not unused:
            return
        columns = [*chosen.inputs, *unused]
        if not self.data.text_columns and chosen.inputs[0] in finder.names:
            columns.sort(key=finder.names.index)  # a subject usually stands before its body
        log.warning(
            "%s: the model reads %s alone, and not the texts in %s. To read them as one text, %s",
            finder.table.file.name,
            listed(chosen.inputs),
            some([repr(name) for name in unused]),
            advice_to_join(columns, self.data),
        )

    def _warn_if_no_header(self, table: Table) -> None:
        header = {normalise_name(name) for name in table.schema.names}
        if table.header_may_be_a_row and header.isdisjoint(header_names(self.data, self.earlier)):
            log.warning("%s has one row, which is taken for a header. If it is none, set data.columns", table.file)

    def _read_rows(
        self,
        piece: TableColumns,
        chosen: ChosenColumns,
        answer_column: str | None,
        row_columns: Mapping[str, str | None],
    ) -> Iterator[Row]:
        table = piece.table
        is_csv_with_header = table.header_may_be_a_row and table.unit == "line"
        for batch in table.batches():
            places = [table.place(number) for number in batch.numbers]
            if is_csv_with_header and chosen.label is not None:
                for name in piece.names:
                    _warn_of_swallowed_rows(batch.cells(name), batch.cells(chosen.label), places)

            self.row_columns.add(table, batch, row_columns)
            raw_labels = self._read_labels(table, batch, chosen, places)
            if answer_column:
                for row, answer in enumerate(batch.cells(answer_column)):
                    if answer != "accept":
                        raw_labels[row] = LeftOut(f"their {answer_column!r} does not accept their label")

            inputs = piece.load_images(batch.cells(piece.names[0])) if piece.holds_images else piece.texts(batch)
            for item, label, place, number in zip(inputs, raw_labels, places, batch.numbers, strict=True):
                if isinstance(item, JobError) and not self.data.skip_bad_images:
                    raise JobError(f"{place}: {item} {BAD_IMAGE_ADVICE} {IMAGE_ROOT_ADVICE}")
                yield Row(item, label, number)

    def _read_labels(self, table: Table, batch: Batch, chosen: ChosenColumns, places: list[str]) -> list[Label]:
        if chosen.label is not None:
            class_names = None if self.data.class_names else table.class_names.get(chosen.label)
            self.declared.update(class_names or ())
            cells = batch.cells(chosen.label)
            return [at(place, labels.parse_label, cell, class_names) for place, cell in zip(places, cells, strict=True)]
        # The job's own spelling names the classes, so that files which differ in case agree.
        flag_columns = self.data.label_columns or self.earlier.label_columns or []
        classes = [labels.clean_name(name) for name in flag_columns]
        marks = labels.missing_marks(self.data)
        flag_rows = zip(*map(batch.cells, chosen.flags), strict=True)
        return [
            at(place, labels.parse_flags, dict(zip(classes, flags, strict=True)), marks)
            for place, flags in zip(places, flag_rows, strict=True)
        ]


def _check_same_columns(table: Table, columns: list[str], first_columns: list[str]) -> None:
    for name, expected in zip(columns, first_columns, strict=False):
        if normalise_name(name) != normalise_name(expected):
            raise JobError(f"{table.file} has no column {expected!r}, which the shards before it have. Rename one.")


def _find_answer_column(finder: ColumnFinder, chosen: ChosenColumns) -> str | None:
    """Return the `answer` column of a Prodigy export, which says whether each row's proposed label is right."""
    name = finder.sample.find("answer")
    if not name or name in chosen.names:
        return None
    answers = set(finder.sample.texts(name))
    return name if answers and answers <= _PRODIGY_ANSWERS else None


def _warn_of_swallowed_rows(texts: Sequence[Any], label_cells: Sequence[Any], places: Sequence[str]) -> None:
    """Warn of a text whose lines look like rows of the table.

    A text that starts with a quotation mark and a later one that ends with one make valid CSV of a single row.
    """
    label_names = {cell.strip() for cell in label_cells if cell} - {""}
    for text, place in zip(texts, places, strict=True):
        lines = [re.split("[,;\t|]", line) for line in (text or "").splitlines() if line]
        if len(lines) < 2:
            continue
        labelled_lines = sum(len(cells) > 1 and not label_names.isdisjoint(cells) for cells in lines)
        if labelled_lines >= len(lines) - 1:
            log.warning(
                "%s: a quotation mark opens here, and takes in %d lines that look like rows. "
                "Close it, or set data.quoted=false if such marks are plain text",
                place,
                len(lines),
            )
