"""What a dataset holds, in numbers: its classes, the sizes of its inputs, its duplicates and its words' coverage."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from ical_ray.config.job import Data
from ical_ray.data.dataset import PRESENT, SPLITS, Dataset
from ical_ray.data.image.images import size_of
from ical_ray.data.readers.times import format_time
from ical_ray.data.splits import Split
from ical_ray.data.text.tokens import TOKENIZERS, tokenize
from ical_ray.data.text.vectors import Vectors
from ical_ray.data.text.vocabulary import choose_vocabulary


@dataclass(frozen=True)
class Repeats:
    """The rows whose input another row has too. Each array holds ascending row numbers."""

    duplicates: np.ndarray  # rows that repeat an earlier one of their own split
    conflicts: np.ndarray  # (n, 2): for each input with several labels, its first row and the first that differs
    shared_with_train: dict[str, np.ndarray]  # the source's `val` and `test` rows that are also its training rows


def rows_in_path(dataset: Dataset, data: Data) -> np.ndarray:
    """Return the rows that come from neither `data.val_path` nor `data.test_path`."""
    elsewhere = [SPLITS.index(split) for split in ("val", "test") if getattr(data, f"{split}_path")]
    return np.flatnonzero(~np.isin(dataset.given_split, elsewhere))


def class_rows(dataset: Dataset, rows: np.ndarray) -> dict[str, int]:
    """Count these rows by class."""
    labels = dataset.labels[rows]
    if dataset.multi_label:
        counts = (labels == PRESENT).sum(axis=0)
    else:
        counts = np.bincount(labels, minlength=len(dataset.classes))
    return dict(zip(dataset.classes, counts.tolist(), strict=True))


def group_count(dataset: Dataset, rows: np.ndarray) -> int | None:
    """Count these rows' groups, as `data.group_column` gives them."""
    return None if dataset.groups is None else len(np.unique(dataset.groups[rows]))


def time_ranges(dataset: Dataset, split: Split) -> dict[str, list[str]] | None:
    """Return the oldest and the newest time of each split."""
    if dataset.times is None:
        return None
    times_by_split = {name: dataset.times[rows] for name, rows in vars(split).items()}
    return {name: [format_time(times.min()), format_time(times.max())] for name, times in times_by_split.items()}


def sizes(dataset: Dataset) -> dict[str, dict[str, int]]:
    """Return the spread of the texts' characters and words, or of the images' sides."""

    def measure_all(measure: Callable[[Any], tuple[int, int]]) -> np.ndarray:
        return np.concatenate([np.array(list(map(measure, batch))) for batch in dataset.batches()]).T

    if dataset.modality == "image":
        if dataset.image_shape:
            heights, widths, _ = dataset.image_shape
        else:
            widths, heights = measure_all(size_of)
        return {"width": spread(widths), "height": spread(heights)}
    characters, tokens = measure_all(lambda text: (len(text), len(TOKENIZERS[dataset.tokenizer](text))))
    return {"characters": spread(characters), "tokens": spread(tokens)}


def repeats(dataset: Dataset) -> Repeats:
    """Find the rows whose input another row has too."""
    _, first_rows, group_of = np.unique(dataset.identities, return_index=True, return_inverse=True)
    _, first_in_each_split = np.unique(group_of * len(SPLITS) + dataset.given_split, return_index=True)
    is_duplicate = np.ones(len(group_of), dtype=bool)
    is_duplicate[first_in_each_split] = False

    in_training = np.zeros(len(first_rows), dtype=bool)
    in_training[group_of[dataset.rows_in("train")]] = True
    held_out = {split: dataset.rows_in(split) for split in ("val", "test")}
    shared = {split: rows[in_training[group_of[rows]]] for split, rows in held_out.items()}
    return Repeats(np.flatnonzero(is_duplicate), _conflicts(dataset, first_rows[group_of]), shared)


def _conflicts(dataset: Dataset, original_of: np.ndarray) -> np.ndarray:
    """Return `Repeats.conflicts`, given for each row the first row that has the same input."""
    copies = np.flatnonzero(original_of != np.arange(len(original_of)))
    differs = dataset.labels[copies] != dataset.labels[original_of[copies]]
    if dataset.multi_label:
        differs = differs.any(axis=1)
    differing = copies[differs]
    _, first_of_each_input = np.unique(original_of[differing], return_index=True)
    first_differing = np.sort(differing[first_of_each_input])
    return np.column_stack([original_of[first_differing], first_differing])


def vector_coverage(dataset: Dataset, rows: np.ndarray, max_tokens: int, vectors: Vectors) -> dict[str, float] | None:
    """Return the shares of these rows' `words` and `tokens` that have a vector."""
    counts = Counter[str]()
    for texts in dataset.batches(rows):
        counts.update(chain.from_iterable(tokenize(texts, dataset.tokenizer, max_tokens)))
    return choose_vocabulary(list(counts), np.array(list(counts.values()), dtype=np.int64), vectors).coverage


def spread(values: Any) -> dict[str, int]:
    """Return the values' minimum, median, 95th percentile and maximum."""
    figures = np.percentile(values, [0, 50, 95, 100], method="nearest")
    return dict(zip(("min", "median", "p95", "max"), map(int, figures), strict=True))
