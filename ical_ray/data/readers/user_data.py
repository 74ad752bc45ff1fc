"""Reads users' own data: tables, class folders, and COCO's and YOLO's annotations."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeVar

import numpy as np

from ical_ray.config.job import Data
from ical_ray.data.dataset import SPLITS, Dataset, Modality
from ical_ray.data.readers import coco, layouts, yolo
from ical_ray.data.readers.class_folders import (
    check_are_classes,
    class_folders,
    lie_in_class_folders,
    look_like_classes,
)
from ical_ray.data.readers.columns import header_names
from ical_ray.data.readers.contents import Contents
from ical_ray.data.readers.gathering import Gatherer, Row, joined
from ical_ray.data.readers.image_root import ImageRoot
from ical_ray.data.readers.image_tables import gives_paths_and_labels, refuse_labels_in_tables
from ical_ray.data.readers.labels import Label, label_in
from ical_ray.data.readers.layouts import Files
from ical_ray.data.readers.origins import FILES_IN_A_PIECE, TextFiles
from ical_ray.data.readers.rows import Rows
from ical_ray.data.readers.split_columns import partitions_of_no_splits
from ical_ray.data.readers.table_rows import TableReader
from ical_ray.errors import JobError, some
from ical_ray.io.paths import Location, locate
from ical_ray.io.tables import open_table, suffix_of

LAYOUTS = (
    "Expected tables (CSV, TSV, JSON, Parquet, Arrow, Excel, fastText's lines), a folder of images or of text files "
    "for each class, or images with VOC's, COCO's or YOLO's annotations."
)
Part = TypeVar("Part")
LabelledFiles = Mapping[str, Sequence[tuple[Label, Location]]]  # by split
log = logging.getLogger(__name__)


class OwnReader:
    """`modality`, `earlier` and `classes` are a finished run's, when the rows are read to score it."""

    def __init__(
        self, data: Data, modality: Modality | None, earlier: Data, classes: Sequence[str], gatherer: Gatherer
    ) -> None:
        self.data, self.gatherer = data, gatherer
        self.image_root = ImageRoot.at(data.image_root) if data.image_root else None
        self.tables = TableReader(data, modality, earlier, gatherer, self.image_root, set(classes))
        self.names_columns = bool(data.text_column or data.image_column or data.label_column or data.label_columns)
        self.paths: Mapping[str, str] = {}
        self.wanted = "train"  # the split that the location in hand was given for

    def dataset(self, paths: Mapping[str, str]) -> Dataset:
        """`paths` holds each location by the split that its key stands for."""
        splits: dict[str, np.ndarray] = {}
        self.paths = paths
        for wanted, path in paths.items():
            self.wanted = wanted
            found = self._read(locate(path))
            if not len(found.get(self.wanted, ())):
                kind = "training " if any(map(len, found.values())) else ""
                raise JobError(f"{path} has no {kind}rows: it is empty, or only a header.")
            for split in (split for split, rows in found.items() if not len(rows)):
                log.warning("The %s split of %s has no rows, so some training rows take its place", split, path)
            splits |= found
        self.tables.check_split_column_was_found(paths["train"])

        in_order = {split: splits[split] for split in SPLITS if split in splits}
        rows = Rows(in_order, self.gatherer, self.data, self.tables.keys, self.tables.declared)
        for key, path in paths.items():
            if not len(rows.splits[key]):
                raise JobError(f"No row of {path} has both an input and a label. {LAYOUTS}")
        assert self.tables.modality
        return rows.dataset(self.tables.modality)

    def _read(self, location: Location) -> dict[str, np.ndarray]:
        files = location.files()
        if files is None:
            return self._of_one_file(location)
        contents = Contents(location, files, self.data, self.tables.earlier)
        if annotated := self._annotated(contents):
            return self._of_files(location, annotated, "image")
        if self._has_text_folders(contents):
            return self._of_class_folders(contents, contents.documents, "text")
        if self._has_image_folders(contents):
            return self._of_class_folders(contents, contents.images, "image")
        return self._of_tables(contents)

    def _of_one_file(self, file: Location) -> dict[str, np.ndarray]:
        files = {file.name: file}
        if suffix_of(file.name) == ".json" and not file.on_the_web and (annotated := coco.find_annotations(files)):
            folder = file.parent.parent if file.parent.name.lower() == "annotations" else file.parent
            root = self.image_root or ImageRoot(folder, folder.files() or {})
            return self._of_files(file, coco.coco_rows(annotated, files, root), "image")
        table = open_table(file, self.data, header_names(self.data, self.tables.earlier))
        return self._wanted_rows(file, self.tables.read([table], "train"))

    def _annotated(self, contents: Contents) -> LabelledFiles:
        if self.data.has_first_rules or self.names_columns or not (contents.images or self.image_root):
            return {}
        in_coco = coco.find_annotations(contents.files)
        in_yolo = {} if in_coco else yolo.find_label_files(contents.files)
        covered = sum(map(len, in_coco.values())) + len(in_yolo)
        are_strays = 2 * covered < len(contents.images) and look_like_classes(contents.images)
        if not covered or are_strays:
            return {}
        if in_coco:
            return coco.coco_rows(in_coco, contents.files, self.image_root or contents.image_root)
        return yolo.yolo_rows(in_yolo, contents.files, contents.image_root, numbered=bool(self.data.class_names))

    def _has_image_folders(self, contents: Contents) -> bool:
        if not contents.images or (contents.tables and (self.names_columns or self.image_root)):
            return False
        if any(gives_paths_and_labels(contents, path, self.tables) for path in contents.tables):
            return False
        if not self.data.has_first_rules:
            refuse_labels_in_tables(contents, self.tables)
        return lie_in_class_folders(contents.images, contents.tables)

    def _has_text_folders(self, contents: Contents) -> bool:
        if self.data.has_first_rules or 4 * len(contents.images) > len(contents.files):  # they may be captions
            return False
        in_folders = {path: file for path, file in contents.documents.items() if "/" in path}
        if not lie_in_class_folders(in_folders, contents.tables):
            return False
        return not any(self._is_labelled_text(contents, path) for path in contents.tables)

    def _is_labelled_text(self, contents: Contents, path: str) -> bool:
        try:
            columns = self.tables.columns_of(contents.open(path))
            return not columns.sample.is_empty and bool(columns.labelled("text"))
        except JobError:
            return False

    def _of_class_folders(self, contents: Contents, files: Files, modality: Modality) -> dict[str, np.ndarray]:
        location = contents.location
        if self.names_columns or self.image_root:
            raise JobError(f"{location} holds {modality}s in folders, not a table with columns of texts or labels.")
        contents.warn_of_others(files, f"the folders' names label its {modality} files, and nothing else is read")
        folders = class_folders(files, unwrap=self.wanted == "train")
        if not (self.data.has_first_rules or self.data.class_names or self.tables.is_for_scoring):
            check_are_classes(location, folders.get("train", []))
        labelled = {
            split: [(label_in(folder and str(Location(folder))), file) for folder, file in own]
            for split, own in folders.items()
        }
        return self._of_files(location, labelled, modality)

    def _of_files(self, location: Location, labelled: LabelledFiles, modality: Modality) -> dict[str, np.ndarray]:
        if self.tables.modality not in (None, modality):
            raise JobError(f"{location} holds {modality}s, and the model reads {self.tables.modality}s.")
        self.tables.modality = modality
        wanted = self._wanted(location, labelled, {split: f"{len(own):,} files" for split, own in labelled.items()})
        return {split: joined(self._gather(own, modality)) for split, own in wanted.items()}

    def _gather(self, labelled: Sequence[tuple[Label, Location]], modality: Modality) -> Iterator[np.ndarray]:
        labels, files = [label for label, _ in labelled], [file for _, file in labelled]
        if modality == "image":
            yield from self.gatherer.gather_images(files, labels, self.data.skip_bad_images)
            return
        for start in range(0, len(files), FILES_IN_A_PIECE):
            piece = TextFiles(files[start : start + FILES_IN_A_PIECE], self.data.encoding)
            texts = piece.read(np.arange(len(piece.files)))
            rows = (Row(text, labels[start + number], number) for number, text in enumerate(texts))
            yield from self.gatherer.gather(piece, "text", rows)

    def _of_tables(self, contents: Contents) -> dict[str, np.ndarray]:
        location, tables = contents.location, contents.shards()
        if not tables:
            holds = f"It holds {some(list(contents.files))}." if contents.files else "It is empty."
            raise JobError(f"{location} holds neither tables nor class folders. {holds} {LAYOUTS}")
        contents.warn_of_others([*tables, *contents.images], "only tables with the same columns are read")
        by_split = layouts.tables_by_split(tables, partitions_of_no_splits(tables, self.data))
        shards = self._wanted(location, by_split, {split: some(list(own)) for split, own in by_split.items()})
        batches: dict[str, list[np.ndarray]] = {}
        for split, own in shards.items():
            log.info("%s: %s rows from %s", location, split, some(list(own)))
            # One split alone may have a column of splits, whichever key names it.
            read_as = "train" if len(by_split) == 1 else split
            found = self.tables.read(list(map(contents.open, own)), read_as, not layouts.are_named_alike(own))
            for name, records in (self._wanted_rows(location, found) if read_as == "train" else found).items():
                batches.setdefault(name, []).append(records)
        return {split: joined(own) for split, own in batches.items()}

    def _wanted_rows(self, location: Location, splits: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return self._wanted(location, splits, {split: f"{len(own):,} rows" for split, own in splits.items()})

    def _wanted(self, location: Location, splits: Mapping[str, Part], sizes: Mapping[str, str]) -> dict[str, Part]:
        """`data.path` gives all its splits that have no key of their own. Another key takes the split that it names."""
        if len(splits) == 1:
            return {self.wanted: next(iter(splits.values()))}
        if self.wanted not in splits:
            if self.tables.is_for_scoring:  # which takes the test rows
                return {self.wanted: splits["test"]}
            raise JobError(
                f"{location} holds the splits {' and '.join(splits)}, and no {self.wanted}. Name one of them instead, "
                "or set data.split_column=none if a column gives them."
            )
        taken = {self.wanted} if self.wanted != "train" else {"train", *(set(SPLITS) - set(self.paths))}
        for split in sorted(set(splits) - taken):
            if self.paths.get(split) != self.paths[self.wanted]:
                key = "data.path" if split == "train" else f"data.{split}_path"
                cause = f"{key} takes its place" if split in self.paths else f"it was given as data.{self.wanted}_path"
                log.warning("%s: its %s split (%s) is left out, as %s", location, split, sizes[split], cause)
        return {split: splits[split] for split in SPLITS if split in splits and split in taken}
