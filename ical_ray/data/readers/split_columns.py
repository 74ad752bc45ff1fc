"""A column, or a Hive partition, that says which split each row is in."""

import re
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from ical_ray.config.job import Data
from ical_ray.data.dataset import SPLITS
from ical_ray.data.readers.columns import header_names
from ical_ray.data.readers.layouts import SPLIT_NAMES, SPLIT_WORDS, partitions_of, split_named
from ical_ray.data.readers.sample import Sample
from ical_ray.errors import JobError
from ical_ray.io.tables.table import Table, normalise_name

NO_COLUMN = "none"  # as `data.split_column`
_USUAL_NAME = re.compile(r"(.*_)?(split|set|subset|dataset|partition|fold)(_name)?")


def row_splits(sample: Sample, data: Data, earlier: Data, taken: list[str]) -> tuple[str, np.ndarray] | None:
    """The column of splits and each row's index into `SPLITS`, if the table has such a column.

    A column that is called `split` is one, whatever it holds. Any other must hold nothing but the splits' names, and
    without a usual name `train` and another, since a ticket's phase may be `dev` or `testing` too.
    """
    key = data.split_column or earlier.split_column
    if key == NO_COLUMN or (data.has_first_rules and not key):
        return None
    name = sample.find(key or "split")
    if name is not None and name not in taken:
        return name, _split_numbers(sample.table, name)
    for name in [] if key else sample.names:
        if name in taken or not sample.holds_splits(name):
            continue
        words = {str(cell).strip().casefold() for batch in sample.table.batches() for cell in batch.cells(name)}
        splits = {SPLIT_WORDS.get(word) for word in words}
        if _USUAL_NAME.fullmatch(normalise_name(name)) or (None not in splits and splits > {"train"}):
            return name, _split_numbers(sample.table, name)
    return None


def partitions_of_no_splits(paths: Iterable[str], data: Data) -> set[str]:
    """The keys of the partitions whose folders do not name splits, as `env=test` beside `env=prod` does not."""
    if data.has_first_rules:
        return set()
    values = defaultdict[str, set[str]](set)
    for path in paths:
        for key, value in partitions_of(path).items():
            values[key].add((value or "").casefold())
    if data.split_column:  # which is then read as the column that it is
        return set(values)
    names = header_names(data)
    return {key for key, own in values.items() if normalise_name(key) in names or not own <= SPLIT_NAMES.keys()}


def _split_numbers(table: Table, column: str) -> np.ndarray:
    known: dict[str, int] = {}
    parts = []
    for batch in table.batches():
        cells = ["" if cell is None else str(cell) for cell in batch.cells(column)]
        for number, cell in zip(batch.numbers, cells, strict=True):
            if cell in known:
                continue
            split = SPLIT_WORDS.get(cell.strip().casefold()) or split_named(cell)
            if split is None:
                raise JobError(
                    f"{table.place(number)}: {column!r} is {cell[:40]!r}. Expected train, val or test. "
                    f"Mend it, or set data.split_column={NO_COLUMN} to ignore that column."
                )
            known[cell] = SPLITS.index(split)
        parts.append(np.array([known[cell] for cell in cells], np.int8))
    return np.concatenate(parts)
