"""Texts → padded rows of token ids, by a pretrained encoder's own tokenizer."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

PADDING = -1


def encode(texts: Sequence[str], tokenizer: str, max_tokens: int) -> np.ndarray:
    """Return the texts' token ids, (N, max_tokens) int32. `tokenizer` is the content of a `tokenizer.json`."""
    rows = np.full((len(texts), max_tokens), PADDING, dtype=np.int32)
    for row, text in zip(rows, texts, strict=True):
        ids = _load_tokenizer(tokenizer, max_tokens).encode(text).ids[:max_tokens]
        row[: len(ids)] = ids
    return rows


def count(text: str, tokenizer: str) -> int:
    """Count the tokens in the whole text, with the special ones."""
    return len(_load_tokenizer(tokenizer, None).encode(text))


@lru_cache(4)
def _load_tokenizer(serialised: str, max_tokens: int | None) -> Any:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_str(serialised)
    tokenizer.no_padding()  # a published file may have lengths of its own
    if max_tokens is None:
        tokenizer.no_truncation()
    else:
        tokenizer.enable_truncation(max(max_tokens, tokenizer.num_special_tokens_to_add(False) + 1))
    return tokenizer
