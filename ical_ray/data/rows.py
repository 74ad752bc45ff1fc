"""Users' rows as they were read → a corpus. Whatever is left out on the way is counted aloud."""

import logging
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import pyarrow as pa

from ical_ray.config.job import Data
from ical_ray.data import labels
from ical_ray.data.corpus import PRESENT, Corpus, Modality
from ical_ray.data.labels import Label
from ical_ray.errors import JobError, some

log = logging.getLogger(__name__)


class Row(NamedTuple):
    input: str | bytes | JobError  # the last is a bad image that is to be skipped
    label: Label
    place: str


def usable(rows: list[Row], has_sets: bool) -> list[Row]:
    def count(counted: list[Row], what: str) -> None:
        if places := [row.place for row in counted]:
            log.warning("%s of %s rows %s: %s", f"{len(places):,}", f"{len(rows):,}", what, some(places, "; "))

    count([row for row in rows if isinstance(row.input, JobError)], "are left out, as their images cannot be read")
    good = [row for row in rows if not isinstance(row.input, JobError)]
    fate = "count as having none of the classes" if has_sets else "are left out"
    count([row for row in good if not row.label], f"have no label, and {fate}")
    good = [row for row in good if row.label or has_sets]
    count([row for row in good if not row.input], "have an empty text")
    return good


def corpus_of(
    splits: Mapping[str, list[Row]], modality: Modality, has_sets: bool, data: Data, columns: Mapping[str, str]
) -> Corpus:
    """`columns` holds the keys that name those that were read. Class folders have none."""
    rows, counts, places = [row for own in splits.values() for row in own], Counter[str](), dict[str, str]()
    for row in rows:
        for name in _names(row.label):
            counts[name] += 1
            places.setdefault(name, row.place)
    if columns and data.label_separator != labels.WHOLE and (doubt := labels.joined_list(places)):
        if not has_sets:
            raise JobError(f"{doubt} If it is one label, set data.label_separator={labels.WHOLE}.")
        if data.label_separator:
            log.warning("%s", doubt)
    classes = labels.one_spelling(counts, places, data.similar_labels)

    def named(label: Label) -> object:
        return {classes[name]: PRESENT for name in _names(label)} if has_sets else classes[str(label)]

    parts: dict = {
        name: ([row.input for row in own], [named(row.label) for row in own]) for name, own in splits.items()
    }
    where = pa.array([row.place for row in rows], pa.large_string())
    return (Corpus.of_sets if has_sets else Corpus.of)(modality, parts, places=where, inferred_keys=columns)


def _names(label: Label) -> tuple[str, ...]:
    return (label,) if isinstance(label, str) else label or ()
