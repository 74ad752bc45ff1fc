"""What a corpus holds, and what in it may mislead. Each such thing is logged as a warning."""

import logging
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from ical_ray.data.corpus import PRESENT, SPLITS, Corpus
from ical_ray.data.images import size_of
from ical_ray.data.tokens import TOKENIZERS
from ical_ray.errors import some

FEW_ROWS = 10
UNBALANCED = 10  # times as many rows in the largest class as in the smallest
log = logging.getLogger(__name__)


def class_rows(corpus: Corpus, rows: np.ndarray) -> dict[str, int]:
    labels = corpus.labels[rows]
    counts = (
        (labels == PRESENT).sum(axis=0) if corpus.multi_label else np.bincount(labels, minlength=len(corpus.classes))
    )
    return dict(zip(corpus.classes, counts.tolist(), strict=True))


def balance(classes: dict[str, int]) -> dict[str, int]:
    counts = list(classes.values()) or [0]
    if few := [
        f"{name!r} has {count}" for name, count in sorted(classes.items(), key=lambda item: item[1]) if count < FEW_ROWS
    ]:
        log.warning("%d of %d classes have too few rows to learn and score well: %s", len(few), len(classes), some(few))
    elif max(counts) > UNBALANCED * min(counts):
        log.warning(
            "The largest class has %.0f times the rows of the smallest. Watch each class's recall",
            max(counts) / min(counts),
        )
    return _spread(counts)


def sizes(corpus: Corpus, max_tokens: int | None) -> dict[str, dict[str, int]]:
    """`max_tokens` is where texts will be cut, if that is worth a warning."""

    def measured(measure: Callable[[Any], tuple[int, int]]) -> np.ndarray:
        return np.concatenate([np.array(list(map(measure, batch))) for batch in corpus.batches()]).T

    if corpus.modality == "image":
        widths, heights = corpus.image_shape[1::-1] if corpus.image_shape else measured(size_of)
        return {"width": _spread(widths), "height": _spread(heights)}
    characters, tokens = measured(lambda text: (len(text), len(TOKENIZERS[corpus.tokenizer](text))))
    if max_tokens and (share := (tokens > max_tokens).mean()) > 0.1:
        log.warning(
            "%.0f%% of the texts have more than %d tokens, and are cut there. Raise data.max_tokens",
            100 * share,
            max_tokens,
        )
    return {"characters": _spread(characters), "tokens": _spread(tokens)}


def repeats(corpus: Corpus) -> dict[str, Any]:
    """Rows that repeat one of their own split, inputs with more than one label, and held-out rows seen in training."""
    groups = defaultdict(list)
    _, group_of, counted = np.unique(corpus.identities, return_inverse=True, return_counts=True)
    for row in np.flatnonzero(counted[group_of] > 1).tolist():
        groups[group_of[row]].append(row)
    repeated, split_of = list(groups.values()), corpus.given_split
    seconds = [row for rows in repeated for row in np.delete(rows, np.unique(split_of[rows], return_index=True)[1])]
    conflicts = [rows for rows in repeated if (corpus.labels[rows] != corpus.labels[rows[0]]).any()]
    shared = {
        name: [row for rows in repeated if (split_of[rows] == 0).any() for row in rows if split_of[row] == number]
        for number, name in enumerate(SPLITS[1:], 1)
    }

    def places(rows: list[int]) -> str:
        return some([corpus.place(int(row)) for row in sorted(rows)[:3]], "; ", len(rows))

    if seconds:
        log.warning("%s rows are duplicates of earlier ones: %s", f"{len(seconds):,}", places(seconds))
    if conflicts:
        first, other = next(
            (conflicts[0][0], row)
            for row in conflicts[0]
            if np.any(corpus.labels[row] != corpus.labels[conflicts[0][0]])
        )
        log.warning(
            "%s %ss have conflicting labels, as %s at %s and %s at %s",
            f"{len(conflicts):,}",
            corpus.modality,
            _label(corpus, first),
            corpus.place(first),
            _label(corpus, other),
            corpus.place(other),
        )
    for name, rows in shared.items():
        if rows:
            word = "validation" if name == "val" else name
            log.warning(
                "%s %s rows are also training rows, which flatters their score: %s",
                f"{len(rows):,}",
                word,
                places(rows),
            )
    counts = {name: len(rows) for name, rows in shared.items()}
    return {"duplicates": len(seconds), "conflicts": len(conflicts), "shared_with_train": counts}


def _label(corpus: Corpus, row: int) -> str:
    if not corpus.multi_label:
        return repr(corpus.classes[corpus.labels[row]])
    return repr([corpus.classes[number] for number in np.flatnonzero(corpus.labels[row] == PRESENT)])


def _spread(values: Any) -> dict[str, int]:
    figures = np.percentile(values, [0, 50, 95, 100], method="nearest")
    return dict(zip(("min", "median", "p95", "max"), map(int, figures), strict=True))
