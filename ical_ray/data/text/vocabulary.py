"""The words that one model knows, chosen from the lexicon of the whole dataset."""

from dataclasses import dataclass

import numpy as np

from ical_ray.data.text.vectors import Vectors
from ical_ray.models.reserved import FIRST_WORD, PAD, UNKNOWN

POOR_COVERAGE = 0.5  # of the training rows' tokens


@dataclass(frozen=True)
class Vocabulary:
    words: list[str]  # the model's row FIRST_WORD + i
    renumber: np.ndarray  # lexicon number → the model's row
    pretrained_rows: np.ndarray  # (n,)
    pretrained: np.ndarray | None  # (n, dim)
    coverage: dict[str, float] | None  # the shares of the training rows' words and tokens that have a vector


def word_counts(words: int, tokens: np.ndarray) -> np.ndarray:
    """Count how often each of a lexicon's words occurs in these rows."""
    return np.bincount(tokens.ravel(), minlength=FIRST_WORD + words)[FIRST_WORD:]


def choose_vocabulary(lexicon: list[str], counts: np.ndarray, vectors: Vectors | None) -> Vocabulary:
    """Choose the words that occur in training rows, then any others with a pretrained vector. The rest are unknown."""
    trained = counts > 0
    vector_rows = vectors.rows_of(lexicon) if vectors else np.full(len(lexicon), -1)
    covered = vector_rows >= 0
    chosen = np.concatenate([np.flatnonzero(trained), np.flatnonzero(covered & ~trained)])

    renumber = np.full(FIRST_WORD + len(lexicon), UNKNOWN, dtype=np.int32)
    renumber[PAD] = PAD
    renumber[FIRST_WORD + chosen] = FIRST_WORD + np.arange(len(chosen))
    words = [lexicon[index] for index in chosen]
    rows = renumber[FIRST_WORD:][covered].astype(np.int64)
    if vectors is None:
        return Vocabulary(words, renumber, rows, None, None)
    coverage = {
        "words": float((covered & trained).sum() / max(trained.sum(), 1)),
        "tokens": float(counts[covered].sum() / max(counts.sum(), 1)),
    }
    return Vocabulary(words, renumber, rows, vectors.matrix[vector_rows[covered]], coverage)
