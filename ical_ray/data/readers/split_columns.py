"""A column, or a Hive partition, that says which split each row is in."""

import re
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from ical_ray.config.job import Data
from ical_ray.data.dataset import SPLITS
from ical_ray.data.readers.columns import header_names
from ical_ray.data.readers.layouts import SPLIT_NAMES, SPLIT_WORDS, partitions_of, split_from_name
from ical_ray.data.readers.sample import Sample
from ical_ray.errors import JobError
from ical_ray.io.column_names import normalise_name
from ical_ray.io.tables.table import Table

NO_COLUMN = "none"  # as `data.split_column`
_USUAL_NAME = re.compile(r"(.*_)?(split|set|subset|dataset|partition|fold)(_name)?")


def find_row_splits(sample: Sample, data: Data, earlier: Data, taken: list[str]) -> tuple[str, np.ndarray] | None:
    """Return the column of splits and each row's index into `SPLITS`, if the table has such a column.

    A column that is named `split` is one, whatever it holds. Any other must hold nothing but the splits' names, and
    without a usual name `train` and another, since a ticket's phase may be `dev` or `testing` too.
    """
    key = data.split_column or earlier.split_column
    if not data.split_column and key != NO_COLUMN and sample.find(key) is None:
        key = None  # other data than the run's may name its splits in its own way
    if key == NO_COLUMN or (data.has_first_rules and not key):
        return None
    name = sample.find(key or "split")
    if name is not None and name not in taken:
        return name, _split_indices(sample.table, name)
    if key:
        return None
    for name in sample.names:
        if name in taken or not sample.holds_splits(name):
            continue
        words = {str(cell).strip().casefold() for batch in sample.table.batches() for cell in batch.cells(name)}
        splits = {SPLIT_WORDS.get(word) for word in words}
        has_train_and_another = None not in splits and splits > {"train"}
        if _USUAL_NAME.fullmatch(normalise_name(name)) or has_train_and_another:
            return name, _split_indices(sample.table, name)
    return None


def non_split_partitions(paths: Iterable[str], data: Data) -> set[str]:
    """Return the keys of the partitions that do not name splits, as `env=test` beside `env=prod` does not."""
    if data.has_first_rules:
        return set()
    values_by_key = defaultdict[str, set[str]](set)
    for path in paths:
        for key, value in partitions_of(path).items():
            values_by_key[key].add((value or "").casefold())
    if data.split_column:  # a partition of that name is then read as any other column
        return set(values_by_key)
    known_names = header_names(data)
    return {
        key
        for key, values in values_by_key.items()
        if normalise_name(key) in known_names or not values.issubset(SPLIT_NAMES)
    }


def _split_indices(table: Table, column: str) -> np.ndarray:
    """Return each row's index into `SPLITS`."""
    index_by_cell: dict[str, int] = {}
    batches = []
    for batch in table.batches():
        cells = ["" if cell is None else str(cell) for cell in batch.cells(column)]
        for number, cell in zip(batch.numbers, cells, strict=True):
            if cell in index_by_cell:
                continue
            split = SPLIT_WORDS.get(cell.strip().casefold()) or split_from_name(cell)
            if split is None:
                raise JobError(
                    f"{table.place(number)}: {column!r} is {cell[:40]!r}. Expected train, val or test. "
                    f"Mend it, or set data.split_column={NO_COLUMN} to ignore that column."
                )
            index_by_cell[cell] = SPLITS.index(split)
        batches.append(np.array([index_by_cell[cell] for cell in cells], np.int8))
    return np.concatenate(batches)
