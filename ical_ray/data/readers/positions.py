"""Where users find a dataset's rows in their own files."""

from typing import Any, NamedTuple

import numpy as np

from ical_ray.data.dataset import Dataset
from ical_ray.data.readers.origins import ImageFiles, TableColumns, TextFiles


class Position(NamedTuple):
    row: int  # from 0: in its table, as pandas counts rows; or else in the dataset
    file: str | None  # None for a built-in dataset
    image: str | None = None  # the name of its image, if it has one


def positions_of(dataset: Dataset, rows: np.ndarray) -> dict[int, Position]:
    """Return the position of each of these rows, by row. It may read whole files."""
    if not dataset.origins:
        return {row: Position(row, None) for row in rows.tolist()}
    positions: dict[int, Position] = {}
    for extract in dataset.extracts(np.sort(rows)):
        piece = extract.piece
        if isinstance(piece, TableColumns):
            found = _in_table(piece, extract.numbers)
        else:
            assert isinstance(piece, ImageFiles | TextFiles)
            files = [piece.place(number) for number in extract.numbers]
            found = [Position(row, file, file) for row, file in zip(extract.rows.tolist(), files, strict=True)]
        positions |= dict(zip(extract.rows.tolist(), found, strict=True))
    return positions


def _in_table(piece: TableColumns, numbers: np.ndarray) -> list[Position]:
    names: dict[int, str | None] = dict.fromkeys(numbers.tolist())
    if piece.holds_images:
        for batch in piece.table.batches():
            cells = zip(batch.numbers, batch.cells(piece.names[0]), strict=True)
            names |= {number: _name_in(cell) for number, cell in cells if number in names}
    rows = piece.table.positions(numbers)
    return [Position(row, str(piece.table.file), name) for row, name in zip(rows, names.values(), strict=True)]


def _name_in(cell: Any) -> str | None:
    """Return the path in a cell of images. Hugging Face stores one beside the bytes."""
    name = cell.get("path") if isinstance(cell, dict) else cell
    return None if name is None or isinstance(name, bytes) else str(name)
