"""Whether the tables in a folder of images give those their labels, which the folders' names then do not."""

import posixpath
import re

from ical_ray.data.readers.advice import setting
from ical_ray.data.readers.cells import loaded_images
from ical_ray.data.readers.class_folders import look_like_classes
from ical_ray.data.readers.columns import Columns
from ical_ray.data.readers.contents import Contents
from ical_ray.data.readers.image_root import ImageRoot
from ical_ray.data.readers.table_rows import TableReader
from ical_ray.errors import JobError
from ical_ray.io.tables import suffix_of

TABLES_TO_TELL_BY = 20  # where each image has a JSON file of its own, there are thousands


def gives_paths_and_labels(contents: Contents, path: str, reader: TableReader) -> bool:
    """Whether a table has a column of labels, and one with paths that lead to images."""
    try:
        columns = reader.columns_of(contents.open(path))
        source = columns.labelled("image").source
    except JobError:
        return False
    images = loaded_images(columns.sample.cells(source)[:10], columns.table.file)
    return any(isinstance(image, bytes) for image in images)


def refuse_labels_in_tables(contents: Contents, reader: TableReader) -> None:
    """Refuse a folder in which a table labels images that its paths do not lead to, or that LabelMe annotated."""
    _refuse_labelme(contents)
    for path in list(contents.tables)[:TABLES_TO_TELL_BY]:
        root = contents.image_root
        try:
            columns = reader.columns_of(contents.open(path))
        except JobError:
            continue
        source = next(iter(columns.naming_images(root)), None)
        if source is None or len(columns.names) < 2 or _repeats_the_folders(columns, source, root):
            continue
        if look_like_classes(contents.images) and not _gives_labels(columns, root):  # it only describes them
            continue
        cells = columns.sample.cells(source)
        if any(isinstance(image, bytes) for image in loaded_images(cells[:10], columns.table.file)):
            columns.labelled("image")  # its paths are sound, so this names what is wrong with its labels
        folder = posixpath.commonpath([posixpath.dirname(own) for cell in cells for own in root.matches(cell)])
        remedy = setting("data.image_root", str(contents.location / folder))
        raise JobError(
            f"{columns.table.file} lists the images by {source!r}, which does not hold their paths. Set {remedy}. "
            "If the folders' names are the labels, move that table away."
        )


def _gives_labels(columns: Columns, root: ImageRoot) -> bool:
    try:
        Columns(columns.table, columns.data, columns.earlier, image_root=root).labelled("image")
    except JobError:
        return False
    return True


def _repeats_the_folders(columns: Columns, source: str, root: ImageRoot) -> bool:
    """Whether a column holds just the names of folders that the images lie in."""
    folders = {
        part for cell in columns.sample.cells(source) for own in root.matches(cell) for part in own.split("/")[:-1]
    }
    values = (set(columns.sample.texts(name)) for name in columns.names if not columns.sample.holds_splits(name))
    return any(len(own) > 1 and own <= folders for own in values)


def _refuse_labelme(contents: Contents) -> None:
    stems = {path.rpartition(".")[0] for path in contents.images}
    beside = (path for path in contents.files if suffix_of(path) == ".json" and path.rpartition(".")[0] in stems)
    path = next(beside, None)
    if path and re.search(rb'"shapes"\s*:\s*\[', contents.files[path].read()):
        raise JobError(
            f"{contents.location} holds LabelMe's annotations, as in {path}. Convert them to COCO or VOC, or list each "
            "image's path and labels in a table. If the folders' names are the labels, move those files away."
        )
