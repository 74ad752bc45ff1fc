"""What a caller hands to `predict`, as a list of inputs.

An exported model holds a copy, and may lack Arrow, pandas and Pillow. So their types are told by their attributes.
"""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ical_ray.data.text.joining import join_row, listed
from ical_ray.errors import JobError
from ical_ray.io.column_names import find_name, split_dotted


def list_inputs(inputs: Any, text_columns: list[str] | None) -> list[Any]:
    """Return one item for each input. The rows of a model with `text_columns` are joined into texts."""
    return _joined_texts(inputs, text_columns) if text_columns else _as_list(inputs)


def _joined_texts(inputs: Any, columns: list[str]) -> list[Any]:
    """Return a text for each input, which is a row with these columns or a text already."""
    if isinstance(inputs, Mapping):
        items = [inputs]
    elif hasattr(inputs, "to_pylist") and hasattr(inputs, "columns"):  # Arrow
        _refuse_repeated(inputs.column_names, columns)
        items = inputs.to_pylist()
    elif hasattr(inputs, "to_dicts"):  # Polars
        items = inputs.to_dicts()
    elif hasattr(inputs, "iloc") and inputs.ndim == 2:  # pandas
        _refuse_repeated(list(inputs.columns), columns)
        items = inputs.to_dict("records")
    elif hasattr(inputs, "iloc") and _is_a_row(inputs.index, columns):
        items = [inputs.to_dict()]
    elif hasattr(inputs, "columns"):
        raise JobError(f"Expected a list of rows with {listed(columns)}, or a table of pandas, Polars or Arrow.")
    else:
        items = _as_list(inputs)
    return [join_row(columns, item) if isinstance(item, Mapping) else item for item in items]


def _refuse_repeated(names: list[Any], columns: list[str]) -> None:
    """A row as a mapping would keep only the last cell of a name."""
    repeated = [name for name in names if isinstance(name, str) and names.count(name) > 1]
    for column in columns:
        if find_name(column, sorted(set(repeated))):
            raise JobError(f"The table has several columns named {column!r}. Keep the one that the model is to read.")


def _is_a_row(index: Iterable[Any], columns: list[str]) -> bool:
    """Return whether a Series is one row of a table, whose cells would otherwise be taken for a text each."""
    names = [name for name in index if isinstance(name, str)]
    return any(find_name(column, names) or split_dotted(column, names) for column in columns)


def _as_list(inputs: Any) -> list[Any]:
    is_one_array = isinstance(inputs, np.ndarray) and inputs.ndim > 1 and inputs.shape[2:] in ((), (1,), (3,), (4,))
    is_pil_image = hasattr(inputs, "getbands")
    if is_one_array or is_pil_image or isinstance(inputs, str | bytes | os.PathLike):
        return [inputs]
    if isinstance(inputs, Mapping) or hasattr(inputs, "columns"):  # iterating would give the columns' names
        raise JobError("Expected a list of inputs, not a whole table. Pass one column, as in table['text'].")
    return inputs.to_pylist() if hasattr(inputs, "to_pylist") else list(inputs)
