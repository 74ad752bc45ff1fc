"""Texts → tokens → padded rows of word ids."""

import re
from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex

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


def tokenize(texts: Iterable[str], tokenizer: str, max_tokens: int) -> pa.Array:
    return pa.array([TOKENIZERS[tokenizer](text)[:max_tokens] for text in texts], pa.list_(pa.string()))


def number(tokens: pa.Array, lexicon: pa.Array, max_tokens: int) -> np.ndarray:
    """Return word ids, (N, max_tokens) int32. The word at index i of `lexicon` has the id FIRST_WORD + i."""
    indices = pc.index_in(pc.list_flatten(tokens), value_set=lexicon)
    ids = pc.add(indices, FIRST_WORD).fill_null(UNKNOWN).to_numpy()
    lengths = pc.list_value_length(tokens).to_numpy()
    is_word = np.arange(max_tokens) < lengths[:, None]
    rows = np.full((len(tokens), max_tokens), PAD, dtype=np.int32)
    rows[is_word] = ids
    return rows
