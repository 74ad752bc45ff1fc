"""Keeps a few numbers for each row that is read, and the inputs themselves only while they are small."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ical_ray.data.dataset import Dataset, Modality, as_inputs, digests_of, given_split_of
from ical_ray.data.readers.cells import BAD_IMAGE_ADVICE, loaded_images
from ical_ray.data.readers.origins import FILES_PER_PIECE, ImageFiles, Input, Origins, Piece
from ical_ray.data.readers.pages import FurtherPages, has_further_pages
from ical_ray.errors import JobError
from ical_ray.io.batches import in_batches
from ical_ray.io.paths import Location

# What is kept of each row.
RECORD = np.dtype(
    [
        ("serial", "u4"),  # counts all rows in the order in which they are read
        ("piece", "u4"),  # an index into `Gatherer.pieces`
        ("number", "u4"),  # within the piece
        ("label", "u4"),  # a value of `Gatherer.label_ids`
        ("hash", "u8"),  # as in `Dataset.hashes`
        ("identity", "u8"),  # as in `Dataset.identities`
        ("unreadable", "?"),
        ("empty", "?"),
    ]
)


class Row(NamedTuple):
    input: Input | JobError  # the last is a bad image that is to be skipped
    label: Any  # hashable
    number: int


class Gatherer:
    """Turns rows into `RECORD`s as they are read, and holds their inputs until those pass `max_bytes`."""

    def __init__(self, max_bytes: float) -> None:
        self.max_bytes = max_bytes
        self.input_bytes = 0
        self.row_count = 0
        self.pieces: list[Piece] = []
        self.label_ids: dict[Any, int] = {}  # each distinct raw label, numbered as it is first seen
        self.inputs: list[pa.Array] = []
        self.further_pages = FurtherPages()

    def gather(self, piece: Piece, modality: Modality, rows: Iterable[Row]) -> Iterator[np.ndarray]:
        """Yield a `RECORD` for each row of a piece, in batches."""
        self.pieces.append(piece)
        for batch in in_batches(rows, lambda row: 0 if isinstance(row.input, JobError) else len(row.input)):
            inputs = [b"" if isinstance(row.input, JobError) else row.input for row in batch]
            for row in batch:
                if isinstance(row.input, bytes) and has_further_pages(row.input):
                    self.further_pages.add(piece.place(row.number))

            records = np.empty(len(batch), RECORD)
            records["serial"] = self.row_count + np.arange(len(batch))
            records["piece"] = len(self.pieces) - 1
            records["number"] = [row.number for row in batch]
            records["label"] = [self.label_ids.setdefault(row.label, len(self.label_ids)) for row in batch]
            records["hash"], records["identity"] = digests_of(modality, inputs)
            records["unreadable"] = [isinstance(row.input, JobError) for row in batch]
            records["empty"] = [not item for item in inputs]

            array = as_inputs(modality, inputs)
            self.inputs.append(array)
            self.row_count += len(batch)
            self.input_bytes += array.nbytes
            if self.input_bytes > self.max_bytes:  # they will be read again from their origins
                self.inputs.clear()
            yield records

    def gather_images(self, files: Sequence[Location], labels: Iterable[Any], skip_bad: bool) -> Iterator[np.ndarray]:
        """Load image files, and yield a `RECORD` for each, in batches."""
        remaining_labels = iter(labels)

        def rows(piece_files: Sequence[Location]) -> Iterator[Row]:
            for number, image in enumerate(loaded_images(piece_files, piece_files[0])):
                if isinstance(image, JobError) and not skip_bad:
                    raise JobError(f"{image} {BAD_IMAGE_ADVICE}")
                yield Row(image, next(remaining_labels), number)

        for start in range(0, len(files), FILES_PER_PIECE):
            piece_files = files[start : start + FILES_PER_PIECE]
            yield from self.gather(ImageFiles(piece_files), "image", rows(piece_files))

    def place(self, record: np.void) -> str:
        """Return where a record's row is, as a message names it."""
        return self.pieces[record["piece"]].place(int(record["number"]))

    def build_dataset(
        self,
        modality: Modality,
        splits: Mapping[str, np.ndarray],
        targets: np.ndarray,
        classes: list[str],
        **settings: Any,
    ) -> Dataset:
        """Return the dataset of these records. `targets` holds a row of `Dataset.labels` for each of `label_ids`."""

        def column(name: str) -> np.ndarray:
            return np.concatenate([records[name] for records in splits.values()])

        self.further_pages.warn()
        inputs = pa.chunked_array(self.inputs).take(column("serial")).combine_chunks() if self.inputs else None
        return Dataset(
            modality,
            inputs,
            targets[column("label")],
            classes,
            given_split_of({split: len(records) for split, records in splits.items()}),
            column("hash"),
            column("identity"),
            self.input_bytes,
            origins=Origins(self.pieces, column("piece"), column("number")),
            **settings,
        )


def concat_records(batches: Iterable[np.ndarray]) -> np.ndarray:
    """Concatenate batches of `RECORD`s, of which there may be none."""
    return np.concatenate([np.empty(0, RECORD), *batches])
