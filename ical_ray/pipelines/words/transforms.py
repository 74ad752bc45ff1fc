"""The two passes that tokenise a dataset. They need no torch, which a Ray task would take seconds to import."""

import pyarrow as pa
import pyarrow.compute as pc

from ical_ray.data.text import tokens
from ical_ray.models.reserved import FIRST_WORD, UNKNOWN
from ical_ray.pipelines.steps import result_of


def find_words(block: pa.Table, tokenizer: str, max_tokens: int) -> pa.Table:
    return pa.table({"word": _words_in(block, tokenizer, max_tokens).flatten().unique()})


def number_words(block: pa.Table, lexicon: pa.Array, tokenizer: str, max_tokens: int) -> pa.Table:
    """The word at index i of `lexicon` has the id FIRST_WORD + i. Arrow looks it up, since it may have millions."""
    words = _words_in(block, tokenizer, max_tokens)
    indices = pc.index_in(pc.list_flatten(words), value_set=lexicon)
    ids = pc.add(indices, FIRST_WORD).fill_null(UNKNOWN).to_numpy()
    return result_of(block, tokens.padded(ids, pc.list_value_length(words).to_numpy(), max_tokens))


def _words_in(block: pa.Table, tokenizer: str, max_tokens: int) -> pa.Array:
    return pa.array(tokens.tokenize(block["input"].to_pylist(), tokenizer, max_tokens), pa.list_(pa.string()))
