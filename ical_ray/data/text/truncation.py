"""Which texts a model cuts, counted in its own tokens."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ical_ray.data.dataset import Dataset
from ical_ray.data.text import subwords
from ical_ray.data.text.tokens import TOKENIZERS

MOST_TOKENS = 4096  # that `data.max_tokens` takes
KEEPS_ITS_LIMIT = "A model keeps the limit that it was trained with"  # the advice, once it is trained
CHARACTERS_FOR_A_TOKEN = 8  # more than a token has in most texts


@dataclass(frozen=True)
class TokenLimit:
    """How a model counts tokens, and how many it reads."""

    count: Callable[[str], int]  # a whole text's tokens, with an encoder's special ones
    max_tokens: int
    advice: str  # for texts that have more

    @classmethod
    def of_words(cls, tokenizer: str, max_tokens: int) -> "TokenLimit":
        """Return the limit of a model that splits texts into words itself."""
        advice = "Raise data.max_tokens" if max_tokens < MOST_TOKENS else "No model here reads more"
        return cls(lambda text: len(TOKENIZERS[tokenizer](text)), max_tokens, advice)

    @classmethod
    def of_encoder(cls, tokenizer: str, max_tokens: int, advice: str) -> "TokenLimit":
        """Return the limit of a pretrained encoder. `tokenizer` is the content of its `tokenizer.json`."""
        return cls(subwords.load(tokenizer).count, max_tokens, advice)


def cut_rows(dataset: Dataset, rows: np.ndarray, limit: TokenLimit) -> np.ndarray:
    """Return the rows whose texts have too many tokens, holding one batch of texts at a time."""
    # An ASCII text has at most a token for each character, beside the special ones and a mark for its start.
    surely_whole = limit.max_tokens - limit.count("") - 1

    def is_cut(text: str) -> bool:
        if len(text) <= surely_whole and text.isascii():
            return False
        prefix_length = CHARACTERS_FOR_A_TOKEN * limit.max_tokens
        if len(text) > prefix_length and limit.count(text[:prefix_length].rpartition(" ")[0]) > limit.max_tokens:
            return True  # the rest of a long text need not be tokenised
        return limit.count(text) > limit.max_tokens

    texts = (text for batch in dataset.batches(rows) for text in batch)
    return rows[np.fromiter(map(is_cut, texts), bool, len(rows))]
