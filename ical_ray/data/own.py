"""Users' own tables and class folders → a corpus."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import pyarrow as pa

from ical_ray.config.job import Data
from ical_ray.data import labels, layouts
from ical_ray.data.cells import SKIPPING, loaded_images
from ical_ray.data.columns import Columns, header_names
from ical_ray.data.corpus import PRESENT, SPLITS, Corpus, Modality
from ical_ray.data.labels import Label
from ical_ray.data.locations import Location, locate
from ical_ray.data.tables import open_table
from ical_ray.data.tables.table import Table
from ical_ray.data.texts import text_in
from ical_ray.errors import JobError, at, some

LAYOUTS = "Expected tables (CSV, TSV, JSON Lines, Parquet, Excel), a folder of images for each class, or VOC's layout."
Part = TypeVar("Part")
log = logging.getLogger(__name__)


class Row(NamedTuple):
    input: str | bytes | JobError  # the last is a bad image that is to be skipped
    label: Label
    place: str


@dataclass
class OwnReader:
    """`modality` and `earlier` are a finished run's. Otherwise the first table sets them for the others."""

    data: Data
    modality: Modality | None
    earlier: Data

    def corpus(self, paths: Mapping[str, str]) -> Corpus:
        splits: dict[str, list[Row]] = {}
        for key, path in paths.items():
            found = self._splits(locate(path), key, replaced=set(paths) - {"train"})
            if not found.get(key):
                raise JobError(f"{path} has no {'training ' * any(found.values())}rows: it is empty, or only a header.")
            splits |= found
        splits = {split: splits[split] for split in SPLITS if split in splits}
        has_sets = any(isinstance(row.label, tuple) for rows in splits.values() for row in rows)
        usable = {split: self._usable(rows, has_sets) for split, rows in splits.items()}
        for key, path in paths.items():
            if not usable[key]:
                raise JobError(f"No row of {path} has both an input and a label. {LAYOUTS}")
        return self._joined(usable, has_sets)

    def _splits(self, location: Location, key: str, replaced: set[str]) -> dict[str, list[Row]]:
        if (files := location.files()) is None:
            return {key: list(self._of_tables([location]))}
        names_columns = self.data.text_column or self.data.image_column or self.data.label_column
        if layouts.holds_class_folders(files) and not (names_columns and layouts.tables_in(files)):
            if names_columns or self.modality == "text":
                raise JobError(f"{location} holds images in folders, not a table with columns of texts or labels.")
            self.modality, images = "image", layouts.images_in(files)
            if strays := [path for path in files if path not in images]:
                log.info("%s: passing over what is no image: %s", location, some(strays))
            folders = _wanted(layouts.class_folders(images, unwrap=key == "train"), location, key, replaced)
            return {split: list(self._of_folders(own, location)) for split, own in folders.items()}
        if not (tables := layouts.tables_in(files)):
            raise JobError(f"{location} holds neither tables nor images. {LAYOUTS}")
        shards = _wanted(layouts.tables_by_split(tables), location, key, replaced)
        return {split: list(self._of_tables(own)) for split, own in shards.items()}

    def _of_folders(self, images: Sequence[tuple[str | None, Location]], root: Location) -> Iterator[Row]:
        for (folder, file), image in zip(images, loaded_images([file for _, file in images], root), strict=True):
            if isinstance(image, JobError) and not self.data.skip_bad_images:
                raise JobError(f"{image} {SKIPPING}")
            name = folder and str(Location(folder))
            yield Row(image, at(str(file), labels.label_in, name, self.data, self.data.class_names), str(file))

    def _of_tables(self, files: Sequence[Location]) -> Iterator[Row]:
        for file in files:
            table = open_table(file, self.data, header_names(self.data, self.earlier))
            if next(table.batches(), None):
                yield from self._of_table(table)

    def _of_table(self, table: Table) -> Iterator[Row]:
        columns = Columns(table, self.data, self.earlier)
        self.modality = self.modality or columns.modality()
        source, label = columns.labelled(self.modality)
        if not self.earlier.label_column:
            self.earlier = self.earlier.model_copy(update={f"{self.modality}_column": source, "label_column": label})
        class_names = self.data.class_names or table.class_names.get(label)
        for batch in table.batches():
            places, cells = [table.place(number) for number in batch.numbers], batch.cells(source)
            inputs = loaded_images(cells, table.file) if self.modality == "image" else cells
            for item, cell, place in zip(inputs, batch.cells(label), places, strict=True):
                if isinstance(item, JobError) and not self.data.skip_bad_images:
                    raise JobError(f"{place}: {item} {SKIPPING}")
                item = at(place, text_in, item) if self.modality == "text" else item
                yield Row(item, at(place, labels.label_in, cell, self.data, class_names), place)

    def _usable(self, rows: list[Row], has_sets: bool) -> list[Row]:
        def count(places: list[str], what: str) -> None:
            if places:
                log.warning("%s of %s rows %s: %s", f"{len(places):,}", f"{len(rows):,}", what, some(places, "; "))

        bad = [row for row in rows if isinstance(row.input, JobError)]
        count([row.place for row in bad], "are left out, as their images cannot be read")
        good = [row for row in rows if not isinstance(row.input, JobError)]
        bare = [row.place for row in good if not row.label]
        count(
            bare,
            "have no label, and count as having none of the classes" if has_sets else "have no label, and are left out",
        )
        good = [row for row in good if row.label or has_sets]
        count([row.place for row in good if not row.input], "have an empty text")
        return good

    def _joined(self, splits: Mapping[str, list[Row]], has_sets: bool) -> Corpus:
        assert self.modality
        rows, counts, places = [row for own in splits.values() for row in own], Counter[str](), dict[str, str]()
        for row in rows:
            for name in _names(row.label):
                counts[name] += 1
                places.setdefault(name, row.place)
        if not has_sets and self.data.label_separator != labels.WHOLE and self.earlier.label_column:
            labels.refuse_joined_lists(places)
        classes = labels.one_spelling(counts, places, self.data.similar_labels)
        columns = self.earlier.model_dump(include={f"{self.modality}_column", "label_column"}, exclude_none=True)
        settings = {
            "places": pa.array([row.place for row in rows], pa.large_string()),
            "inferred_keys": {f"data.{key}": name for key, name in columns.items()},
        }

        def named(label: Label) -> object:
            return {classes[name]: PRESENT for name in _names(label)} if has_sets else classes[str(label)]

        parts: dict = {
            split: ([row.input for row in own], [named(row.label) for row in own]) for split, own in splits.items()
        }
        return (Corpus.of_sets if has_sets else Corpus.of)(self.modality, parts, **settings)


def _wanted(splits: dict[str, Part], location: Location, key: str, replaced: set[str]) -> dict[str, Part]:
    """`data.path` gives all its splits that have no key of their own. Another key takes the split that it names."""
    if len(splits) == 1:
        return {key: next(iter(splits.values()))}
    if key not in splits:
        raise JobError(f"{location} holds the splits {' and '.join(splits)}, and no {key}. Name one of them instead.")
    return {
        split: splits[split]
        for split in SPLITS
        if split in splits and (split == key or (key == "train" and split not in replaced))
    }


def _names(label: Label) -> tuple[str, ...]:
    return (label,) if isinstance(label, str) else label or ()
