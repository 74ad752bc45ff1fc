"""Users' rows as they were gathered → a corpus. Whatever is left out on the way is counted aloud."""

import logging
from collections import Counter
from collections.abc import Mapping

import numpy as np

from ical_ray.config.job import Data
from ical_ray.data import labels
from ical_ray.data.corpus import PRESENT, Corpus, Modality, numbered_sets, numbers_of
from ical_ray.data.gathering import Gatherer
from ical_ray.data.labels import Label
from ical_ray.errors import JobError, some

log = logging.getLogger(__name__)


def usable(records: np.ndarray, gatherer: Gatherer, has_sets: bool) -> np.ndarray:
    def count(counted: np.ndarray, what: str) -> None:
        if total := int(counted.sum()):
            places = some([gatherer.place(records[row]) for row in np.flatnonzero(counted)[:3]], "; ", total)
            log.warning("%s of %s rows %s: %s", f"{total:,}", f"{len(records):,}", what, places)

    count(records["unreadable"], "are left out, as their images cannot be read")
    good, labelled = ~records["unreadable"], np.array(list(map(bool, gatherer.labels)), bool)[records["label"]]
    fate = "count as having none of the classes" if has_sets else "are left out"
    count(good & ~labelled, f"have no label, and {fate}")
    good &= labelled | has_sets
    count(good & records["empty"], "have an empty text")
    return records if good.all() else records[good]


def corpus_of(
    splits: Mapping[str, np.ndarray],
    gatherer: Gatherer,
    modality: Modality,
    has_sets: bool,
    data: Data,
    columns: Mapping[str, str],
) -> Corpus:
    """`columns` holds the keys that name those that were read. Class folders have none."""
    found, counts, places = list(gatherer.labels), Counter[str](), dict[str, str]()
    for records in splits.values():
        numbers, firsts, rows = np.unique(records["label"], return_index=True, return_counts=True)
        for place in np.argsort(firsts):
            for name in _names(found[numbers[place]]):
                counts[name] += int(rows[place])
                places[name] = places.get(name) or gatherer.place(records[firsts[place]])
    if columns and data.label_separator != labels.WHOLE and (doubt := labels.joined_list(places)):
        if not has_sets:
            raise JobError(f"{doubt} If it is one label, set data.label_separator={labels.WHOLE}.")
        if data.label_separator:
            log.warning("%s", doubt)
    class_of = labels.one_spelling(counts, places, data.similar_labels)

    # A label that only rows that were left out have is no class.
    named = [[class_of[name] for name in _names(label) if name in class_of] for label in found]
    if has_sets:
        table, classes = numbered_sets([dict.fromkeys(own, PRESENT) for own in named])
    else:
        classes = list(number_of := numbers_of(set(class_of.values())))
        table = np.array([number_of[own[0]] if own else -1 for own in named], dtype=np.int64)
    return gatherer.corpus(modality, splits, table, classes, inferred_keys=columns)


def _names(label: Label) -> tuple[str, ...]:
    return (label,) if isinstance(label, str) else label or ()
