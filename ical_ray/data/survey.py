"""What a dataset holds, in numbers: its classes, the sizes of its inputs, its duplicates and its words' coverage."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ical_ray.config.job import Data
from ical_ray.data.dataset import PRESENT, SPLITS, Dataset
from ical_ray.data.image.images import size_of
from ical_ray.data.text.tokens import TOKENIZERS, tokenize
from ical_ray.data.text.vectors import Vectors
from ical_ray.data.text.vocabulary import choose_vocabulary


@dataclass(frozen=True)
class Repeats:
    """Row numbers, rising."""

    duplicates: np.ndarray  # rows that repeat an earlier one of their own split
    conflicts: np.ndarray  # (n, 2): for each input with several labels, its first row and the first that differs
    shared_with_train: dict[str, np.ndarray]  # the source's `val` and `test` rows that are also its training rows


def rows_in_path(dataset: Dataset, data: Data) -> np.ndarray:
    """The rows that come from neither `data.val_path` nor `data.test_path`."""
    elsewhere = [SPLITS.index(split) for split in ("val", "test") if getattr(data, f"{split}_path")]
    return np.flatnonzero(~np.isin(dataset.given_split, elsewhere))


def class_rows(dataset: Dataset, rows: np.ndarray) -> dict[str, int]:
    labels = dataset.labels[rows]
    counts = (
        (labels == PRESENT).sum(axis=0) if dataset.multi_label else np.bincount(labels, minlength=len(dataset.classes))
    )
    return dict(zip(dataset.classes, counts.tolist(), strict=True))


def sizes(dataset: Dataset) -> dict[str, dict[str, int]]:
    """The spread of the texts' characters and words, or of the images' sides."""

    def measured(measure: Callable[[Any], tuple[int, int]]) -> np.ndarray:
        return np.concatenate([np.array(list(map(measure, batch))) for batch in dataset.batches()]).T

    if dataset.modality == "image":
        widths, heights = dataset.image_shape[1::-1] if dataset.image_shape else measured(size_of)
        return {"width": spread(widths), "height": spread(heights)}
    characters, tokens = measured(lambda text: (len(text), len(TOKENIZERS[dataset.tokenizer](text))))
    return {"characters": spread(characters), "tokens": spread(tokens)}


def repeats(dataset: Dataset) -> Repeats:
    """Finds the rows whose input another row has too."""
    _, first, group_of = np.unique(dataset.identities, return_index=True, return_inverse=True)
    is_duplicate = np.ones(len(group_of), dtype=bool)
    is_duplicate[np.unique(group_of * len(SPLITS) + dataset.given_split, return_index=True)[1]] = False

    copies = np.flatnonzero(first[group_of] != np.arange(len(group_of)))
    differs = dataset.labels[copies] != dataset.labels[first[group_of[copies]]]
    differing = copies[differs.any(axis=1) if dataset.multi_label else differs]
    differing = np.sort(differing[np.unique(group_of[differing], return_index=True)[1]])
    conflicts = np.column_stack([first[group_of[differing]], differing])

    in_training = np.zeros(len(first), dtype=bool)
    in_training[group_of[dataset.rows_in("train")]] = True
    held_out = {split: dataset.rows_in(split) for split in ("val", "test")}
    shared = {split: rows[in_training[group_of[rows]]] for split, rows in held_out.items()}
    return Repeats(np.flatnonzero(is_duplicate), conflicts, shared)


def vector_coverage(dataset: Dataset, rows: np.ndarray, max_tokens: int, vectors: Vectors) -> dict[str, float] | None:
    """The shares of these rows' `words` and `tokens` that have a vector."""
    counts = Counter[str]()
    for texts in dataset.batches(rows):
        counts.update(tokenize(texts, dataset.tokenizer, max_tokens).flatten().to_pylist())
    return choose_vocabulary(list(counts), np.array(list(counts.values()), dtype=np.int64), vectors).coverage


def spread(values: Any) -> dict[str, int]:
    figures = np.percentile(values, [0, 50, 95, 100], method="nearest")
    return dict(zip(("min", "median", "p95", "max"), map(int, figures), strict=True))
