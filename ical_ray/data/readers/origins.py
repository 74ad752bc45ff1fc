"""Where each row of users' data lies, so that a message can name it and any machine can read it again."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from ical_ray.data.readers.cells import loaded_images
from ical_ray.data.readers.image_root import ImageRoot
from ical_ray.data.text.joining import join_cells
from ical_ray.data.text.normalise import hash64, text_in
from ical_ray.errors import JobError, at
from ical_ray.io.paths import Location
from ical_ray.io.tables.lines import read_lines
from ical_ray.io.tables.table import Batch, Table

Input = str | bytes  # a text, or an image file's content
FILES_PER_PIECE = 1024


class Piece(ABC):
    """A table, or a group of files, that one task reads from start to end. Its rows have ascending numbers."""

    @abstractmethod
    def place(self, number: int) -> str:
        """Return where a row is, as a message names it."""

    @abstractmethod
    def read(self, numbers: np.ndarray) -> Iterator[Input | JobError]:
        """Yield the input of each of these rows, or the error that it caused. `numbers` must ascend."""


@dataclass(frozen=True)
class TableColumns(Piece):
    """The column of a table that holds its images, or the one or more that hold its texts."""

    table: Table
    names: Sequence[str]
    holds_images: bool
    image_root: ImageRoot | None = None

    def place(self, number: int) -> str:
        return self.table.place(number)

    def read(self, numbers: np.ndarray) -> Iterator[Input | JobError]:
        remaining = numbers
        for batch in self.table.batches():
            count_in_batch = np.searchsorted(remaining, batch.numbers[-1], "right")
            in_batch, remaining = np.split(remaining, [count_in_batch])
            indices = np.searchsorted(batch.numbers, in_batch)
            all_rows = self._cells_by_row(batch) if len(indices) else []  # Arrow's `take` knows no string views
            rows = [all_rows[index] for index in indices]
            if self.holds_images:
                yield from self.load_images([cell for (cell,) in rows], check=False)
            else:
                yield from (join_cells(self.names, cells) for cells in rows)
            if not len(remaining):
                return

    def texts(self, batch: Batch) -> Iterator[str]:
        """Yield the text of each row. An error names the row."""
        for number, cells in zip(batch.numbers, self._cells_by_row(batch), strict=True):
            yield at(self.place(number), join_cells, self.names, cells)

    def _cells_by_row(self, batch: Batch) -> list[tuple[Any, ...]]:
        return list(zip(*map(batch.cells, self.names), strict=True))

    def load_images(self, cells: Sequence[Any], check: bool = True) -> Iterator[bytes | JobError]:
        """Yield the content of the image that each cell holds or names, or the error that it caused."""
        if self.image_root:
            cells = [self.image_root.resolve(cell, self.table.file) for cell in cells]
        return loaded_images(cells, self.table.file, check)


@dataclass(frozen=True)
class TextFiles(Piece):
    """Files that are one text each. A row's number is its index in `files`."""

    files: Sequence[Location]
    encoding: str | None

    def place(self, number: int) -> str:
        return str(self.files[number])

    def read(self, numbers: np.ndarray) -> Iterator[Input | JobError]:
        with ThreadPoolExecutor() as pool:
            yield from pool.map(self._read_text, [self.files[number] for number in numbers])

    def _read_text(self, file: Location) -> str:
        content = "".join(read_lines(file, self.encoding))
        return at(str(file), text_in, content)


@dataclass(frozen=True)
class ImageFiles(Piece):
    """Files that are one image each. A row's number is its index in `files`."""

    files: Sequence[Location]

    def place(self, number: int) -> str:
        return str(self.files[number])

    def read(self, numbers: np.ndarray) -> Iterator[Input | JobError]:
        return loaded_images([self.files[number] for number in numbers], self.files[0], check=False)


@dataclass(frozen=True)
class Extract:
    """Some rows of one piece, with the hashes that their inputs had when the job was planned."""

    piece: Piece
    rows: np.ndarray  # in the dataset
    numbers: np.ndarray  # in the piece
    hashes: np.ndarray

    def inputs(self) -> Iterator[Input]:
        """Read the rows' inputs again, and raise `JobError` if one has changed."""
        items = self.piece.read(self.numbers)
        for number, expected_hash in zip(self.numbers, self.hashes, strict=True):
            item = next(items, None)
            if isinstance(item, JobError):
                raise item
            if item is None or hash64([item])[0] != expected_hash:
                place = self.piece.place(int(number))
                raise JobError(f"{place} has changed since the command began. Repeat it once the data is still.")
            yield item


@dataclass(frozen=True)
class Origins:
    """The piece, and the number within it, of each of a dataset's rows."""

    pieces: Sequence[Piece]
    piece: np.ndarray  # (N,) indices into `pieces`. Within a split, a piece's rows are consecutive.
    number: np.ndarray  # (N,) within the piece

    def place(self, row: int) -> str:
        return self.pieces[self.piece[row]].place(int(self.number[row]))

    def extracts(self, rows: np.ndarray, hashes: np.ndarray) -> Iterator[Extract]:
        """Divide ascending rows into extracts, each of which takes one pass over one piece."""
        pieces = self.piece[rows]
        numbers = self.number[rows]
        # A table with a column of splits is read from its start again for each of them.
        starts_anew = (pieces[1:] != pieces[:-1]) | (numbers[1:] <= numbers[:-1])
        for group in np.split(rows, 1 + np.flatnonzero(starts_anew)):
            if len(group):
                piece = self.pieces[self.piece[group[0]]]
                yield Extract(piece, group, self.number[group], hashes[group])
