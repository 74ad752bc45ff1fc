"""Where each row of users' data lies, so that a message can name it and any machine can read it again."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from ical_ray.data.readers.cells import loaded_images
from ical_ray.data.readers.image_root import ImageRoot
from ical_ray.data.text.normalise import hash64, text_in
from ical_ray.errors import JobError, at
from ical_ray.io.paths import Location
from ical_ray.io.tables.lines import read_lines
from ical_ray.io.tables.table import Table

Input = str | bytes  # a text, or an image file's content
FILES_IN_A_PIECE = 1024


class Piece(ABC):
    """What one task reads from start to end. Its rows have rising numbers."""

    @abstractmethod
    def place(self, number: int) -> str: ...

    @abstractmethod
    def read(self, numbers: np.ndarray) -> Iterator[Input | JobError]: ...


@dataclass(frozen=True)
class Column(Piece):
    table: Table
    name: str
    of_images: bool
    image_root: ImageRoot | None = None

    def place(self, number: int) -> str:
        return self.table.place(number)

    def read(self, numbers: np.ndarray) -> Iterator[Input | JobError]:
        for batch in self.table.batches():
            there, numbers = np.split(numbers, [np.searchsorted(numbers, batch.numbers[-1], "right")])
            places = np.searchsorted(batch.numbers, there)
            column = batch.cells(self.name) if len(places) else []  # Arrow's `take` knows no string views
            cells = [column[place] for place in places]
            yield from self.images(cells, check=False) if self.of_images else map(text_in, cells)
            if not len(numbers):
                return

    def images(self, cells: Sequence[Any], check: bool = True) -> Iterator[bytes | JobError]:
        """The content of the image that each cell holds or names, or what is wrong with it."""
        if self.image_root:
            cells = [self.image_root.find(cell, self.table.file) for cell in cells]
        return loaded_images(cells, self.table.file, check)


@dataclass(frozen=True)
class TextFiles(Piece):
    files: Sequence[Location]
    encoding: str | None

    def place(self, number: int) -> str:
        return str(self.files[number])

    def read(self, numbers: np.ndarray) -> Iterator[Input | JobError]:
        with ThreadPoolExecutor() as pool:
            yield from pool.map(self._text, [self.files[number] for number in numbers])

    def _text(self, file: Location) -> str:
        return at(str(file), text_in, "".join(read_lines(file, self.encoding)))


@dataclass(frozen=True)
class ImageFiles(Piece):
    files: Sequence[Location]

    def place(self, number: int) -> str:
        return str(self.files[number])

    def read(self, numbers: np.ndarray) -> Iterator[Input | JobError]:
        return loaded_images([self.files[number] for number in numbers], self.files[0], check=False)


@dataclass(frozen=True)
class Extract:
    """Some rows of one piece, with the hashes that their inputs had when the job was planned."""

    piece: Piece
    rows: np.ndarray
    numbers: np.ndarray
    hashes: np.ndarray

    def inputs(self) -> Iterator[Input]:
        items = self.piece.read(self.numbers)
        for number, expected in zip(self.numbers, self.hashes, strict=True):
            if isinstance(item := next(items, None), JobError):
                raise item
            if item is None or hash64([item])[0] != expected:
                place = self.piece.place(int(number))
                raise JobError(f"{place} has changed since the command began. Repeat it once the data is still.")
            yield item


@dataclass(frozen=True)
class Origins:
    pieces: Sequence[Piece]
    piece: np.ndarray  # (N,) indices into `pieces`. Within a split, a piece's rows are consecutive.
    number: np.ndarray  # (N,) within the piece

    def place(self, row: int) -> str:
        return self.pieces[self.piece[row]].place(int(self.number[row]))

    def extracts(self, rows: np.ndarray, hashes: np.ndarray) -> Iterator[Extract]:
        """`rows` must rise."""
        pieces, numbers = self.piece[rows], self.number[rows]
        # A table with a column of splits is read from its start again for each of them.
        starts_anew = (pieces[1:] != pieces[:-1]) | (numbers[1:] <= numbers[:-1])
        for own in np.split(rows, 1 + np.flatnonzero(starts_anew)):
            if len(own):
                yield Extract(self.pieces[self.piece[own[0]]], own, self.number[own], hashes[own])
