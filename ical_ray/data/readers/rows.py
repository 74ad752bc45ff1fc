"""Builds a dataset from users' gathered rows, with a warning for whatever it leaves out."""

import logging
from collections import Counter
from collections.abc import Container, Iterator, Mapping
from typing import Any

import numpy as np

from ical_ray.config.job import Data
from ical_ray.data.dataset import PRESENT, Dataset, Modality, numbered_sets, numbers_of
from ical_ray.data.label_map import new_names
from ical_ray.data.readers.classes import NO_SEPARATOR, LabelResolver, label_names, merge_spellings
from ical_ray.data.readers.gathering import Gatherer
from ical_ray.data.readers.label_lists import describe_joined_label
from ical_ray.data.readers.labels import Label, LeftOut
from ical_ray.errors import JobError, some

log = logging.getLogger(__name__)


class DatasetBuilder:
    """Resolves the labels of gathered records, and keeps the usable records in `splits`.

    `column_keys` name the columns that were read; only tables have any. `declared` are known to be classes.
    """

    def __init__(
        self,
        splits: Mapping[str, np.ndarray],
        gatherer: Gatherer,
        data: Data,
        column_keys: Mapping[str, Any],
        declared: Container[str],
    ) -> None:
        self.gatherer = gatherer
        self.data = data
        self.column_keys = column_keys
        self.raw_labels: list[Label] = list(gatherer.label_ids)
        places: dict[Label, str] = {}
        for records in splits.values():
            for label, _, place in self._distinct_labels(records):
                places.setdefault(label, place)
        self.resolver = LabelResolver(places, data, in_tables=bool(column_keys), declared=declared)
        self.splits = {split: self._drop_unusable(records) for split, records in splits.items()}

    def build(self, modality: Modality, for_scoring: bool) -> Dataset:
        """Name and number the classes, and return the dataset."""
        counts: Counter[str] = Counter()
        places: dict[str, str] = {}
        for records in self.splits.values():
            for raw, row_count, place in self._distinct_labels(records):
                for name in label_names(self.resolver.resolved[raw]):
                    counts[name] += row_count
                    places.setdefault(name, place)
        renamed = new_names(list(counts), self.data, for_scoring)
        if self.column_keys:
            # A label that the map names, on either side, is vouched for.
            vouched = {new for old, new in renamed.items() if old != new} | set((self.data.label_map or {}).values())
            others = [name for name in counts if renamed[name] not in vouched]
            self._check_are_no_lists({name: places[name] for name in others})
            self.resolver.warn_of_doubtful_marks({name: counts[name] for name in others})
        class_by_name = self._classes_of(renamed, counts, places)

        classes_by_label = []
        for raw in self.raw_labels:
            names = label_names(self.resolver.resolved.get(raw))
            # A name that occurs only in dropped rows is no class.
            classes_by_label.append([class_by_name[name] for name in names if name in class_by_name])
        if self.resolver.multi_label:
            targets, classes = numbered_sets([dict.fromkeys(present, PRESENT) for present in classes_by_label])
        else:
            index_by_class = numbers_of(set(class_by_name.values()))
            indices = [index_by_class[present[0]] if present else -1 for present in classes_by_label]
            targets = np.array(indices, np.int64)
            classes = list(index_by_class)
        return self.gatherer.build_dataset(modality, self.splits, targets, classes, inferred_keys=self.column_keys)

    def _classes_of(
        self, renamed: Mapping[str, str], counts: Mapping[str, int], places: Mapping[str, str]
    ) -> dict[str, str]:
        """Return each label's class. Spellings are compared under their new names, so a map can settle a clash."""
        new_counts: Counter[str] = Counter()
        new_places: dict[str, str] = {}
        for name, new_name in renamed.items():
            new_counts[new_name] += counts[name]
            new_places.setdefault(new_name, places[name])
        class_by_new_name = merge_spellings(new_counts, new_places, self.data.similar_labels)
        return {name: class_by_new_name[new_name] for name, new_name in renamed.items()}

    def _distinct_labels(self, records: np.ndarray) -> Iterator[tuple[Label, int, str]]:
        """Yield each raw label in the order of the rows, with its number of rows and its first place."""
        label_ids, first_rows, row_counts = np.unique(records["label"], return_index=True, return_counts=True)
        for index in np.argsort(first_rows):
            place = self.gatherer.place(records[first_rows[index]])
            yield self.raw_labels[label_ids[index]], int(row_counts[index]), place

    def _drop_unusable(self, records: np.ndarray) -> np.ndarray:
        """Return the records that can be trained on or scored, and warn of the others."""

        def warn_of(mask: np.ndarray, what: str) -> None:
            total = int(mask.sum())
            if total:
                places = [self.gatherer.place(records[row]) for row in np.flatnonzero(mask)[:3]]
                log.warning("%s of %s rows %s: %s", f"{total:,}", f"{len(records):,}", what, some(places, "; ", total))

        def resolves_to(label: Label) -> np.ndarray:
            by_label_id = np.array([self.resolver.resolved.get(raw) == label for raw in self.raw_labels], bool)
            return by_label_id[records["label"]]

        warn_of(records["unreadable"], "are left out, as their images cannot be read")
        keep = ~records["unreadable"]
        for label in self.raw_labels:
            if isinstance(label, LeftOut):
                left_out = resolves_to(label)
                warn_of(keep & left_out, f"are left out, as {label.reason}")
                keep &= ~left_out

        unlabelled = resolves_to(None)
        outcome = "count as having none of the classes" if self.resolver.multi_label else "are left out"
        if self.resolver.marks_found:
            marks = some([repr(mark) for mark in self.resolver.marks_found])
            outcome += f" (data.missing_labels takes {marks} for none)"
        warn_of(keep & unlabelled, f"have no label, and {outcome}")
        if not self.resolver.multi_label:
            keep &= ~unlabelled
        warn_of(keep & records["empty"], "have an empty text")
        return records if keep.all() else records[keep]

    def _check_are_no_lists(self, places: Mapping[str, str]) -> None:
        """Refuse a single label that looks like several. If the job gives another separator, warn of it."""
        if self.data.label_separator == NO_SEPARATOR:
            return
        weak_separators = "/+ " if self.data.has_first_rules else "/+ #"  # doccano joins with the last
        message = describe_joined_label(places, weak_separators)
        if not message:
            return
        if not self.resolver.multi_label:
            raise JobError(f"{message} If it is one label, set data.label_separator={NO_SEPARATOR}.")
        if self.data.label_separator:
            log.warning("%s", message)
