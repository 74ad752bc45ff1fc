"""An exported word model's way from texts to outputs."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ical_ray.data.text.tokens import WordEncoding
from ical_ray.pipelines.runner import Arrays, Runner, row_of


class WordsRunner(Runner):
    def prepare(self, settings: Mapping[str, Any], folder: Path) -> None:
        self.encoding = WordEncoding(**settings)

    def __call__(self, inputs: Sequence[Any]) -> list[Arrays]:
        return [row_of(self.graph({"tokens": self.encoding.encode([text])})) for text in inputs]
