"""Texts → padded rows of token ids, by a pretrained encoder's own tokenizer."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np

PADDING = -1


class Subwords:
    """A tokenizer, from the content of its `tokenizer.json`. Lengths count the special tokens that it adds."""

    def __init__(self, serialised: str) -> None:
        from tokenizers import Tokenizer

        self._tokenizer = Tokenizer.from_str(serialised)
        self._tokenizer.no_padding()  # a published file may have lengths of its own
        self._tokenizer.no_truncation()
        added = self._tokenizer.get_added_tokens_decoder()
        self._special_ids = {number for number, token in added.items() if token.special}
        # The ids that it puts before a text, and those that it puts after.
        example = self._tokenizer.encode("a")
        places = [place for place, sequence in enumerate(example.sequence_ids) if sequence is not None]
        self._opening = example.ids[: places[0]] if places else example.ids
        self._closing = example.ids[places[-1] + 1 :] if places else []

    def words(self) -> list[str]:
        """Return the tokens of the vocabulary that are plain words."""
        return sorted(filter(str.isalpha, self._tokenizer.get_vocab()))

    def count(self, text: str) -> int:
        return len(self._tokenizer.encode(text))

    def encode(self, texts: Sequence[str], max_tokens: int) -> np.ndarray:
        """Return the texts' token ids, (N, max_tokens) int32."""
        rows, _ = self.encode_windows(texts, max_tokens, max_tokens)
        return np.ascontiguousarray(rows[:, :max_tokens])

    def encode_windows(
        self, texts: Sequence[str], window: int, max_tokens: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the token ids (W, window) of the texts' windows, and how many windows each text has.

        A text's windows are about equally long, and each has the special tokens of a whole text.
        """
        room = self._room(window)
        windows = []
        counts = []
        for text in texts:
            ids = self._tokenizer.encode(text, add_special_tokens=False).ids
            if max_tokens is not None:
                ids = ids[: self._room(max_tokens)]
            parts = max(math.ceil(len(ids) / room), 1)
            edges = [len(ids) * part // parts for part in range(parts + 1)]
            windows += [self._opening + ids[start:end] + self._closing for start, end in pairwise(edges)]
            counts.append(parts)
        rows = np.full((len(windows), len(self._opening) + room + len(self._closing)), PADDING, dtype=np.int32)
        for row, ids in zip(rows, windows, strict=True):
            row[: len(ids)] = ids
        return rows, np.array(counts)

    def cut(self, text: str, max_tokens: int) -> str:
        """Return the part of the text that lies within its first `max_tokens`."""
        room = self._room(max_tokens)
        offsets = self._tokenizer.encode(text, add_special_tokens=False).offsets
        return text if len(offsets) <= room else text[: offsets[room - 1][1]]

    def split(self, text: str) -> list[tuple[str, bool]]:
        """Return the characters of each token, and whether the tokenizer knows them."""
        encoding = self._tokenizer.encode(text, add_special_tokens=False)
        tokens = zip(encoding.ids, encoding.offsets, strict=True)
        # The only special token within a text is the unknown one.
        return [(text[start:end], number not in self._special_ids) for number, (start, end) in tokens]

    def _room(self, length: int) -> int:
        """Return how many of a text's own tokens fit in this length."""
        return max(length - len(self._opening) - len(self._closing), 1)


@lru_cache(4)
def load(serialised: str) -> Subwords:
    """Return the tokenizer. Looking it up compares megabytes, so keep it for a batch of texts."""
    return Subwords(serialised)
