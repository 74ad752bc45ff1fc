"""Labelled rows as they were read, whatever they were read from."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from ical_ray.analysis.average_precision import MapMethod
from ical_ray.config.limits import MAX_CLASSES
from ical_ray.data.texts import folded
from ical_ray.errors import JobError

Modality = Literal["text", "image"]
SPLITS: tuple[str, ...] = ("train", "val", "test")
# The inputs and label names of one split. An input is a text, or the bytes of an image file.
Rows = tuple[Sequence[str] | Sequence[bytes], Sequence[str]]
# Where a row may have any number of labels, each class is one of these in it. `UNSURE` is VOC's "difficult": the
# class is trained as absent there, and the row is left out of that class's scores.
PRESENT, ABSENT, UNSURE = 1, 0, -1
LabelSets = tuple[Sequence[str] | Sequence[bytes], Sequence[Mapping[str, int]]]


@dataclass(frozen=True)
class Corpus:
    modality: Modality
    inputs: pa.Array
    labels: np.ndarray  # (N,) indices into `classes`; or for label sets (N, K), of PRESENT, ABSENT and UNSURE
    classes: list[str]
    given_split: np.ndarray  # (N,) indices into SPLITS: where the source put each row
    tokenizer: str = "words"
    image_shape: tuple[int, int, int] | None = None  # height, width and channels, where all images have the same
    repeats_may_cross_splits: bool = False  # as they do in the papers' experiments
    map_method: MapMethod = "all-points"
    inferred_keys: Mapping[str, str] = field(default_factory=dict)
    places: pa.Array = None  # each row's file and line, for users' own tables and class folders

    @classmethod
    def of(cls, modality: Modality, splits: Mapping[str, Rows], **settings: Any) -> "Corpus":
        names = [label for _, labels in splits.values() for label in labels]
        numbers = _numbered(set(names))
        labels = np.array([numbers[name] for name in names], dtype=np.int64)
        return cls._joined(modality, splits, labels, list(numbers), settings)

    @classmethod
    def of_sets(cls, modality: Modality, splits: Mapping[str, LabelSets], **settings: Any) -> "Corpus":
        sets = [labels for _, own in splits.values() for labels in own]
        numbers = _numbered(set().union(*sets))
        labels = np.full((len(sets), len(numbers)), ABSENT, dtype=np.int8)
        for row, own in zip(labels, sets, strict=True):
            row[[numbers[name] for name in own]] = list(own.values())
        return cls._joined(modality, splits, labels, list(numbers), settings)

    @classmethod
    def _joined(
        cls,
        modality: Modality,
        splits: Mapping[str, Rows | LabelSets],
        labels: np.ndarray,
        classes: list[str],
        settings: dict[str, Any],
    ) -> "Corpus":
        inputs = [item for items, _ in splits.values() for item in items]
        return cls(
            modality,
            pa.array(inputs, pa.large_string() if modality == "text" else pa.large_binary()),
            labels,
            classes,
            np.repeat([SPLITS.index(split) for split in splits], [len(labels) for _, labels in splits.values()]),
            **settings,
        )

    @property
    def multi_label(self) -> bool:
        return self.labels.ndim == 2

    def rows_in(self, split: str) -> np.ndarray:
        return np.flatnonzero(self.given_split == SPLITS.index(split))

    @cached_property
    def hashes(self) -> np.ndarray:
        """(N,) uint64: names each row by its input, so that predictions can be matched to rows without holding them."""
        return hash64(self.inputs.cast(pa.large_binary()).to_pylist())

    @cached_property
    def identities(self) -> np.ndarray:
        """(N,) uint64, equal for duplicates: the same image file, or the same text but for case and spacing."""
        if self.modality == "image":
            return self.hashes
        return hash64([folded(text).encode() for text in self.inputs.to_pylist()])

    def place(self, row: int) -> str:
        return f"row {row + 1}" if self.places is None else self.places[row].as_py()

    @cached_property
    def fingerprint(self) -> str:
        """Changes with any input, label, order or given split, and with nothing else about the files."""
        arrays = self.hashes, self.labels, self.given_split
        content = b"".join(array.astype("<u8").tobytes() for array in arrays) + json.dumps(self.classes).encode()
        return hashlib.sha256(content).hexdigest()


def _numbered(names: set[str]) -> dict[str, int]:
    if len(names) > MAX_CLASSES:
        raise JobError(
            f"The labels name {len(names):,} classes, and the limit is {MAX_CLASSES:,}. Check data.label_column."
        )
    return {name: number for number, name in enumerate(sorted(names))}


def hash64(items: Sequence[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(hashlib.blake2b(item, digest_size=8).digest() for item in items), dtype="<u8")
