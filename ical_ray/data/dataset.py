"""Labelled rows as they were read, whatever they were read from."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pyarrow as pa

from ical_ray.config.limits import MAX_CLASSES
from ical_ray.data.text.normalise import folded, hash64
from ical_ray.errors import JobError
from ical_ray.io.batches import BATCH_ROWS, in_batches
from ical_ray.metrics.average_precision import MapMethod

if TYPE_CHECKING:  # a served model imports this module, and has no pins for the readers' libraries
    from ical_ray.data.readers.origins import Extract, Origins

Modality = Literal["text", "image"]
SPLITS: tuple[str, ...] = ("train", "val", "test")
# The inputs and label names of one split. An input is a text, or the bytes of an image file.
Rows = tuple[Sequence[str] | Sequence[bytes], Sequence[str]]
# Where a row may have any number of labels, each class is one of these in it. `UNSURE` is VOC's "difficult": the
# class is trained as absent there, and the row is left out of that class's scores.
PRESENT, ABSENT, UNSURE = 1, 0, -1


@dataclass(frozen=True)
class Dataset:
    modality: Modality
    inputs: pa.Array | None  # None if they are too large to hold, and are read from their `origins` when needed
    labels: np.ndarray  # (N,) indices into `classes`; or for label sets (N, K), of PRESENT, ABSENT and UNSURE
    classes: list[str]
    given_split: np.ndarray  # (N,) indices into SPLITS: where the source put each row
    hashes: np.ndarray  # (N,) uint64 of the inputs, by which predictions can be matched to rows without holding them
    identities: np.ndarray  # (N,) uint64, equal for the same image file, or the same text but for case and spacing
    input_bytes: int
    tokenizer: str = "words"
    image_shape: tuple[int, int, int] | None = None  # height, width and channels, where all images have the same
    repeats_may_cross_splits: bool = False  # as they do in the papers' experiments
    map_method: MapMethod = "all-points"
    inferred_keys: Mapping[str, Any] = field(default_factory=dict)
    origins: "Origins | None" = None  # for users' own files

    @classmethod
    def of(cls, modality: Modality, splits: Mapping[str, Rows], **settings: Any) -> "Dataset":
        names = [label for _, labels in splits.values() for label in labels]
        items, numbers = [item for items, _ in splits.values() for item in items], numbers_of(set(names))
        labels, inputs = np.array([numbers[name] for name in names], dtype=np.int64), as_inputs(modality, items)
        given_split = given_split_of({split: len(labels) for split, (_, labels) in splits.items()})
        return cls(
            modality,
            inputs,
            labels,
            list(numbers),
            given_split,
            *digests_of(modality, items),
            inputs.nbytes,
            **settings,
        )

    @property
    def multi_label(self) -> bool:
        return self.labels.ndim == 2

    def rows_in(self, split: str) -> np.ndarray:
        return np.flatnonzero(self.given_split == SPLITS.index(split))

    def place(self, row: int) -> str:
        return self.origins.place(row) if self.origins else f"row {row + 1}"

    def extracts(self, rows: np.ndarray) -> Iterator["Extract"]:
        assert self.origins
        return self.origins.extracts(rows, self.hashes)

    def batches(self, rows: np.ndarray | None = None) -> Iterator[list[Any]]:
        """The inputs of these rows, which must rise, or else of all."""
        rows = np.arange(len(self.labels)) if rows is None else rows
        if self.inputs is None:
            return in_batches((item for extract in self.extracts(rows) for item in extract.inputs()), len)
        return (self.inputs.take(rows[at : at + BATCH_ROWS]).to_pylist() for at in range(0, len(rows), BATCH_ROWS))

    def inputs_of(self, rows: Sequence[int]) -> dict[int, Any]:
        """For a few rows. Each call may read whole files."""
        wanted = np.unique(np.array(rows, dtype=np.int64))
        return dict(zip(wanted.tolist(), (item for batch in self.batches(wanted) for item in batch), strict=True))

    @cached_property
    def fingerprint(self) -> str:
        """Changes with any input, label, order or given split, and with nothing else about the files."""
        digest = hashlib.sha256()
        for array in self.hashes, self.labels, self.given_split:
            for start in range(0, len(array), BATCH_ROWS):
                digest.update(array[start : start + BATCH_ROWS].astype("<u8").tobytes())
        digest.update(json.dumps(self.classes).encode())
        return digest.hexdigest()


def as_inputs(modality: Modality, items: Sequence[Any]) -> pa.Array:
    return pa.array(items, pa.large_string() if modality == "text" else pa.large_binary())


def digests_of(modality: Modality, items: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
    """Hashes and identities. Run folders store both, so neither may change."""
    hashes = hash64(items)
    return hashes, hashes if modality == "image" else hash64(list(map(folded, items)))


def given_split_of(sizes: Mapping[str, int]) -> np.ndarray:
    return np.repeat(np.array([SPLITS.index(split) for split in sizes], dtype=np.int8), list(sizes.values()))


def numbers_of(names: set[str]) -> dict[str, int]:
    if len(names) > MAX_CLASSES:
        raise JobError(
            f"The labels name {len(names):,} classes, and the limit is {MAX_CLASSES:,}. Check data.label_column."
        )
    return {name: number for number, name in enumerate(sorted(names))}


def numbered_sets(sets: Sequence[Mapping[str, int]]) -> tuple[np.ndarray, list[str]]:
    """A row (K,) for each label set, and the classes."""
    numbers = numbers_of(set().union(*sets))
    labels = np.full((len(sets), len(numbers)), ABSENT, dtype=np.int8)
    for row, own in zip(labels, sets, strict=True):
        row[[numbers[name] for name in own]] = list(own.values())
    return labels, list(numbers)
