"""Checks on a column that no key names. Each refuses a guess where something else could be meant."""

import re

from ical_ray.data.readers.advice import format_setting
from ical_ray.data.readers.labels import parse_flag
from ical_ray.data.readers.sample import Sample
from ical_ray.errors import JobError
from ical_ray.io.column_names import normalise_name

FILE_COLUMN_NAME = re.compile(r"(.*_)?(image|img|photo|picture|file)s?_?(id|name|path)?")
_METADATA_COLUMN_NAME = re.compile(
    r"(.*_)?(date|time|timestamp|created|updated|modified|year|month|day|at|url|link|user|username|annotator)"
)


def check_only_column_left(sample: Sample, name: str, among_classes: bool) -> None:
    """Refuse to take the last remaining column for the labels, if it looks like something else.

    With `among_classes`, the table is one of several whose file names could be the labels.
    """
    file = sample.table.file
    confirmation = f"If {name!r} holds the labels, set {format_setting('data.label_column', name)}."
    if among_classes:
        raise JobError(
            f"Cannot tell whether the labels of {file} are in {name!r} or in the files' names. "
            f"{confirmation} If each file is a class, move it into a folder named label=CLASS."
        )
    if sample.holds_dates(name) or _METADATA_COLUMN_NAME.fullmatch(normalise_name(name)):
        raise JobError(f"{file} seems to have no labels: {name!r} is a date, a user or an address. {confirmation}")
    if sample.is_unique(name):
        raise JobError(f"{file} seems to have no labels: {name!r} differs from row to row. {confirmation}")


def check_are_no_flags(sample: Sample, columns: list[str], usual_labels: list[str]) -> None:
    """Refuse a table that may have a column of flags for each class, even if one of them has a label's usual name.

    One column of flags alone is two classes.
    """
    flag_columns = [name for name in columns if sample.holds_flags(name)]
    has_other_label_column = any(name not in flag_columns for name in usual_labels)
    if len(flag_columns) < 2 or has_other_label_column:
        return
    rows = zip(*map(sample.texts, flag_columns), strict=False)
    are_one_hot = all(sum(bool(parse_flag(cell)) for cell in row) == 1 for row in rows)
    class_like = [name for name in map(normalise_name, flag_columns) if not name.startswith(("is_", "has_"))]
    target_may_be_a_class = "target" in class_like and len(class_like) > 2
    if usual_labels and not are_one_hot and not target_may_be_a_class:
        return
    raise JobError(
        f"{sample.table.file} has {len(flag_columns)} columns of flags. If each is a class, set "
        f"{format_setting('data.label_columns', flag_columns)}. If one column holds the labels, set data.label_column. "
        f"{sample.listing}"
    )


def check_are_texts(sample: Sample, name: str) -> None:
    """Refuse to take a column of file names or ids for the texts."""
    is_named_for_files = FILE_COLUMN_NAME.fullmatch(normalise_name(name)) and not sample.holds_sentences(name)
    if is_named_for_files or sample.holds_ids(name):
        raise JobError(
            f"{sample.table.file}: {name!r} holds names or ids, not texts. If they are images', set data.image_root "
            f"to their folder. If they are the texts, set {format_setting('data.text_column', name)}."
        )


def check_are_no_scores(sample: Sample, name: str) -> None:
    """Refuse to take a column of continuous values for the labels."""
    if sample.holds_measures(name):
        raise JobError(
            f"{sample.table.file}: {name!r} holds scores or amounts, and a classifier needs classes. Round them into "
            f"classes first. If each number is a class, set {format_setting('data.label_column', name)}."
        )
