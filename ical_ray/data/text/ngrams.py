"""A text's word and character n-grams, as hashes. They need no tokenizer, and so read any script.

Stored models hold these hashes, so the rules must not change.
"""

import re
import zlib
from collections import Counter
from functools import lru_cache
from itertools import pairwise

import numpy as np

from ical_ray.data.text.normalise import folded
from ical_ray.models.reserved import NGRAM_COUNT_BITS, NGRAM_HASH_BITS

CHARACTER_LENGTHS = (2, 3, 4)
CACHED_WORD_LENGTH = 32
_WORD_OR_SIGN = re.compile(r"\w+|[^\w\s]")
_HASH_MASK = 2**NGRAM_HASH_BITS - 1
_OF_CHARACTERS = 2**NGRAM_HASH_BITS
_MAX_COUNT = 2**NGRAM_COUNT_BITS - 1


def encode(text: str) -> np.ndarray:
    """Return an int32 code for each distinct n-gram: words, pairs of words, and characters within a word."""
    text = folded(text)
    words = _WORD_OR_SIGN.findall(text)
    pairs = [f"{first} {second}" for first, second in pairwise(words)]
    counts = Counter(map(_hash, words + pairs))
    for word in text.split():
        counts.update(_cached_character_ids(word) if len(word) <= CACHED_WORD_LENGTH else _character_ids(word))
    ids = np.fromiter(counts.keys(), np.int32, len(counts))
    repeats = np.fromiter(counts.values(), np.int32, len(counts))
    return np.sort(ids << NGRAM_COUNT_BITS | repeats.clip(max=_MAX_COUNT))


def ids_of(codes: np.ndarray) -> np.ndarray:
    """Return the codes without their counts."""
    return codes >> NGRAM_COUNT_BITS


def _character_ids(word: str) -> list[int]:
    padded = f" {word} "
    pieces = (padded[start : start + size] for size in CHARACTER_LENGTHS for start in range(len(padded) - size + 1))
    return [_OF_CHARACTERS | _hash(piece) for piece in pieces]


_cached_character_ids = lru_cache(2**14)(_character_ids)


def _hash(ngram: str) -> int:
    return zlib.crc32(ngram.encode()) & _HASH_MASK
