"""Applies `data.label_map`, which renames labels and so merges classes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ical_ray.config.job import Data
from ical_ray.config.label_map import LABEL_MAP, final_names
from ical_ray.data.dataset import ABSENT, PRESENT, UNSURE, Dataset, numbers_of
from ical_ray.data.readers.advice import format_setting
from ical_ray.data.readers.classes import class_numbers
from ical_ray.data.readers.labels import clean_name, is_missing, missing_marks, normalise_spelling
from ical_ray.errors import JobError, suggestion


def label_map_argument(label_map: Mapping[str, str]) -> str:
    """Return `data.label_map=...`, quoted so that it can be pasted into a shell whatever the names hold."""
    return format_setting(LABEL_MAP, label_map)


def new_names(names: Sequence[str], data: Data, for_scoring: bool) -> dict[str, str]:
    """Return what each of the rows' labels is called once the map is applied.

    Data for training must have every label that the map renames. Data that a finished run scores need not.
    """
    if not data.label_map:
        return {name: name for name in names}
    try:
        final = final_names({clean_name(old): clean_name(new) for old, new in data.label_map.items()})
    except ValueError as error:
        raise JobError(f"{LABEL_MAP} {error}.") from None
    final |= {new: new for new in final.values()}
    known = list(final)
    matches = class_numbers(names, known, merges=data.similar_labels == "merge")
    renamed = {}
    for name, match in zip(names, matches, strict=True):
        spelt_as_in_map = name if name in final or match < 0 else known[match]
        renamed[name] = final.get(spelt_as_in_map, name)
    if not for_scoring:
        _check_all_are_found(names, data)
    if data.similar_labels == "refuse":
        _check_no_spelling_is_left(renamed, final)
    return renamed


def with_renamed_classes(dataset: Dataset, data: Data, for_scoring: bool) -> Dataset:
    """Apply the map to a dataset whose classes are numbered already. A row has a merged class if it has any part."""
    if not data.label_map:
        return dataset
    renamed = new_names(dataset.classes, data, for_scoring)
    numbers = numbers_of(set(renamed.values()))
    new_numbers = np.array([numbers[renamed[name]] for name in dataset.classes], dtype=np.int64)
    if not dataset.multi_label:
        return replace(dataset, labels=new_numbers[dataset.labels], classes=list(numbers))
    labels = np.full((len(dataset.labels), len(numbers)), ABSENT, dtype=np.int8)
    for state in UNSURE, PRESENT:  # the later one wins
        rows, old_numbers = np.nonzero(dataset.labels == state)
        labels[rows, new_numbers[old_numbers]] = state
    return replace(dataset, labels=labels, classes=list(numbers))


def _check_all_are_found(names: Sequence[str], data: Data) -> None:
    """Refuse a name that no row has, since a typo would leave two classes apart unnoticed."""
    assert data.label_map
    links_of_chains = {clean_name(new) for old, new in data.label_map.items() if old != new}
    for old in map(clean_name, data.label_map):
        if old in names or old in links_of_chains:
            continue
        if max(class_numbers(names, [old], merges=data.similar_labels == "merge"), default=-1) == 0:
            continue
        advice = suggestion(old, names)
        if is_missing(old, missing_marks(data)):
            advice = "It counts as no label: set data.missing_labels to a list without it."
        elif data.class_names and old.isdecimal():
            advice = "The map takes the names in data.class_names, and not their numbers."
        raise JobError(f"{LABEL_MAP}: no row has the label {old!r}. {advice}".strip())


def _check_no_spelling_is_left(renamed: Mapping[str, str], final: Mapping[str, str]) -> None:
    """Refuse a map that renames `refund` and passes over `Refund`, which would then be a class unnoticed."""
    moved = {normalise_spelling(old): old for old in final if final[old] != old}
    for name, new_name in renamed.items():
        alike = moved.get(normalise_spelling(name))
        if alike is not None and name not in final and new_name != final[alike]:
            raise JobError(
                f"{LABEL_MAP} renames {alike!r} and not {name!r}, which differs only in case, spacing or punctuation. "
                "Name both, or set data.similar_labels=merge if they are one class, or data.similar_labels=keep."
            )
