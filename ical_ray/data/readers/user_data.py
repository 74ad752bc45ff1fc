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
    group_by_split_and_class,
    lie_in_class_folders,
    look_like_classes,
)
from ical_ray.data.readers.columns import header_names
from ical_ray.data.readers.contents import FolderContents
from ical_ray.data.readers.gathering import Gatherer, Row, concat_records
from ical_ray.data.readers.image_root import ImageRoot
from ical_ray.data.readers.image_tables import gives_paths_and_labels, refuse_labels_in_tables
from ical_ray.data.readers.labels import Label, parse_label
from ical_ray.data.readers.layouts import Files
from ical_ray.data.readers.origins import FILES_PER_PIECE, TextFiles
from ical_ray.data.readers.rows import DatasetBuilder
from ical_ray.data.readers.split_columns import non_split_partitions
from ical_ray.data.readers.table_rows import TableReader
from ical_ray.data.readers.text_columns import warn_if_taken_as_joined
from ical_ray.errors import JobError, some
from ical_ray.io.frames import locate_data
from ical_ray.io.paths import Location
from ical_ray.io.tables import open_table, suffix_of

LAYOUTS = (
    "Expected tables (CSV, TSV, JSON, Parquet, Arrow, Excel, fastText's lines), a folder of images or of text files "
    "for each class, or images with VOC's, COCO's or YOLO's annotations."
)
Part = TypeVar("Part")
LabelledFiles = Mapping[str, Sequence[tuple[Label, Location]]]  # by split
log = logging.getLogger(__name__)


