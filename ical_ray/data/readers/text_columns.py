"""Finds and checks the columns that `data.text_columns` joins into one text."""

import logging
from collections.abc import Sequence

from ical_ray.config.job import Data
from ical_ray.data.dataset import Modality
from ical_ray.data.readers.advice import format_setting
from ical_ray.data.readers.sample import Sample
from ical_ray.data.text.joining import listed
from ical_ray.errors import JobError
from ical_ray.io.column_names import has_path, normalise_name, split_dotted
from ical_ray.io.paths import Location

KEY = "data.text_columns"
log = logging.getLogger(__name__)


def check_text_columns_stand_alone(data: Data, modality: Modality | None) -> None:
    """Refuse `data.text_columns` beside another key for the inputs, or for a finished model of images."""
    if not data.text_columns:
        return
    if data.text_column:
        raise JobError(f"Set data.text_column for one column of texts, or {KEY} to join several, not both.")
    if data.image_column or data.image_root:
        image_key = "data.image_column" if data.image_column else "data.image_root"
        raise JobError(f"A model reads texts or images. Set only one of {KEY} and {image_key}.")
    if modality == "image":
        raise JobError(f"This run's model reads images. Leave {KEY} out.")


def find_text_columns(sample: Sample, data: Data, earlier: Data) -> list[str]:
    """Return the table's names for the columns to join: the job's, or else a finished run's. Each must be there."""
    if data.text_column:
        return []
    wanted = data.text_columns or earlier.text_columns or []
    file = sample.table.file
    found: list[str] = []
    for name in wanted:
        column = sample.find(name)
        if column is None and _is_nested_field(sample, name):
            column = name
        if column is None and data.text_columns:
            raise JobError(f"{KEY}: {file} has no column {name!r}. {sample.listing}")
        if column is None:
            raise JobError(
                f"{file} has no column {name!r}, and the model was trained on {listed(wanted)}. "
                f"{sample.listing} Set {KEY} to the columns that hold such texts, or data.text_column to one that "
                "holds them joined."
            )
        if column in found:
            raise JobError(f"{KEY} names the column {column!r} of {file} twice. Keep one.")
        found.append(column)
    return found


def check_hold_no_labels(joined: Sequence[str], labels: Sequence[str], usual_labels: Sequence[str]) -> None:
    """Refuse to join a column of `labels` into the text, or one with a label's usual name if there are no others."""
    for name in joined:
        if name in labels:
            raise JobError(f"{name!r} cannot hold both texts and the labels. Leave it out of {KEY}.")
        if name in usual_labels and not labels:
            raise JobError(
                f"{name!r} is in {KEY}, and seems to hold the labels. Leave it out, or set data.label_column to "
                "the column that does."
            )


def advice_to_join(columns: Sequence[str], data: Data) -> str:
    """Return the words that say how to read all these columns."""
    replaced = " in place of data.text_column" if data.text_column else ""
    return f"set {format_setting(KEY, columns)}{replaced}"


def warn_if_read_otherwise(file: Location, columns: Sequence[str], trained_on: Data) -> None:
    """Warn if a key gives a model fewer columns than it was trained on, or the same in another order."""
    trained = trained_on.text_columns or []
    names = [normalise_name(name) for name in columns]
    trained_names = [normalise_name(name) for name in trained]
    is_reordered = names != trained_names and sorted(names) == sorted(trained_names)
    if len(names) < len(trained_names) or is_reordered:
        log.warning(
            "%s: the model was trained on %s, and now reads %s. It may do worse, unless that is the same text",
            file,
            listed(trained),
            listed(columns),
        )


def warn_if_taken_as_joined(location: Location, unit: str, trained_on: Data) -> None:
    """Warn that each `unit` of an input without columns stands for all those that the model was trained on."""
    trained = trained_on.text_columns or []
    if len(trained) > 1:
        log.warning("%s has no columns, so each %s is taken for %s together", location, unit, listed(trained))


def _is_nested_field(sample: Sample, name: str) -> bool:
    """Return whether any row has this dotted name. A subject may be null, or left out, in all the first rows."""
    nested = split_dotted(name, sample.names)
    if nested is None:
        return False
    outer, path = nested
    cells = (cell for batch in sample.table.batches() for cell in batch.cells(outer))
    return any(has_path(path, cell) for cell in cells)
