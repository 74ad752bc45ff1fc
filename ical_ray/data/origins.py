"""Where each row of users' data lies, so that a message can name it and any machine can read it again."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ical_ray.data.cells import loaded_images
from ical_ray.data.locations import Location
from ical_ray.data.tables.table import Table
from ical_ray.data.texts import hash64, text_in
from ical_ray.errors import JobError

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

    def place(self, number: int) -> str:
        return self.table.place(number)

    def read(self, numbers: np.ndarray) -> Iterator[Input | JobError]:
        for batch in self.table.batches():
            there, numbers = np.split(numbers, [np.searchsorted(numbers, batch.numbers[-1], "right")])
            places = np.searchsorted(batch.numbers, there)
            column = batch.cells(self.name) if len(places) else []  # Arrow's `take` knows no string views
            cells = [column[place] for place in places]
            yield from loaded_images(cells, self.table.file, check=False) if self.of_images else map(text_in, cells)
            if not len(numbers):
                return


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
    piece: np.ndarray  # (N,) indices into `pieces`. A piece's rows are consecutive.
    number: np.ndarray  # (N,) within the piece

    def place(self, row: int) -> str:
        return self.pieces[self.piece[row]].place(int(self.number[row]))

    def extracts(self, rows: np.ndarray, hashes: np.ndarray) -> Iterator[Extract]:
        """`rows` must rise."""
        for own in np.split(rows, 1 + np.flatnonzero(np.diff(self.piece[rows]))):
            if len(own):
                yield Extract(self.pieces[self.piece[own[0]]], own, self.number[own], hashes[own])