class UserDataReader:
    """Works out the layout of each of a job's locations, and reads them into one dataset.

    `modality`, `earlier` and `classes` are a finished run's, when the rows are read to score it. The `_read` methods
    return the gatherer's records by split.
    """

    def __init__(
        self, data: Data, modality: Modality | None, earlier: Data, classes: Sequence[str], gatherer: Gatherer
    ) -> None:
        self.data = data
        self.gatherer = gatherer
        self.image_root = ImageRoot.from_uri(data.image_root) if data.image_root else None
        self.tables = TableReader(data, modality, earlier, gatherer, self.image_root, set(classes))
        has_input_keys = data.text_column or data.text_columns or data.image_column
        self.has_column_keys = bool(has_input_keys or data.label_column or data.label_columns)
        self.paths: Mapping[str, str] = {}
        self.current_split = "train"  # the split that the location which is being read was given for

    def read(self, paths: Mapping[str, str]) -> Dataset:
        """Read the dataset. `paths` holds each location by the split that its key stands for."""
        self.paths = paths
        splits: dict[str, np.ndarray] = {}
        for given_split, path in paths.items():
            self.current_split = given_split
            found = self._read_location(locate_data(path))
            if not len(found.get(given_split, ())):
                has_other_rows = any(len(records) for records in found.values())
                lacking = "training rows" if has_other_rows else "rows"
                raise JobError(f"{path} has no {lacking}: it is empty, or only a header.")
            for split, records in found.items():
                if not len(records):
                    log.warning("The %s split of %s has no rows, so some training rows take its place", split, path)
            splits |= found
        self.tables.check_split_column_was_found(paths["train"])

        in_order = {split: splits[split] for split in SPLITS if split in splits}
        builder = DatasetBuilder(in_order, self.gatherer, self.data, self.tables.column_keys, self.tables.declared)
        for split, path in paths.items():
            if not len(builder.splits[split]):
                raise JobError(f"No row of {path} has both an input and a label. {LAYOUTS}")
        assert self.tables.modality
        dataset = builder.build(self.tables.modality, self.tables.is_for_scoring)
        serials = np.concatenate([records["serial"] for records in builder.splits.values()])
        return self.tables.row_columns.attach(dataset, serials)

    def _read_location(self, location: Location) -> dict[str, np.ndarray]:
        files = location.files()
        if files is None:
            return self._read_one_file(location)
        contents = FolderContents(location, files, self.data, self.tables.earlier)
        annotated = self._find_annotated_images(contents)
        if annotated:
            return self._read_labelled_files(location, annotated, "image")
        if self._has_text_folders(contents):
            return self._read_class_folders(contents, contents.documents, "text")
        if self._has_image_folders(contents):
            return self._read_class_folders(contents, contents.images, "image")
        return self._read_tables(contents)

    def _read_one_file(self, file: Location) -> dict[str, np.ndarray]:
        """Read a file of COCO annotations, or a table."""
        files = {file.name: file}
        may_be_coco = suffix_of(file.name) == ".json" and not file.on_the_web
        annotations = coco.find_annotations(files) if may_be_coco else {}
        if annotations:
            folder = file.parent.parent if file.parent.name.lower() == "annotations" else file.parent
            root = self.image_root or ImageRoot(folder, folder.files() or {})
            return self._read_labelled_files(file, coco.coco_rows(annotations, files, root), "image")
        table = open_table(file, self.data, header_names(self.data, self.tables.earlier))
        return self._select_records(file, self.tables.read([table], "train"))

    def _find_annotated_images(self, contents: FolderContents) -> LabelledFiles:
        """Return the images that COCO's or YOLO's annotations label, or none if the folder has another layout."""
        if self.data.has_first_rules or self.has_column_keys or not (contents.images or self.image_root):
            return {}
        coco_annotations = coco.find_annotations(contents.files)
        yolo_files = {} if coco_annotations else yolo.find_label_files(contents.files)
        annotated_count = sum(len(annotations) for annotations in coco_annotations.values()) + len(yolo_files)
        are_strays = 2 * annotated_count < len(contents.images) and look_like_classes(contents.images)
        if not annotated_count or are_strays:
            return {}
        if coco_annotations:
            return coco.coco_rows(coco_annotations, contents.files, self.image_root or contents.image_root)
        return yolo.yolo_rows(yolo_files, contents.files, contents.image_root, keep_numbers=bool(self.data.class_names))

    def _has_image_folders(self, contents: FolderContents) -> bool:
        job_asks_for_tables = self.has_column_keys or self.image_root
        if not contents.images or (contents.tables and job_asks_for_tables):
            return False
        if any(gives_paths_and_labels(contents, path, self.tables) for path in contents.tables):
            return False
        if not self.data.has_first_rules:
            refuse_labels_in_tables(contents, self.tables)
        return lie_in_class_folders(contents.images, contents.tables)

    def _has_text_folders(self, contents: FolderContents) -> bool:
        texts_may_be_captions = 4 * len(contents.images) > len(contents.files)
        if self.data.has_first_rules or texts_may_be_captions:
            return False
        in_folders = {path: file for path, file in contents.documents.items() if "/" in path}
        if not lie_in_class_folders(in_folders, contents.tables):
            return False
        return not any(self._holds_labelled_texts(contents, path) for path in contents.tables)

    def _holds_labelled_texts(self, contents: FolderContents, path: str) -> bool:
        try:
            finder = self.tables.column_finder(contents.open(path))
            if finder.sample.is_empty:
                return False
            finder.find_labelled("text")
        except JobError:
            return False
        return True

    def _read_class_folders(self, contents: FolderContents, files: Files, modality: Modality) -> dict[str, np.ndarray]:
        location = contents.location
        if self.has_column_keys or self.image_root:
            raise JobError(f"{location} holds {modality}s in folders, not a table with columns of texts or labels.")
        contents.warn_of_unused(files, f"the folders' names label its {modality} files, and nothing else is read")
        if modality == "text" and self.tables.is_for_scoring:
            warn_if_taken_as_joined(location, "text file", self.tables.earlier)
        by_split = group_by_split_and_class(files, unwrap=self.current_split == "train")
        if not (self.data.has_first_rules or self.data.class_names or self.tables.is_for_scoring):
            check_are_classes(location, by_split.get("train", []))
        labelled = {split: [(_folder_label(folder), file) for folder, file in rows] for split, rows in by_split.items()}
        return self._read_labelled_files(location, labelled, modality)

    def _read_labelled_files(
        self, location: Location, labelled: LabelledFiles, modality: Modality
    ) -> dict[str, np.ndarray]:
        if self.tables.modality not in (None, modality):
            raise JobError(f"{location} holds {modality}s, and the model reads {self.tables.modality}s.")
        self.tables.row_columns.refuse_files(location)
        self.tables.modality = modality
        descriptions = {split: f"{len(rows):,} files" for split, rows in labelled.items()}
        selected = self._select_splits(location, labelled, descriptions)
        return {split: concat_records(self._gather_files(rows, modality)) for split, rows in selected.items()}

    def _gather_files(self, labelled: Sequence[tuple[Label, Location]], modality: Modality) -> Iterator[np.ndarray]:
        labels = [label for label, _ in labelled]
        files = [file for _, file in labelled]
        if modality == "image":
            yield from self.gatherer.gather_images(files, labels, self.data.skip_bad_images)
            return
        for start in range(0, len(files), FILES_PER_PIECE):
            piece = TextFiles(files[start : start + FILES_PER_PIECE], self.data.encoding)
            texts = piece.read(np.arange(len(piece.files)))
            rows = (Row(text, labels[start + number], number) for number, text in enumerate(texts))
            yield from self.gatherer.gather(piece, "text", rows)

    def _read_tables(self, contents: FolderContents) -> dict[str, np.ndarray]:
        location = contents.location
        shards = contents.shards()
        if not shards:
            holds = f"It holds {some(list(contents.files))}." if contents.files else "It is empty."
            raise JobError(f"{location} holds neither tables nor class folders. {holds} {LAYOUTS}")
        contents.warn_of_unused([*shards, *contents.images], "only tables with the same columns are read")
        by_split = layouts.tables_by_split(shards, non_split_partitions(shards, self.data))
        descriptions = {split: some(list(paths)) for split, paths in by_split.items()}

        batches: dict[str, list[np.ndarray]] = {}
        for split, paths in self._select_splits(location, by_split, descriptions).items():
            log.info("%s: %s rows from %s", location, split, some(list(paths)))
            # One split alone may have a column of splits, whichever key names it.
            read_as = "train" if len(by_split) == 1 else split
            tables = [contents.open(path) for path in paths]
            found = self.tables.read(tables, read_as, among_classes=not layouts.are_named_alike(paths))
            if read_as == "train":
                found = self._select_records(location, found)
            for found_split, records in found.items():
                batches.setdefault(found_split, []).append(records)
        return {split: concat_records(split_batches) for split, split_batches in batches.items()}

    def _select_records(self, location: Location, splits: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        descriptions = {split: f"{len(records):,} rows" for split, records in splits.items()}
        return self._select_splits(location, splits, descriptions)

    def _select_splits(
        self, location: Location, splits: Mapping[str, Part], descriptions: Mapping[str, str]
    ) -> dict[str, Part]:
        """Return those of a location's splits that the job uses, and warn of the others by their `descriptions`.

        `data.path` gives all its splits that have no key of their own. Another key takes the split that it names.
        """
        wanted = self.current_split
        if len(splits) == 1:
            return {wanted: next(iter(splits.values()))}
        if wanted not in splits:
            if self.tables.is_for_scoring:  # which takes the test rows
                return {wanted: splits["test"]}
            raise JobError(
                f"{location} holds the splits {' and '.join(splits)}, and no {wanted}. Name one of them instead, "
                "or set data.split_column=none if a column gives them."
            )
        taken = {wanted}
        if wanted == "train":
            taken |= set(SPLITS) - set(self.paths)
        for split in sorted(set(splits) - taken):
            if self.paths.get(split) == self.paths[wanted]:  # another key names this location, and reads that split
                continue
            key = "data.path" if split == "train" else f"data.{split}_path"
            cause = f"{key} takes its place" if split in self.paths else f"it was given as data.{wanted}_path"
            log.warning("%s: its %s split (%s) is left out, as %s", location, split, descriptions[split], cause)
        return {split: splits[split] for split in SPLITS if split in splits and split in taken}


def _folder_label(folder: str | None) -> Label:
    """Return the label that a class folder gives. `Location` makes a name printable if it is not Unicode."""
    return parse_label(str(Location(folder))) if folder else None
