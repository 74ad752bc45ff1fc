"""Decides whether the images in a folder get their labels from tables beside them, or from the folders' names."""

import posixpath
import re

from ical_ray.data.readers.advice import format_setting
from ical_ray.data.readers.cells import loaded_images
from ical_ray.data.readers.class_folders import look_like_classes
from ical_ray.data.readers.columns import ColumnFinder
from ical_ray.data.readers.contents import FolderContents
from ical_ray.data.readers.image_root import ImageRoot
from ical_ray.data.readers.table_rows import TableReader
from ical_ray.errors import JobError
from ical_ray.io.tables import suffix_of

SAMPLE_TABLES = 20  # where each image has a JSON file of its own, there are thousands
SAMPLE_IMAGES = 10


def gives_paths_and_labels(contents: FolderContents, path: str, reader: TableReader) -> bool:
    """Return whether a table has a column of labels, and one with paths that lead to images."""
    try:
        finder = reader.column_finder(contents.open(path))
        (image_column,) = finder.find_labelled("image").inputs
    except JobError:
        return False
    return _leads_to_images(finder, image_column)


def refuse_labels_in_tables(contents: FolderContents, reader: TableReader) -> None:
    """Refuse a folder in which a table labels images that its paths do not lead to, or that LabelMe annotated."""
    _refuse_labelme(contents)
    for path in list(contents.tables)[:SAMPLE_TABLES]:
        root = contents.image_root
        try:
            finder = reader.column_finder(contents.open(path))
        except JobError:
            continue
        candidates = finder.columns_naming_images(root)
        if not candidates or len(finder.names) < 2:
            continue
        image_column = candidates[0]
        if _repeats_the_folders(finder, image_column, root):
            continue
        if look_like_classes(contents.images) and not _gives_labels(finder, root):  # it only describes the images
            continue
        if _leads_to_images(finder, image_column):
            finder.find_labelled("image")  # its paths are sound, so this raises what is wrong with its labels
        matches = [match for cell in finder.sample.cells(image_column) for match in root.matches(cell)]
        folder = posixpath.commonpath([posixpath.dirname(match) for match in matches])
        remedy = format_setting("data.image_root", str(contents.location / folder))
        raise JobError(
            f"{finder.table.file} lists the images by {image_column!r}, which does not hold their paths. Set {remedy}. "
            "If the folders' names are the labels, move that table away."
        )


def _leads_to_images(finder: ColumnFinder, image_column: str) -> bool:
    """Return whether any of the column's first cells loads as an image."""
    cells = finder.sample.cells(image_column)[:SAMPLE_IMAGES]
    return any(isinstance(image, bytes) for image in loaded_images(cells, finder.table.file))


def _gives_labels(finder: ColumnFinder, root: ImageRoot) -> bool:
    """Return whether the table would have images and labels if `data.image_root` were set."""
    try:
        ColumnFinder(finder.table, finder.data, finder.earlier, image_root=root).find_labelled("image")
    except JobError:
        return False
    return True


def _repeats_the_folders(finder: ColumnFinder, image_column: str, root: ImageRoot) -> bool:
    """Return whether a column holds just the names of folders that the images lie in."""
    sample = finder.sample
    paths = [path for cell in sample.cells(image_column) for path in root.matches(cell)]
    folders = {folder for path in paths for folder in path.split("/")[:-1]}
    values_by_column = (set(sample.texts(name)) for name in finder.names if not sample.holds_splits(name))
    return any(len(values) > 1 and values <= folders for values in values_by_column)


def _refuse_labelme(contents: FolderContents) -> None:
    image_stems = {path.rpartition(".")[0] for path in contents.images}
    json_files = (path for path in contents.files if suffix_of(path) == ".json")
    sidecar = next((path for path in json_files if path.rpartition(".")[0] in image_stems), None)
    if sidecar and re.search(rb'"shapes"\s*:\s*\[', contents.files[sidecar].read()):
        raise JobError(
            f"{contents.location} holds LabelMe's annotations, as in {sidecar}. Convert them to COCO or VOC, or list "
            "each image's path and labels in a table. If the folders' names are the labels, move those files away."
        )
