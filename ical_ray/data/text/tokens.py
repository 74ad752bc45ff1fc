"""Texts → tokens → padded rows of word ids."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import regex

from ical_ray.data.text.normalise import cleaned
from ical_ray.io.unicode import normalised
from ical_ray.models.reserved import FIRST_WORD, PAD, UNKNOWN

# In scripts that put no spaces between words, each character is a token.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
_WORD = regex.compile(rf"[\w--{_UNSPACED}]+|(?=\S)\X", regex.VERSION1)
# A flag is two regional indicators. To find where one ends, \X counts all that stand before it without a gap.
_FLAG_BEFORE_ANOTHER = re.compile("[\U0001f1e6-\U0001f1ff]{2}(?=[\U0001f1e6-\U0001f1ff])")


def kim_cased(text: str) -> list[str]:
    """Split a text as Kim does: into ASCII words, with clitics and the marks , ! ( ) ? as tokens of their own."""
    text = re.sub(r"[^A-Za-z0-9(),!?'`]", " ", text)
    text = re.sub(r"'s|'ve|n't|'re|'d|'ll", r" \g<0>", text)
    return re.sub(r"[(),!?]", r" \g<0> ", text).split()


def kim(text: str) -> list[str]:
    return [token.lower() for token in kim_cased(text)]


def words(text: str) -> list[str]:
    """Split a text into lower-cased words in any script, and each mark or emoji."""
    text = normalised(text, "NFKC").lower()
    return _WORD.findall(_FLAG_BEFORE_ANOTHER.sub(r"\g<0> ", text))


TOKENIZERS: dict[str, Callable[[str], list[str]]] = {"kim": kim, "kim-cased": kim_cased, "words": words}


def tokenize(texts: Iterable[str], tokenizer: str, max_tokens: int) -> list[list[str]]:
    return [TOKENIZERS[tokenizer](text)[:max_tokens] for text in texts]


def padded(ids: np.ndarray, lengths: np.ndarray, max_tokens: int) -> np.ndarray:
    """Return the consecutive word ids of texts of these lengths as rows, (N, max_tokens) int32."""
    is_word = np.arange(max_tokens) < lengths[:, None]
    rows = np.full((len(lengths), max_tokens), PAD, dtype=np.int32)
    rows[is_word] = ids
    return rows


class WordEncoding:
    """A trained model's way from raw texts to word ids. The word at index i of `vocabulary` has FIRST_WORD + i."""

    def __init__(self, tokenizer: str, max_tokens: int, vocabulary: Sequence[str]) -> None:
        self.tokenizer = tokenizer
        self.max_tokens = max_tokens
        self.ids = {word: number for number, word in enumerate(vocabulary, FIRST_WORD)}

    def encode(self, texts: Sequence[Any]) -> np.ndarray:
        """Return the texts' word ids, (N, max_tokens) int32."""
        split = tokenize(map(cleaned, texts), self.tokenizer, self.max_tokens)
        ids = [self.ids.get(word, UNKNOWN) for text in split for word in text]
        return padded(np.array(ids), np.array([len(text) for text in split]), self.max_tokens)
