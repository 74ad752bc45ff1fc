"""Texts → padded rows of token ids, by a pretrained encoder's own tokenizer."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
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


def encode_windows(
    texts: Sequence[str], tokenizer: str, window: int, max_tokens: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the token ids (W, window) of the texts' windows, and how many windows each text has.

    A text's windows are about equally long, and each has the special tokens of a whole text.
    """
    opening, closing = _special_tokens(tokenizer)
    specials = len(opening) + len(closing)
    room = max(window - specials, 1)
    windows = []
    counts = []
    for text in texts:
        ids = _load_tokenizer(tokenizer, None).encode(text, add_special_tokens=False).ids
        if max_tokens is not None:
            ids = ids[: max(max_tokens - specials, 1)]
        parts = max(math.ceil(len(ids) / room), 1)
        edges = [len(ids) * part // parts for part in range(parts + 1)]
        windows += [opening + ids[start:end] + closing for start, end in pairwise(edges)]
        counts.append(parts)
    rows = np.full((len(windows), room + specials), PADDING, dtype=np.int32)
    for row, ids in zip(rows, windows, strict=True):
        row[: len(ids)] = ids
    return rows, np.array(counts)


def cut(text: str, tokenizer: str, max_tokens: int) -> str:
    """Return the part of the text that lies within its first `max_tokens`, the special ones among them."""
    room = max(max_tokens - sum(map(len, _special_tokens(tokenizer))), 1)
    offsets = _load_tokenizer(tokenizer, None).encode(text, add_special_tokens=False).offsets
    return text if len(offsets) <= room else text[: offsets[room - 1][1]]


def split(text: str, tokenizer: str) -> list[tuple[str, bool]]:
    """Return the characters of each token, and whether the tokenizer knows them."""
    loaded = _load_tokenizer(tokenizer, None)
    encoding = loaded.encode(text, add_special_tokens=False)
    special = _special_ids(tokenizer)  # no text has one, but for the unknown token
    return [
        (text[start:end], number not in special)
        for number, (start, end) in zip(encoding.ids, encoding.offsets, strict=True)
    ]


@lru_cache(4)
def _special_ids(tokenizer: str) -> set[int]:
    added = _load_tokenizer(tokenizer, None).get_added_tokens_decoder()
    return {number for number, token in added.items() if token.special}


@lru_cache(4)
def _special_tokens(tokenizer: str) -> tuple[list[int], list[int]]:
    """Return the ids that the tokenizer puts before a text, and those that it puts after it."""
    encoding = _load_tokenizer(tokenizer, None).encode("a")
    places = [place for place, sequence in enumerate(encoding.sequence_ids) if sequence is not None]
    return (encoding.ids[: places[0]], encoding.ids[places[-1] + 1 :]) if places else (encoding.ids, [])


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
