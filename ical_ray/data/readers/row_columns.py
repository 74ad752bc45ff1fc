"""The columns that say which row is which, and that no model reads: each row's id, group and time."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from ical_ray.config.job import Data
from ical_ray.data.dataset import Dataset
from ical_ray.data.readers.labels import MISSING_MARKS, clean_name, strip_decimal_zeros
from ical_ray.data.readers.sample import Sample
from ical_ray.data.readers.times import parse_times
from ical_ray.data.text.normalise import folded, hash64
from ical_ray.errors import JobError, at
from ical_ray.io.paths import Location
from ical_ray.io.tables.table import Batch, Table

ROLES = ("id", "group", "time")  # each is the start of a key, as in `data.id_column`


def row_column_names(data: Data) -> dict[str, str]:
    """Return the columns that these keys name, by role."""
    names = {role: getattr(data, f"{role}_column") for role in ROLES}
    return {role: name for role, name in names.items() if name}


class RowColumns:
    """Collects those columns' cells as text, in the order in which the rows are read.

    Every table must have the columns that `data` names. Those of a finished run, `earlier`, count where they are found.
    """

    def __init__(self, data: Data, earlier: Data) -> None:
        self.required = row_column_names(data)
        inherited = row_column_names(earlier)
        inherited.pop("time", None)  # rows that a finished run scores are not split
        self.names = inherited | self.required
        self._cells: dict[str, list[pa.Array]] = {role: [] for role in self.names}
        self._found: set[str] = set()

    def find(self, sample: Sample) -> dict[str, str | None]:
        """Return each role's column as this table spells it, or None for a run's column that it lacks."""
        columns = {role: sample.find(name) for role, name in self.names.items()}
        for role, name in self.required.items():
            if columns[role] is None:
                raise JobError(f"data.{role}_column: {sample.table.file} has no column {name!r}. {sample.listing}")
        self._found |= {role for role, column in columns.items() if column is not None}
        return columns

    def refuse_files(self, location: Location) -> None:
        """Refuse data that is no table, if the job names a column."""
        if self.required:
            role = next(iter(self.required))
            raise JobError(
                f"data.{role}_column: {location} holds labelled files, and no table with columns. "
                f"Give a table of each file's path, label and {role}, or leave the key out."
            )

    def add(self, table: Table, batch: Batch, columns: Mapping[str, str | None]) -> None:
        for role, column in columns.items():
            cells = [None] * len(batch.numbers) if column is None else batch.cells(column)
            texts = [
                cell if isinstance(cell, str) else at(table.place(number), _as_text, cell, role)
                for number, cell in zip(batch.numbers, cells, strict=True)
            ]
            self._cells[role].append(pa.array(texts, pa.large_string()))

    def attach(self, dataset: Dataset, serials: np.ndarray) -> Dataset:
        """Return the dataset with its rows' cells. `serials` count its rows among all that were read."""
        cells = {role: pa.chunked_array(self._cells[role]).take(serials).combine_chunks() for role in self._found}
        groups = _group_hashes(cells["group"], dataset.identities) if "group" in cells else None
        times = parse_times(cells["time"], dataset.place) if "time" in cells else None
        return replace(dataset, ids=cells.get("id"), groups=groups, times=times)


def _group_hashes(cells: pa.Array, identities: np.ndarray) -> np.ndarray:
    """Return a hash of each row's group. A row without one takes its identity, and so stands alone with its copies."""
    encoded = cells.dictionary_encode()
    indices = encoded.indices.to_numpy()
    # pandas writes 17 as 17.0 once one cell is empty, so two files may spell one group in both ways.
    names = [strip_decimal_zeros(clean_name(cell)) for cell in encoded.dictionary.to_pylist()]
    is_missing = np.array([not name or name in MISSING_MARKS for name in names])
    # To join two groups that differ only in case costs little, and to part one would leak.
    hashes = hash64(f"group\0{folded(name)}" for name in names)  # the prefix keeps it from being a text's identity
    return np.where(is_missing[indices], identities, hashes[indices])


def _as_text(cell: Any, role: str) -> str:
    if cell is None or cell != cell:  # only NaN differs from itself
        return ""
    if isinstance(cell, dict | list):
        raise JobError(f"data.{role}_column holds {cell!r:.60}, and not one value. A dotted name reaches inside it.")
    if isinstance(cell, bytes):  # as databases export a UUID
        return cell.hex()
    if isinstance(cell, float) and cell.is_integer():  # whole numbers turn into floats once one cell is empty
        return str(int(cell))
    return str(cell)
