"""Labelled rows from users' tables."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ical_ray.config.job import Data
from ical_ray.data.dataset import SPLITS, Modality
from ical_ray.data.readers import labels
from ical_ray.data.readers.cells import SKIPPING
from ical_ray.data.readers.columns import Chosen, Columns, header_names
from ical_ray.data.readers.gathering import Gatherer, Row, joined
from ical_ray.data.readers.image_root import ELSEWHERE, ImageRoot
from ical_ray.data.readers.labels import Label, LeftOut
from ical_ray.data.readers.origins import Column
from ical_ray.data.readers.split_columns import NO_COLUMN, row_splits
from ical_ray.data.text.normalise import text_in
from ical_ray.errors import JobError, at, some
from ical_ray.io.tables.table import Batch, Table, normalise_name

_PRODIGY_ANSWERS = {"accept", "reject", "ignore"}
log = logging.getLogger(__name__)


@dataclass
class TableReader:
    """`modality` and `earlier` are a finished run's. Otherwise the first table sets them for the others."""

    data: Data
    modality: Modality | None
    earlier: Data
    gatherer: Gatherer
    image_root: ImageRoot | None
    declared: set[str]  # known to be classes: a model's, and those that the files themselves list
    keys: dict[str, Any] = field(default_factory=dict)  # those that name the columns that were read

    def __post_init__(self) -> None:
        self.of_a_run = bool(self.earlier.text_column or self.earlier.image_column)
        self.is_for_scoring = self.modality is not None

    def columns_of(self, table: Table) -> Columns:
        return Columns(table, self.data, self.earlier, self.of_a_run, self.image_root)

    def read(self, shards: Sequence[Table], split: str, among_classes: bool = False) -> dict[str, np.ndarray]:
        """The rows by split. They are all of `split`, unless that is `train` and a column says otherwise."""
        batches = defaultdict[str, list[np.ndarray]](list)
        first: list[str] = []
        for table in shards:
            columns = self.columns_of(table)
            if columns.sample.is_empty:
                self._warn_if_no_header(table)
                continue
            self.modality = self.modality or columns.modality()
            chosen = columns.labelled(self.modality, among_classes)
            first = first or chosen.names
            _check_same_columns(table, chosen.names, first)
            self._note(columns, chosen)

            piece = Column(table, chosen.source, self.modality == "image", self.image_root)
            rows = self._rows(piece, chosen, None if self.data.has_first_rules else _answer_column(columns, chosen))
            records = joined(self.gatherer.gather(piece, self.modality, rows))
            found = row_splits(columns.sample, self.data, self.earlier, chosen.names) if split == "train" else None
            if found is None:
                batches[split].append(records)
                continue
            split_column, numbers = found
            if "data.split_column" not in self.keys:
                log.info("%s: splits in %r", table.file.name, split_column)
                self.keys["data.split_column"] = split_column
            for number in np.unique(numbers):
                batches[SPLITS[number]].append(records[numbers == number])
        return {name: joined(own) for name, own in batches.items()} or {split: joined([])}

    def check_split_column_was_found(self, path: str) -> None:
        name = self.data.split_column
        if name and name != NO_COLUMN and "data.split_column" not in self.keys:
            raise JobError(f"data.split_column: {path} has no column {name!r}.")

    def _note(self, columns: Columns, chosen: Chosen) -> None:
        """Say what the first table's columns are taken for, and hold the later tables to them."""
        name, key = columns.table.file.name, f"{self.modality}_column"
        if first := self.keys.get(f"data.{key}"):
            if normalise_name(first) != normalise_name(chosen.source):
                log.warning(
                    "%s has no column %r, so its %ss are read from %r", name, first, self.modality, chosen.source
                )
            return
        of_labels = {"label_columns": chosen.flags} if chosen.flags else {"label_column": chosen.label}
        found: dict[str, Any] = {key: chosen.source, **of_labels}
        self.keys = {f"data.{key}": column for key, column in found.items()}
        if not self.of_a_run:
            self.earlier = self.earlier.model_copy(update=found)
        log.info("%s: %ss in %r, labels in %r", name, self.modality, chosen.source, chosen.flags or chosen.label)
        if not self.is_for_scoring and self.modality == "text" and (unused := columns.other_texts(chosen.names)):
            log.warning(
                "%s: the model reads %r alone, and not the texts in %s. Set data.text_column to choose, or join "
                "them into one column",
                name,
                chosen.source,
                some(list(map(repr, unused))),
            )

    def _warn_if_no_header(self, table: Table) -> None:
        header = set(map(normalise_name, table.schema.names))
        if table.header_may_be_a_row and not header & header_names(self.data, self.earlier):
            log.warning("%s has one row, which is taken for a header. If it is none, set data.columns", table.file)

    def _rows(self, piece: Column, chosen: Chosen, answer_column: str | None) -> Iterator[Row]:
        table = piece.table
        for batch in table.batches():
            places, cells = list(map(table.place, batch.numbers)), batch.cells(piece.name)
            if table.header_may_be_a_row and table.unit == "line" and chosen.label is not None:
                _warn_of_swallowed_rows(cells, batch.cells(chosen.label), places)
            written = self._labels(table, batch, chosen, places)
            for row, answer in enumerate(batch.cells(answer_column) if answer_column else []):
                if answer != "accept":
                    written[row] = LeftOut(f"their {answer_column!r} does not accept their label")
            inputs = piece.images(cells) if piece.of_images else cells
            for item, own, place, number in zip(inputs, written, places, batch.numbers, strict=True):
                if isinstance(item, JobError) and not self.data.skip_bad_images:
                    raise JobError(f"{place}: {item} {SKIPPING} {ELSEWHERE}")
                yield Row(item if piece.of_images else at(place, text_in, item), own, number)

    def _labels(self, table: Table, batch: Batch, chosen: Chosen, places: list[str]) -> list[Label]:
        if chosen.label is not None:
            names = None if self.data.class_names else table.class_names.get(chosen.label)
            self.declared.update(names or ())
            cells = batch.cells(chosen.label)
            return [at(place, labels.label_in, cell, names) for place, cell in zip(places, cells, strict=True)]
        # The job's own spelling names the classes, so that files which differ in case agree.
        classes = list(map(labels.clean_name, self.data.label_columns or self.earlier.label_columns or ()))
        marks, rows = labels.missing_marks(self.data), zip(*map(batch.cells, chosen.flags), strict=True)
        return [
            at(place, labels.label_of_flags, dict(zip(classes, flags, strict=True)), marks)
            for place, flags in zip(places, rows, strict=True)
        ]


