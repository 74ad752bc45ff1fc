"""Texts → padded rows of token numbers, by a pretrained encoder's own tokenizer."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

PADDING = -1


def encode(texts: Sequence[str], tokenizer: str, max_tokens: int) -> np.ndarray:
    """(N, max_tokens) int32. `tokenizer` is the content of a `tokenizer.json`."""
    rows = np.full((len(texts), max_tokens), PADDING, dtype=np.int32)
    for row, text in zip(rows, texts, strict=True):
        numbers = _parsed(tokenizer, max_tokens).encode(text).ids[:max_tokens]
        row[: len(numbers)] = numbers
    return rows


def count(text: str, tokenizer: str) -> int:
    """The number of tokens in the whole text, with the special ones."""
    return len(_parsed(tokenizer, None).encode(text))


@lru_cache(4)
def _parsed(serialised: str, max_tokens: int | None) -> Any:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_str(serialised)
    tokenizer.no_padding()  # a published file may have lengths of its own
    if max_tokens is None:
        tokenizer.no_truncation()
    else:
        tokenizer.enable_truncation(max(max_tokens, tokenizer.num_special_tokens_to_add(False) + 1))
    return tokenizer
