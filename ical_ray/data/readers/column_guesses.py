"""Checks on a column that no key names. Each refuses a guess where something else could be meant."""

import re

from ical_ray.data.readers.advice import setting
from ical_ray.data.readers.labels import flag_in
from ical_ray.data.readers.sample import Sample
from ical_ray.errors import JobError
from ical_ray.io.tables.table import normalise_name

NAME_OF_FILES = re.compile(r"(.*_)?(image|img|photo|picture|file)s?_?(id|name|path)?")
_NAME_OF_RECORD_KEEPING = re.compile(
    r"(.*_)?(date|time|timestamp|created|updated|modified|year|month|day|at|url|link|user|username|annotator)"
)


def check_only_column_left(sample: Sample, name: str, among_classes: bool) -> None:
    """With `among_classes`, the table is one of several whose names could be the labels."""
    file, confirmation = sample.table.file, f"If {name!r} holds the labels, set {setting('data.label_column', name)}."
    if among_classes:
        raise JobError(
            f"Cannot tell whether the labels of {file} are in {name!r} or in the files' names. "
            f"{confirmation} If each file is a class, move it into a folder named label=CLASS."
        )
    if sample.holds_dates(name) or _NAME_OF_RECORD_KEEPING.fullmatch(normalise_name(name)):
        raise JobError(f"{file} seems to have no labels: {name!r} is a date, a user or an address. {confirmation}")
    if sample.is_unique(name):
        raise JobError(f"{file} seems to have no labels: {name!r} differs from row to row. {confirmation}")


def check_are_no_flags(sample: Sample, columns: list[str], usual_labels: list[str]) -> None:
    """One column of flags is two classes. Several may be one class each, even if one has a usual name."""
    flags = [name for name in columns if sample.holds_flags(name)]
    if len(flags) < 2 or set(usual_labels) - set(flags):
        return
    rows = zip(*map(sample.texts, flags), strict=False)
    are_one_hot = all(sum(bool(flag_in(cell)) for cell in row) == 1 for row in rows)
    like_classes = [normalise_name(name) for name in flags if not normalise_name(name).startswith(("is_", "has_"))]
    if usual_labels and not are_one_hot and not ("target" in like_classes and len(like_classes) > 2):
        return
    raise JobError(
        f"{sample.table.file} has {len(flags)} columns of flags. If each is a class, set "
        f"{setting('data.label_columns', flags)}. If one column holds the labels, set data.label_column. "
        f"{sample.listing}"
    )


def check_are_texts(sample: Sample, name: str) -> None:
    is_named_for_files = NAME_OF_FILES.fullmatch(normalise_name(name)) and not sample.holds_sentences(name)
    if is_named_for_files or sample.holds_ids(name):
        raise JobError(
            f"{sample.table.file}: {name!r} holds names or ids, not texts. If they are images', set data.image_root "
            f"to their folder. If they are the texts, set {setting('data.text_column', name)}."
        )


def check_are_no_scores(sample: Sample, name: str) -> None:
    if sample.holds_measures(name):
        raise JobError(
            f"{sample.table.file}: {name!r} holds scores or amounts, and a classifier needs classes. Round them into "
            f"classes first. If each number is a class, set {setting('data.label_column', name)}."
        )
