"""An exported text encoder's way from texts to outputs. `graph.py` says what the graph takes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ical_ray.data.text.ngrams import ids_of
from ical_ray.data.text.subwords import PADDING
from ical_ray.pipelines.runner import Arrays, Runner, row_of
from ical_ray.pipelines.text_encoder.encoding import TextEncoding

TOKENIZER = "tokenizer.json"
NGRAM_IDS = "ngrams.bin"  # the SVM's vocabulary, as ascending little-endian int32
TOKENS_IN_A_PASS = 512


@dataclass(frozen=True)
class _Window:
    tokens: np.ndarray  # without padding
    earlier: np.ndarray  # the sum over the text's windows before this one
    codes: np.ndarray  # of the whole text's known n-grams, if this is its last window


class TextEncoderRunner(Runner):
    def prepare(self, settings: Mapping[str, Any], folder: Path) -> None:
        tokenizer = (folder / TOKENIZER).read_bytes().decode()
        self.encoding = TextEncoding(tokenizer, settings["max_tokens"], settings["window"])
        self.width = settings["width"]
        self.ngram_ids = np.fromfile(folder / NGRAM_IDS, "<i4") if settings["has_ngrams"] else None

    def __call__(self, inputs: Sequence[Any]) -> list[Arrays]:
        rows = {}
        short = {}
        for number, text in enumerate(inputs):
            *first_windows, last_window = self._windows_of(text)
            earlier = np.zeros(self.width, dtype=np.float32)
            for tokens in first_windows:
                earlier = self._run([_Window(tokens, earlier, np.empty(0, np.int32))])["features"][0]
            window = _Window(last_window, earlier, self._known_ngrams(text))
            if first_windows or self.rows_apart:
                rows[number] = row_of(self._run([window]))
            else:
                short[number] = window
        for numbers in _batches_of_like_length(short):
            outputs = self._run([short[number] for number in numbers])
            rows |= {number: row_of(outputs, place) for place, number in enumerate(numbers)}
        return [rows[number] for number in range(len(inputs))]

    def _windows_of(self, text: Any) -> list[np.ndarray]:
        encoding = self.encoding
        padded = encoding.encode_windows([text])[0] if encoding.window else encoding.encode([text])
        return [tokens[tokens != PADDING] for tokens in padded]

    def _known_ngrams(self, text: Any) -> np.ndarray:
        if self.ngram_ids is None:
            return np.empty(0, np.int32)
        (codes,) = self.encoding.ngrams([text])
        ids = ids_of(codes)
        return codes[self.ngram_ids.take(self.ngram_ids.searchsorted(ids), mode="clip") == ids]

    def _run(self, windows: list[_Window]) -> Arrays:
        arrays = {
            "tokens": _padded([window.tokens for window in windows], PADDING),
            "earlier": np.stack([window.earlier for window in windows]),
        }
        if self.ngram_ids is not None:
            arrays["codes"] = _padded([window.codes for window in windows], 0)
            arrays["entries"] = self.ngram_ids.searchsorted(ids_of(arrays["codes"]))
        return self.graph(arrays)


def _batches_of_like_length(windows: dict[int, _Window]) -> Iterator[list[int]]:
    """Yield the windows' keys in batches. A pass costs its longest window for every row."""
    numbers = sorted(windows, key=lambda number: -len(windows[number].tokens))
    start = 0
    while start < len(numbers):
        size = TOKENS_IN_A_PASS // max(len(windows[numbers[start]].tokens), 1) + 1
        yield numbers[start : start + size]
        start += size


def _padded(rows: list[np.ndarray], padding: int) -> np.ndarray:
    """Return the rows as one int32 array, of at least one column."""
    array = np.full((len(rows), max(1, *map(len, rows))), padding, dtype=np.int32)
    for padded, row in zip(array, rows, strict=True):
        padded[: len(row)] = row
    return array
