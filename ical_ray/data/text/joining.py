"""Several cells as one text, for `data.text_columns`. The readers, a loaded model and a served one all join here."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ical_ray.data.text.normalise import cleaned, text_in
from ical_ray.errors import JobError, at, some
from ical_ray.io.column_names import find_name, has_path, split_dotted, value_at

# Stored models learnt from texts that were joined by it, so it may not change.
SEPARATOR = "\n"


def join_cells(columns: Sequence[str], cells: Sequence[Any]) -> str:
    """Return the texts of a row's cells in the order of `columns`, a line apart and without the empty ones."""
    if len(columns) == 1:
        return text_in(cells[0])
    texts = [at(f"column {name!r}", text_in, cell) for name, cell in zip(columns, cells, strict=True)]
    return cleaned(SEPARATOR.join(filter(None, texts)))  # the limit on a text's size holds for the whole


def join_row(columns: Sequence[str], row: Mapping[Any, Any]) -> str:
    """Return the text of a row that maps names to cells. It must have each of `columns`, and may have others."""
    cells = [_cell_in(row, name, columns) for name in columns]
    return join_cells(columns, [_plain(cell) for cell in cells])


def listed(columns: Sequence[str]) -> str:
    """Return the names for a message, as in `'subject' and 'body'`."""
    *others, last = map(repr, columns)
    return f"{', '.join(others)} and {last}" if others else last


def _plain(cell: Any) -> Any:
    """Return a cell of NumPy or pandas as Python's own. pandas' NA is told by name, since an export lacks pandas."""
    if type(cell).__name__ == "NAType":
        return None
    return cell.tolist() if isinstance(cell, np.generic | np.ndarray) else cell


def _cell_in(row: Mapping[Any, Any], name: str, columns: Sequence[str]) -> Any:
    keys = [key for key in row if isinstance(key, str)]
    key = find_name(name, keys)
    if key is not None:
        return row[key]
    nested = split_dotted(name, keys)
    if nested:
        outer, path = nested
        if row[outer] is None or has_path(path, row[outer]):
            return value_at(path, row[outer])
    raise JobError(
        f"This model reads {listed(columns)} (data.text_columns), and a row has no {name!r}. "
        f"It has {some([repr(key) for key in row]) or 'nothing'}. Give None for an empty cell."
    )