def _check_same_columns(table: Table, chosen: list[str], first: list[str]) -> None:
    for ours, theirs in zip(chosen, first, strict=False):
        if normalise_name(ours) != normalise_name(theirs):
            raise JobError(f"{table.file} has no column {theirs!r}, which the shards before it have. Rename one.")


def _answer_column(columns: Columns, chosen: Chosen) -> str | None:
    """In Prodigy's exports, a row's label is only what was proposed, and `answer` says whether it is right."""
    name = columns.sample.find("answer")
    answers = set(columns.sample.texts(name)) if name and name not in chosen.names else set()
    return name if answers and answers <= _PRODIGY_ANSWERS else None


def _warn_of_swallowed_rows(texts: Sequence[Any], label_cells: Sequence[Any], places: Sequence[str]) -> None:
    """A text that starts with a quotation mark and a later one that ends with one make valid CSV of a single row."""
    names = {cell.strip() for cell in label_cells if cell} - {""}
    for text, place in zip(texts, places, strict=True):
        if len(lines := [re.split("[,;\t|]", line) for line in (text or "").splitlines() if line]) > 1:
            labelled = sum(len(cells) > 1 and not names.isdisjoint(cells) for cells in lines)
            if labelled >= len(lines) - 1:
                log.warning(
                    "%s: a quotation mark opens here, and takes in %d lines that look like rows. "
                    "Close it, or set data.quoted=false if such marks are plain text",
                    place,
                    len(lines),
                )
