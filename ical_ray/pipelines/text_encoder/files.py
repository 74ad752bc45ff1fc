"""An encoder's small files, from a folder, the hub's cache or the hub. Reading them needs no torch."""

import json
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ical_ray.data.text import subwords
from ical_ray.io import hub

# These count positions from after the padding's number, and so have fewer than their configuration says.
_ROBERTA_AND_KIN = (
    "camembert",
    "data2vec-text",
    "ibert",
    "longformer",
    "luke",
    "mpnet",
    "roberta",
    "roberta-prelayernorm",
    "xlm-roberta",
    "xlm-roberta-xl",
    "xmod",
)


@dataclass(frozen=True)
class Tokenization:
    tokenizer: str  # the content of `tokenizer.json`
    limit: int  # the most tokens that the encoder can take at once


class EncoderFiles:
    """`source` is a folder, or a repository of the hub."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.is_folder = Path(source).is_dir()
        self.unanswered: list[str] = []  # the files that may exist, though the hub could not be asked

    def path(self, name: str) -> Path | None:
        """Return where a file lies, after downloading it if need be. None if there is none, or it cannot be had."""
        if self.is_folder:
            return Path(self.source, name) if Path(self.source, name).is_file() else None
        from huggingface_hub import try_to_load_from_cache

        cached = try_to_load_from_cache(self.source, name)
        if cached is not None:  # the cache also notes which files do not exist
            return Path(cached) if isinstance(cached, str) else None
        if self.hub_answers:
            return hub.download_file(self.source, name)
        self.unanswered.append(name)
        return None

    def require_answer(self, name: str) -> None:
        """Raise `OSError` unless it is known whether the file exists."""
        if not self.path(name) and name in self.unanswered:
            raise OSError(f"its {name} is not in the cache, and the hub does not answer")

    def json(self, name: str) -> Any:
        """Return a JSON file's content, or an empty mapping if there is no such file."""
        path = self.path(name)
        return json.loads(path.read_bytes()) if path else {}

    @cached_property
    def hub_answers(self) -> bool:
        return hub.answers(self.source)

    def has_weights_at_hand(self) -> bool:
        """Whether a repository's weights are in the cache, or can be downloaded."""
        from huggingface_hub import try_to_load_from_cache

        return isinstance(try_to_load_from_cache(self.source, "model.safetensors"), str) or self.hub_answers

    def tokenization(self) -> Tokenization | None:
        """Return the tokenizer and the encoder's longest input, or None if there is no usable tokenizer."""
        try:
            path = self.path("tokenizer.json")
            if not path:
                return None
            tokenizer = path.read_text(encoding="utf-8")
            subwords.load(tokenizer)  # fails if the file cannot be parsed
            config = self.json("config.json")
            limit = int(self.json("tokenizer_config.json").get("model_max_length") or sys.maxsize)
            positions = config.get("max_position_embeddings") or config.get("n_positions") or -1
            if config.get("model_type") in _ROBERTA_AND_KIN:
                positions -= config.get("pad_token_id", 1) + 1
        except Exception:  # neither `tokenizers` nor the hub's client raises anything more specific
            return None
        return Tokenization(tokenizer, min(limit, positions) if positions > 0 else limit)

    def own_length(self) -> int | None:
        """Return the length that a sentence-transformers model was published for, or None for any other encoder."""
        if not self.path("modules.json"):
            return None
        return self.json("sentence_bert_config.json").get("max_seq_length") or sys.maxsize
