"""Reads users' own tables and class folders."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from ical_ray.config.job import Data
from ical_ray.data import labels, layouts
from ical_ray.data.cells import SKIPPING, loaded_images
from ical_ray.data.columns import Columns, header_names
from ical_ray.data.corpus import SPLITS, Corpus, Modality
from ical_ray.data.gathering import Gatherer, Row, joined
from ical_ray.data.locations import Location, locate
from ical_ray.data.origins import Column
from ical_ray.data.rows import corpus_of, usable
from ical_ray.data.tables import open_table
from ical_ray.data.tables.table import Table, plain_name
from ical_ray.data.texts import text_in
from ical_ray.errors import JobError, at, some

LAYOUTS = "Expected tables (CSV, TSV, JSON Lines, Parquet, Excel), a folder of images for each class, or VOC's layout."
Part = TypeVar("Part")
log = logging.getLogger(__name__)


@dataclass
class OwnReader:
    """`modality` and `earlier` are a finished run's. Otherwise the first table sets them for the others."""

    data: Data
    modality: Modality | None
    earlier: Data
    gatherer: Gatherer

    def corpus(self, paths: Mapping[str, str]) -> Corpus:
        splits: dict[str, np.ndarray] = {}
        for key, path in paths.items():
            found = self._splits(locate(path), key, replaced=set(paths) - {"train"})
            if not len(found.get(key, ())):
                kind = "training " * any(map(len, found.values()))
                raise JobError(f"{path} has no {kind}rows: it is empty, or only a header.")
            for split in (split for split, rows in found.items() if not len(rows)):
                log.warning("The %s split of %s has no rows, so some training rows take its place", split, path)
            splits |= found
        has_sets = any(isinstance(label, tuple) for label in self.gatherer.labels)
        splits = {split: usable(splits[split], self.gatherer, has_sets) for split in SPLITS if split in splits}
        for key, path in paths.items():
            if not len(splits[key]):
                raise JobError(f"No row of {path} has both an input and a label. {LAYOUTS}")
        assert self.modality
        columns = self.earlier.model_dump(include={f"{self.modality}_column", "label_column"}, exclude_none=True)
        keys = {f"data.{key}": name for key, name in columns.items()}
        return corpus_of(splits, self.gatherer, self.modality, has_sets, self.data, keys)

    def _splits(self, location: Location, key: str, replaced: set[str]) -> dict[str, np.ndarray]:
        if (files := location.files()) is None:
            return {key: joined(self._of_shards([location]))}
        names_columns = self.data.text_column or self.data.image_column or self.data.label_column
        tables, images = layouts.tables_in(files), layouts.images_in(files)
        if strays := [path for path in files if path not in images and path not in tables]:
            log.info("%s: passing over %s", location, some(strays))
        gives_labels = (names_columns or self._labels_images(table) for table in tables.values())
        if layouts.holds_class_folders(files) and not any(gives_labels):
            if names_columns or self.modality == "text":
                raise JobError(f"{location} holds images in folders, not a table with columns of texts or labels.")
            self.modality = "image"
            if tables:
                log.warning(
                    "%s: the folders give the labels, as no image's path is in %s", location, some(list(tables))
                )
            folders = _wanted(layouts.class_folders(images, unwrap=key == "train"), location, key, replaced)
            return {split: joined(self._of_folders(own)) for split, own in folders.items()}
        if not tables:
            raise JobError(f"{location} holds neither tables nor images. {LAYOUTS}")
        shards = _wanted(layouts.tables_by_split(tables), location, key, replaced)
        for split, own in shards.items():
            log.info("%s: %s rows from %s", location, split, some([file.name for file in own]))
        return {split: joined(self._of_shards(own)) for split, own in shards.items()}

    def _labels_images(self, file: Location) -> bool:
        """Whether it has a column of labels, and one with paths that lead to images."""
        try:
            source, _ = Columns(table := self._open(file), self.data, self.earlier).labelled("image")
            cells = next((batch.cells(source)[:10] for batch in table.batches()), [])
        except JobError:
            return False
        return any(isinstance(image, bytes) for image in loaded_images(cells, file))

    def _of_folders(self, images: Sequence[tuple[str | None, Location]]) -> Iterator[np.ndarray]:
        names = (
            at(str(file), labels.label_in, folder and str(Location(folder)), self.data, self.data.class_names)
            for folder, file in images
        )
        return self.gatherer.gather_images([file for _, file in images], names, self.data.skip_bad_images)

    def _open(self, file: Location) -> Table:
        return open_table(file, self.data, header_names(self.data, self.earlier))

    def _of_shards(self, files: Sequence[Location]) -> Iterator[np.ndarray]:
        first: tuple[str, str] | None = None
        for table in map(self._open, files):
            if not next(table.batches(), None):
                header = set(map(plain_name, table.schema.names))
                if table.header_may_be_a_row and not header & header_names(self.data, self.earlier):
                    log.warning(
                        "%s has one row, which is taken for a header. If it is none, set data.columns", table.file
                    )
                continue
            chosen = self._columns(table)
            for ours, theirs in zip(chosen, first := first or chosen, strict=True):
                if plain_name(ours) != plain_name(theirs):
                    raise JobError(
                        f"{table.file} has no column {theirs!r}, which the shards before it have. Rename one."
                    )
            assert self.modality
            column = Column(table, chosen[0], of_images=self.modality == "image")
            yield from self.gatherer.gather(column, self.modality, self._of_table(table, *chosen))

    def _columns(self, table: Table) -> tuple[str, str]:
        columns = Columns(table, self.data, self.earlier)
        self.modality = self.modality or columns.modality()
        source, label = columns.labelled(self.modality)
        if plain_name(getattr(self.earlier, f"{self.modality}_column") or "") != plain_name(source):
            log.info("%s: %ss in %r, labels in %r", table.file.name, self.modality, source, label)
        if not self.earlier.label_column:
            self.earlier = self.earlier.model_copy(update={f"{self.modality}_column": source, "label_column": label})
        return source, label

    def _of_table(self, table: Table, source: str, label: str) -> Iterator[Row]:
        class_names = self.data.class_names or table.class_names.get(label)
        for batch in table.batches():
            places, cells, names = list(map(table.place, batch.numbers)), batch.cells(source), batch.cells(label)
            if table.header_may_be_a_row and table.unit == "line":
                _warn_of_swallowed_rows(cells, {name.strip() for name in names} - {""}, places)
            inputs = loaded_images(cells, table.file) if self.modality == "image" else cells
            for item, cell, place, number in zip(inputs, names, places, batch.numbers, strict=True):
                if isinstance(item, JobError) and not self.data.skip_bad_images:
                    raise JobError(f"{place}: {item} {SKIPPING}")
                item = at(place, text_in, item) if self.modality == "text" else item
                yield Row(item, at(place, labels.label_in, cell, self.data, class_names), number)


def _warn_of_swallowed_rows(texts: Sequence[str], names: set[str], places: Sequence[str]) -> None:
    """A text that starts with a quotation mark and a later one that ends with one make valid CSV of a single row."""
    for text, place in zip(texts, places, strict=True):
        if len(lines := [re.split("[,;\t|]", line) for line in text.splitlines() if line]) > 1:
            labelled = sum(len(cells) > 1 and not names.isdisjoint(cells) for cells in lines)
            if labelled >= len(lines) - 1:
                log.warning(
                    "%s: a quotation mark opens here, and takes in %d lines that look like rows. "
                    "Close it, or set data.quoted=false if such marks are plain text",
                    place,
                    len(lines),
                )


def _wanted(splits: dict[str, Part], location: Location, key: str, replaced: set[str]) -> dict[str, Part]:
    """`data.path` gives all its splits that have no key of their own. Another key takes the split that it names."""
    if len(splits) == 1:
        return {key: next(iter(splits.values()))}
    if key not in splits:
        raise JobError(f"{location} holds the splits {' and '.join(splits)}, and no {key}. Name one of them instead.")
    taken = set(SPLITS) - replaced if key == "train" else {key}
    return {split: splits[split] for split in SPLITS if split in splits and split in taken}
