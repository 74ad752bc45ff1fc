"""From raw texts to what an encoder and the SVM beside it read. An exported model holds a copy."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ical_ray.data.text import ngrams, subwords
from ical_ray.data.text.normalise import cleaned


@dataclass(frozen=True)
class TextEncoding:
    """The fields are those of `EncoderInputs`."""

    tokenizer: str
    max_tokens: int | None
    window: int | None

    def encode(self, texts: Sequence[Any]) -> np.ndarray:
        """Return the texts' token numbers (N, max_tokens), for a model without a `window`."""
        assert self.max_tokens
        return subwords.load(self.tokenizer).encode([cleaned(text) for text in texts], self.max_tokens)

    def encode_windows(self, texts: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
        """Return the token numbers (W, window) of the texts' windows, and how many windows each text has."""
        assert self.window
        tokenizer = subwords.load(self.tokenizer)
        return tokenizer.encode_windows([cleaned(text) for text in texts], self.window, self.max_tokens)

    def ngrams(self, texts: Sequence[Any]) -> list[np.ndarray]:
        """Return the codes of each text's n-grams. They end where the encoder's tokens do."""
        texts = [cleaned(text) for text in texts]
        if self.max_tokens:
            tokenizer = subwords.load(self.tokenizer)
            texts = [tokenizer.cut(text, self.max_tokens) for text in texts]
        return [ngrams.encode(text) for text in texts]
