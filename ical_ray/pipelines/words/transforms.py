"""The two passes that tokenise a dataset. They need no torch, which a Ray task would take seconds to import."""

import pyarrow as pa

from ical_ray.data.text import tokens
from ical_ray.pipelines.steps import result_of


def find_words(block: pa.Table, tokenizer: str, max_tokens: int) -> pa.Table:
    words = tokens.tokenize(block["input"].to_pylist(), tokenizer, max_tokens)
    return pa.table({"word": words.flatten().unique()})


def number_words(block: pa.Table, lexicon: pa.Array, tokenizer: str, max_tokens: int) -> pa.Table:
    words = tokens.tokenize(block["input"].to_pylist(), tokenizer, max_tokens)
    return result_of(block, tokens.number(words, lexicon, max_tokens))
