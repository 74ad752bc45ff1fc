"""Reads the frame and the parameters that MLflow hands a model, so that each form of a request has the same answer.

An exported model holds a copy of this file, so it imports only the standard library.
"""

import base64
import re
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import Any

TOP_K = "top_k"
# No image file looks like this, but for a Netpbm file in plain text, which opens with `P1` to `P3` and a space.
_BASE64 = re.compile(rb"(?!P\d\s)[A-Za-z0-9+/\r\n]+[=\r\n]*")


class RequestError(ValueError):
    """A mistake in a request. The model passes it on as MLflow's invalid parameter, which a server answers with 400."""


def read_inputs(frame: Any, modality: str, text_columns: Sequence[str] | None) -> list[Any]:
    """Return an input for each row of a pandas frame: a text, a mapping of `text_columns`, or an image file's bytes."""
    if text_columns:
        return _read_rows(frame, text_columns)
    (cells,) = _columns_of(frame, [modality])
    read_cell = _read_text if modality == "text" else _read_image
    return _read_column(modality, cells, read_cell)


def read_top_k(params: Mapping[str, Any] | None) -> int | None:
    """Return the request's `top_k`, if it has one."""
    top_k = (params or {}).get(TOP_K)
    if top_k is None:
        return None
    if isinstance(top_k, bool) or not isinstance(top_k, Integral) or int(top_k) < 1:
        raise RequestError(f"{TOP_K} cannot be {top_k!r}: it should be a whole number, 1 or more.")
    return int(top_k)


def answers_frame(frame: Any, columns: Mapping[str, list[Any]]) -> Any:
    """Return a pandas frame of these columns of answers, with the index of the request's frame."""
    has_its_rows = all(len(cells) == len(frame) for cells in columns.values())  # not so if `_columns_of` unfolded it
    answers = type(frame)(columns, index=frame.index if has_its_rows else None)
    # pandas takes an empty column for floats, which would not select rows.
    return answers.astype({"accepted": bool}) if "accepted" in columns else answers


def _cells_of(column: Any) -> list[Any]:
    """Return a pandas column's cells, with None for each kind of missing value."""
    return [None if is_missing else cell for cell, is_missing in zip(column.tolist(), column.isna(), strict=True)]


def _read_column(name: str, cells: list[Any], read_cell: Callable[[Any], Any]) -> list[Any]:
    values = []
    for number, cell in enumerate(cells, 1):
        try:
            values.append(read_cell(cell))
        except RequestError as error:
            raise RequestError(f"Row {number}, column {name!r}: {error}") from None
    return values


def _columns_of(frame: Any, names: Sequence[str]) -> list[list[Any]]:
    """Return the cells of each of these columns."""
    columns = [_cells_of(frame[name]) for name in names]
    # MLflow makes one row of `{"subject": [...], "body": [...]}` if all that the lists hold is texts.
    if len(frame) == 1 and all(isinstance(cells[0], list) for cells in columns):
        columns = [cells[0] for cells in columns]
        if len(set(map(len, columns))) > 1:
            lengths = ", ".join(f"{name!r} has {len(cells)}" for name, cells in zip(names, columns, strict=True))
            raise RequestError(f"The columns differ in their number of cells: {lengths}. Give null for an empty cell.")
    return columns


def _read_rows(frame: Any, names: Sequence[str]) -> list[dict[str, Any]]:
    columns = _columns_of(frame, names)
    columns = [_read_column(name, cells, _read_joined_cell) for name, cells in zip(names, columns, strict=True)]
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def _read_text(cell: Any) -> str:
    if cell is None:
        raise RequestError(
            'This model reads texts, and was given null. Send "" for an empty text. In a CSV body, MLflow also reads '
            "an empty cell and words such as NA and None as null, so send those as JSON."
        )
    if not isinstance(cell, str):
        raise RequestError(f"This model reads texts, and was given {cell!r:.60} ({type(cell).__name__}).")
    return str(cell)


def _read_joined_cell(cell: Any) -> Any:
    # pandas turns 7 into 7.0 if another row has a null or a fraction there, and the two are different texts.
    if isinstance(cell, float) and cell.is_integer():
        raise RequestError(f"The number {cell:.0f} may have been written as {cell:.0f} or {cell}. Send it as a text.")
    return cell


def _read_image(cell: Any) -> bytes:
    """Return an image file's content. MLflow decodes the base64 of `dataframe_*` requests, and of no other form."""
    if not isinstance(cell, str | bytes | bytearray):
        given = "null" if cell is None else f"{cell!r:.60} ({type(cell).__name__})"
        raise RequestError(f"This model reads the content of image files, and was given {given}.")
    content = cell.encode(errors="replace") if isinstance(cell, str) else bytes(cell)
    if _BASE64.fullmatch(content):
        try:
            return base64.b64decode(content)
        except ValueError:
            raise RequestError("This is not the whole base64 of an image file. No path or URL is opened.") from None
    if isinstance(cell, str):
        raise RequestError("This text is not the base64 of an image file. No path or URL is opened.")
    return content
