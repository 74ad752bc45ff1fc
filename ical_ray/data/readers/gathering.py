"""Keeps a few numbers for each row that is read, and the inputs themselves only while they are small."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ical_ray.data.dataset import Dataset, Modality, as_inputs, digests_of, given_split_of
from ical_ray.data.readers.cells import SKIPPING, loaded_images
from ical_ray.data.readers.origins import FILES_IN_A_PIECE, ImageFiles, Input, Origins, Piece
from ical_ray.data.readers.pages import FurtherPages, has_further_pages
from ical_ray.errors import JobError
from ical_ray.io.batches import in_batches
from ical_ray.io.paths import Location

# `serial` counts all rows as they come, and `label` is a place in `Gatherer.labels`.
RECORD = np.dtype(
    [
        *((name, "u4") for name in ("serial", "piece", "number", "label")),
        *((name, "u8") for name in ("hash", "identity")),
        *((name, "?") for name in ("unreadable", "empty")),
    ]
)


class Row(NamedTuple):
    input: Input | JobError  # the last is a bad image that is to be skipped
    label: Any  # hashable
    number: int


class Gatherer:
    def __init__(self, most_bytes: float) -> None:
        self.most_bytes, self.input_bytes, self.rows = most_bytes, 0, 0
        self.pieces: list[Piece] = []
        self.labels: dict[Any, int] = {}
        self.inputs: list[pa.Array] = []
        self.further_pages = FurtherPages()

    def gather(self, piece: Piece, modality: Modality, rows: Iterable[Row]) -> Iterator[np.ndarray]:
        """A `RECORD` for each row, in batches."""
        self.pieces.append(piece)
        for batch in in_batches(rows, lambda row: 0 if isinstance(row.input, JobError) else len(row.input)):
            inputs = [b"" if isinstance(row.input, JobError) else row.input for row in batch]
            for row in batch:
                if isinstance(row.input, bytes) and has_further_pages(row.input):
                    self.further_pages.add(piece.place(row.number))
            records = np.empty(len(batch), RECORD)
            records["serial"], records["piece"] = self.rows + np.arange(len(batch)), len(self.pieces) - 1
            records["number"] = [row.number for row in batch]
            records["label"] = [self.labels.setdefault(row.label, len(self.labels)) for row in batch]
            records["hash"], records["identity"] = digests_of(modality, inputs)
            records["unreadable"] = [isinstance(row.input, JobError) for row in batch]
            records["empty"] = [not item for item in inputs]
            self.inputs.append(array := as_inputs(modality, inputs))
            self.rows, self.input_bytes = self.rows + len(batch), self.input_bytes + array.nbytes
            if self.input_bytes > self.most_bytes:
                self.inputs.clear()
            yield records

    def gather_images(self, files: Sequence[Location], labels: Iterable[Any], skip_bad: bool) -> Iterator[np.ndarray]:
        def rows(own: Sequence[Location]) -> Iterator[Row]:
            for number, image in enumerate(loaded_images(own, own[0])):
                if isinstance(image, JobError) and not skip_bad:
                    raise JobError(f"{image} {SKIPPING}")
                yield Row(image, next(remaining), number)

        remaining = iter(labels)
        for start in range(0, len(files), FILES_IN_A_PIECE):
            own = files[start : start + FILES_IN_A_PIECE]
            yield from self.gather(ImageFiles(own), "image", rows(own))

    def place(self, record: np.void) -> str:
        return self.pieces[record["piece"]].place(int(record["number"]))

    def dataset(
        self,
        modality: Modality,
        splits: Mapping[str, np.ndarray],
        labels: np.ndarray,
        classes: list[str],
        **settings: Any,
    ) -> Dataset:
        """`labels` holds what each of `self.labels` stands for, as a row of `Dataset.labels`."""

        def column(name: str) -> np.ndarray:
            return np.concatenate([records[name] for records in splits.values()])

        self.further_pages.warn()
        return Dataset(
            modality,
            pa.chunked_array(self.inputs).take(column("serial")).combine_chunks() if self.inputs else None,
            labels[column("label")],
            classes,
            given_split_of({split: len(records) for split, records in splits.items()}),
            column("hash"),
            column("identity"),
            self.input_bytes,
            origins=Origins(self.pieces, column("piece"), column("number")),
            **settings,
        )


def joined(batches: Iterable[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.empty(0, RECORD), *batches])
