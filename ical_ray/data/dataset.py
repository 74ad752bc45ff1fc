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
from ical_ray.data.groups import joined_groups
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
# In multi-label data, each class is one of these in each row. `UNSURE` is VOC's "difficult": the
# class is trained as absent there, and the row is left out of that class's scores.
PRESENT = 1
ABSENT = 0
UNSURE = -1


@dataclass(frozen=True)
class Dataset:
    """All rows of all splits: their inputs, their labels, and where they came from."""

    modality: Modality
    inputs: pa.Array | None  # None if they are too large to hold, and are read from their `origins` when needed
    labels: np.ndarray  # (N,) indices into `classes`; or if multi-label (N, K), of PRESENT, ABSENT and UNSURE
    classes: list[str]
    given_split: np.ndarray  # (N,) indices into SPLITS: where the source put each row
    hashes: np.ndarray  # (N,) uint64 of the inputs, by which predictions can be matched to rows without holding them
    identities: np.ndarray  # (N,) uint64, equal for the same image file, or the same text but for case and spacing
    input_bytes: int
    tokenizer: str = "words"
    image_shape: tuple[int, int, int] | None = None  # height, width and channels, where all images have the same
    repeats_may_cross_splits: bool = False  # as they do in the papers' experiments
    has_trainval: bool = False  # the source also lists its validation rows for training, as VOC's trainval.txt does
    map_method: MapMethod = "all-points"
    inferred_keys: Mapping[str, Any] = field(default_factory=dict)
    origins: "Origins | None" = None  # for users' own files
    ids: pa.Array | None = None  # (N,) texts, from `data.id_column`
    # (N,) uint64, from `data.group_column`. A row with an empty cell has its identity here.
    groups: np.ndarray | None = None
    times: np.ndarray | None = None  # (N,) datetime64 or float64, from `data.time_column`

    @classmethod
    def of(cls, modality: Modality, splits: Mapping[str, Rows], **settings: Any) -> "Dataset":
        """Build a single-label dataset from each split's inputs and label names."""
        items = [item for split_items, _ in splits.values() for item in split_items]
        names = [name for _, split_names in splits.values() for name in split_names]
        class_numbers = numbers_of(set(names))
        inputs = as_inputs(modality, items)
        hashes, identities = digests_of(modality, items)
        return cls(
            modality=modality,
            inputs=inputs,
            labels=np.array([class_numbers[name] for name in names], dtype=np.int64),
            classes=list(class_numbers),
            given_split=given_split_of({split: len(split_names) for split, (_, split_names) in splits.items()}),
            hashes=hashes,
            identities=identities,
            input_bytes=inputs.nbytes,
            **settings,
        )

    @property
    def multi_label(self) -> bool:
        return self.labels.ndim == 2

    def rows_in(self, split: str) -> np.ndarray:
        """Return the rows that the source put in this split."""
        return np.flatnonzero(self.given_split == SPLITS.index(split))

    def place(self, row: int) -> str:
        """Name a row for a message, by its file and line where those are known."""
        return self.origins.place(row) if self.origins else f"row {row + 1}"

    def id_of(self, row: int) -> str:
        """Name a row for a report or an audit, by its cell in `data.id_column` or else by its place."""
        cell = None if self.ids is None else self.ids[row].as_py()
        return cell or self.place(row)

    def extracts(self, rows: np.ndarray) -> Iterator["Extract"]:
        assert self.origins
        return self.origins.extracts(rows, self.hashes)

    def batches(self, rows: np.ndarray | None = None) -> Iterator[list[Any]]:
        """Yield, in batches, the inputs of these ascending rows, or else of all."""
        rows = np.arange(len(self.labels)) if rows is None else rows
        if self.inputs is None:
            return in_batches((item for extract in self.extracts(rows) for item in extract.inputs()), len)
        starts = range(0, len(rows), BATCH_ROWS)
        return (self.inputs.take(rows[start : start + BATCH_ROWS]).to_pylist() for start in starts)

    def inputs_of(self, rows: Sequence[int]) -> dict[int, Any]:
        """Return the inputs of a few rows, by row. Each call may read whole files."""
        wanted = np.unique(np.array(rows, dtype=np.int64))
        items = (item for batch in self.batches(wanted) for item in batch)
        return dict(zip(wanted.tolist(), items, strict=True))

    @cached_property
    def linked_rows(self) -> np.ndarray:
        """An id for each row, which it shares with its copies and with the rows of its group."""
        return self.identities if self.groups is None else joined_groups(self.groups, self.identities)

    @cached_property
    def fingerprint(self) -> str:
        """A hash that changes with any input, label, order, given split, group or time, and with nothing else."""
        digest = hashlib.sha256()
        for array in self.hashes, self.labels, self.given_split:
            for start in range(0, len(array), BATCH_ROWS):
                digest.update(array[start : start + BATCH_ROWS].astype("<u8").tobytes())
        digest.update(json.dumps(self.classes).encode())
        for name, values in ("groups", self.groups), ("times", self.times):
            if values is not None:
                digest.update(name.encode() + values.view(np.uint64).astype("<u8").tobytes())
        return digest.hexdigest()


def as_inputs(modality: Modality, items: Sequence[Any]) -> pa.Array:
    return pa.array(items, pa.large_string() if modality == "text" else pa.large_binary())


def digests_of(modality: Modality, items: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
    """Return the inputs' hashes and identities. Run folders store both, so neither may change."""
    hashes = hash64(items)
    if modality == "image":
        return hashes, hashes
    return hashes, hash64([folded(text) for text in items])


def given_split_of(sizes: Mapping[str, int]) -> np.ndarray:
    """Return each row's index into SPLITS, for consecutive splits of these sizes."""
    indices = np.array([SPLITS.index(split) for split in sizes], dtype=np.int8)
    return np.repeat(indices, list(sizes.values()))


def numbers_of(names: set[str]) -> dict[str, int]:
    """Number the classes in the order of their names."""
    if len(names) > MAX_CLASSES:
        raise JobError(
            f"The labels name {len(names):,} classes, and the limit is {MAX_CLASSES:,}. Check data.label_column."
        )
    return {name: number for number, name in enumerate(sorted(names))}


def numbered_sets(sets: Sequence[Mapping[str, int]]) -> tuple[np.ndarray, list[str]]:
    """Return the multi-label matrix (N, K) for each row's labels, and the classes' names."""
    numbers = numbers_of(set().union(*sets))
    labels = np.full((len(sets), len(numbers)), ABSENT, dtype=np.int8)
    for row, row_labels in zip(labels, sets, strict=True):
        row[[numbers[name] for name in row_labels]] = list(row_labels.values())
    return labels, list(numbers)
