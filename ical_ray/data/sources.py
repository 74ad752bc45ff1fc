"""A job's `data.*` keys → its corpus."""

import os
import re
from collections.abc import Callable
from pathlib import Path

import pyarrow as pa

from ical_ray.config.job import Data
from ical_ray.data.columns import named_column, only_other_column
from ical_ray.data.corpus import Corpus, Modality, Rows
from ical_ray.data.digits import read_digits
from ical_ray.data.image_sets import IMAGE_SETS, read_image_set
from ical_ray.data.images import SUFFIXES, read_checked, visible_files
from ical_ray.data.sentence_sets import SETS, read_sentence_set
from ical_ray.data.tables import read_table
from ical_ray.data.voc import read_voc2007, read_voc_folders
from ical_ray.errors import JobError, suggestion

BUILT_IN: dict[str, Callable[[str, str | None], Corpus]] = {
    "digits": read_digits,
    **dict.fromkeys(SETS, read_sentence_set),
    **dict.fromkeys(IMAGE_SETS, read_image_set),
    "voc2007": read_voc2007,
}


def read_corpus(data: Data, modality: Modality | None = None, trained_on: Data | None = None) -> Corpus:
    """`modality` and `trained_on` are a finished run's, when the rows are read to score it."""
    for key in "path", "val_path", "test_path":
        if "://" in (getattr(data, key) or ""):
            raise JobError(f"data.{key} must be on this machine's disks, not a URI. Download it first.")
    if data.name is not None:
        if data.name not in BUILT_IN:
            raise JobError(
                f"data.name: no built-in set is called {data.name}. {suggestion(data.name, BUILT_IN)} "
                "Your own file goes in data.path."
            )
        for key in "val_path", "test_path", "text_column", "image_column", "label_column":
            if getattr(data, key) is not None:
                raise JobError(f"data.{key} is for your own tables, not for data.name={data.name}. Leave one out.")
        return BUILT_IN[data.name](data.name, data.path)
    if data.path is None:
        raise JobError(f"No data. Set data.path to your table or folder, or data.name to one of {', '.join(BUILT_IN)}.")
    if data.text_column and data.image_column:
        raise JobError("A model reads texts or images. Set only one of data.text_column and data.image_column.")
    given = {"train": data.path, "val": data.val_path, "test": data.test_path}
    paths = {split: Path(path) for split, path in given.items() if path}
    if paths["train"].is_dir():
        for key in "text_column", "image_column", "label_column":
            if getattr(data, key) is not None:
                raise JobError(f"data.{key} is for tables, and {data.path} is a folder. Leave it out.")
        return read_voc_folders(paths)
    tables = {split: read_table(path) for split, path in paths.items()}
    columns = tables["train"].column_names
    if len(columns) < 2:
        raise JobError(
            f"{data.path} has one column, {columns[0][:60]!r}. Expected inputs and labels, separated by commas."
        )
    modality = modality or _modality(data, columns, paths["train"])
    source, label = _columns(modality, columns, paths["train"], data, trained_on or Data())
    splits = {split: _rows(table, paths[split], modality, source, label) for split, table in tables.items()}
    return Corpus.of(modality, splits, inferred_keys={f"data.{modality}_column": source, "data.label_column": label})


def read_inputs(
    path: Path, modality: Modality, data: Data, trained_on: Data
) -> tuple[pa.Table, list[str] | list[Path]]:
    """A table that needs no labels, and the texts or image paths in it. An image or a folder makes its own table."""
    if modality == "image" and (path.is_dir() or path.suffix.lower() in SUFFIXES):
        if not (files := visible_files(path, "**/*") if path.is_dir() else [path]):
            raise JobError(f"{path} holds no image file ({', '.join(SUFFIXES)}).")
        return pa.table({"image": [os.fsencode(file).decode(errors="replace") for file in files]}), files
    table, key = read_table(path), f"{modality}_column"
    columns = table.column_names
    column = named_column(modality, columns, path, getattr(data, key), getattr(trained_on, key))
    if column is None:
        label = named_column("label", columns, path, data.label_column, trained_on.label_column)
        column = only_other_column(modality, columns, path, taken=label)
        # With no labels to vouch for the header, it may be a first row, or several cells run together.
        if not re.fullmatch(r"\w+", column):
            raise JobError(
                f"{path}: {column[:60]!r} does not look like the name of a column. "
                f"Expected a header, and commas between cells. If it is one, set data.{key}."
            )
    cells = table[column].to_pylist()
    return table, cells if modality == "text" else [path.parent / cell for cell in cells]


def _modality(data: Data, columns: list[str], path: Path) -> Modality:
    if data.image_column:
        return "image"
    has_text = named_column("text", columns, path, data.text_column)
    return "image" if not has_text and named_column("image", columns, path, None) else "text"


def _columns(modality: Modality, columns: list[str], path: Path, data: Data, trained_on: Data) -> tuple[str, str]:
    key = f"{modality}_column"
    source = named_column(modality, columns, path, getattr(data, key), getattr(trained_on, key))
    if source is not None and source == data.label_column:
        raise JobError(f"{source!r} cannot hold both the {modality}s and the labels. Set data.{key} to another column.")
    others = [name for name in columns if name != source]
    label = named_column("label", others, path, data.label_column, trained_on.label_column)
    if source is None:
        source = only_other_column(modality, columns, path, taken=label)
    return source, only_other_column("label", columns, path, taken=source) if label is None else label


def _rows(table: pa.Table, path: Path, modality: Modality, source: str, label: str) -> Rows:
    cells = table[named_column(modality, table.column_names, path, source)].to_pylist()
    labels = [cell.strip() for cell in table[named_column("label", table.column_names, path, label)].to_pylist()]
    if not labels:
        raise JobError(f"{path} has a header and no rows.")
    if "" in labels:
        raise JobError(
            f"{path}: row {labels.index('') + 1} below the header has no label in {label!r} "
            f"({labels.count('')} of {len(labels)} have none). Label those rows, or remove them."
        )
    return cells if modality == "text" else [read_checked(path.parent / cell) for cell in cells], labels
