"""Users' rows as they were gathered → a dataset. Whatever is left out on the way is counted aloud."""

import logging
from collections import Counter
from collections.abc import Container, Iterator, Mapping
from typing import Any

import numpy as np

from ical_ray.config.job import Data
from ical_ray.data.dataset import PRESENT, Dataset, Modality, numbered_sets, numbers_of
from ical_ray.data.readers.classes import WHOLE, Meanings, names_in, one_spelling
from ical_ray.data.readers.gathering import Gatherer
from ical_ray.data.readers.label_lists import joined_list
from ical_ray.data.readers.labels import Label, LeftOut
from ical_ray.errors import JobError, some

log = logging.getLogger(__name__)


class Rows:
    """`column_keys` name the columns that were read; only tables have any. `declared` are known to be classes."""

    def __init__(
        self,
        splits: Mapping[str, np.ndarray],
        gatherer: Gatherer,
        data: Data,
        column_keys: Mapping[str, Any],
        declared: Container[str],
    ) -> None:
        self.gatherer, self.data, self.column_keys = gatherer, data, column_keys
        self.written: list[Label] = list(gatherer.labels)
        places: dict[Label, str] = {}
        for records in splits.values():
            for label, _, place in self._distinct(records):
                places.setdefault(label, place)
        self.meanings = Meanings(places, data, bool(column_keys), declared)
        self.splits = {split: self._usable(records) for split, records in splits.items()}

    def dataset(self, modality: Modality) -> Dataset:
        counts, places = Counter[str](), dict[str, str]()
        for records in self.splits.values():
            for label, rows, place in self._distinct(records):
                for name in names_in(self.meanings.of[label]):
                    counts[name] += rows
                    places.setdefault(name, place)
        if self.column_keys:
            self._check_are_no_lists(places)
            self.meanings.warn_of_doubtful_marks(counts)
        class_of = one_spelling(counts, places, self.data.similar_labels)

        # A label that only rows that were left out have is no class.
        meant = (names_in(self.meanings.of.get(label)) for label in self.written)
        named = [[class_of[name] for name in names if name in class_of] for names in meant]
        if self.meanings.multi_label:
            table, classes = numbered_sets([dict.fromkeys(own, PRESENT) for own in named])
        else:
            number_of = numbers_of(set(class_of.values()))
            table, classes = np.array([number_of[own[0]] if own else -1 for own in named], np.int64), list(number_of)
        return self.gatherer.dataset(modality, self.splits, table, classes, inferred_keys=self.column_keys)

    def _distinct(self, records: np.ndarray) -> Iterator[tuple[Label, int, str]]:
        """Each label as it is written, in the order of the rows, with its number of rows and its first place."""
        numbers, firsts, rows = np.unique(records["label"], return_index=True, return_counts=True)
        for own in np.argsort(firsts):
            yield self.written[numbers[own]], int(rows[own]), self.gatherer.place(records[firsts[own]])

    def _usable(self, records: np.ndarray) -> np.ndarray:
        def count(counted: np.ndarray, what: str) -> None:
            if total := int(counted.sum()):
                places = [self.gatherer.place(records[row]) for row in np.flatnonzero(counted)[:3]]
                log.warning("%s of %s rows %s: %s", f"{total:,}", f"{len(records):,}", what, some(places, "; ", total))

        def meaning(label: Label) -> np.ndarray:
            return np.array([self.meanings.of.get(own) == label for own in self.written], bool)[records["label"]]

        count(records["unreadable"], "are left out, as their images cannot be read")
        good = ~records["unreadable"]
        for left_out in (label for label in self.written if isinstance(label, LeftOut)):
            count(good & meaning(left_out), f"are left out, as {left_out.reason}")
            good &= ~meaning(left_out)

        unlabelled = meaning(None)
        fate = "count as having none of the classes" if self.meanings.multi_label else "are left out"
        if marks := self.meanings.marks_found:
            fate += f" (data.missing_labels takes {some(list(map(repr, marks)))} for none)"
        count(good & unlabelled, f"have no label, and {fate}")
        if not self.meanings.multi_label:
            good &= ~unlabelled
        count(good & records["empty"], "have an empty text")
        return records if good.all() else records[good]

    def _check_are_no_lists(self, places: Mapping[str, str]) -> None:
        weak_separators = "/+ " if self.data.has_first_rules else "/+ #"  # doccano joins with the last
        if self.data.label_separator != WHOLE and (doubt := joined_list(places, weak_separators)):
            if not self.meanings.multi_label:
                raise JobError(f"{doubt} If it is one label, set data.label_separator={WHOLE}.")
            if self.data.label_separator:
                log.warning("%s", doubt)
