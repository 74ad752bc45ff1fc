"""An encoder's tokenizer and longest input, read from its files without torch or `transformers`."""

import json
import sys
import threading
from contextlib import suppress
from pathlib import Path

from ical_ray.data.text import subwords
from ical_ray.data.text.truncation import TokenLimit

SECONDS_FOR_THE_HUB = 8.0
_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json")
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


def token_limit_of(source: str, max_tokens: int) -> TokenLimit | None:
    """Return where the encoder in this folder or hub repository cuts texts, or None if it has no usable tokenizer."""
    try:
        files = _read_files(source)
        config = json.loads(files["config.json"])
        tokenizer_config = json.loads(files.get("tokenizer_config.json", "{}"))
        tokenizer = files["tokenizer.json"]
        subwords.count("", tokenizer)  # fails if the file cannot be parsed
        limit = int(tokenizer_config.get("model_max_length") or sys.maxsize)
        positions = config.get("max_position_embeddings") or config.get("n_positions") or -1
        if config.get("model_type") in _ROBERTA_AND_KIN:
            positions -= config.get("pad_token_id", 1) + 1
    except Exception:  # `tokenizers` raises nothing more specific
        return None
    if positions > 0:
        limit = min(limit, positions)
    return TokenLimit.of_encoder(tokenizer, max_tokens, limit)


def _read_files(source: str) -> dict[str, str]:
    if Path(source).is_dir():
        paths = {name: Path(source, name) for name in _FILES if Path(source, name).is_file()}
    else:
        paths = _cached_paths(source)
        if "tokenizer.json" not in paths:
            # The hub's client retries for minutes where the hub is out of reach.
            download = threading.Thread(target=_download, args=(source,), daemon=True)
            download.start()
            download.join(SECONDS_FOR_THE_HUB)
            paths = _cached_paths(source)
    return {name: path.read_text(encoding="utf-8") for name, path in paths.items()}


def _cached_paths(repository: str) -> dict[str, Path]:
    from huggingface_hub import try_to_load_from_cache

    found = {name: try_to_load_from_cache(repository, name) for name in _FILES}
    return {name: Path(path) for name, path in found.items() if isinstance(path, str)}


def _download(repository: str) -> None:
    """Fetch the files into the cache. The tokenizer comes last, so that it marks them as complete."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import RemoteEntryNotFoundError

    with suppress(Exception):  # the caller finds the files missing
        hf_hub_download(repository, "config.json")
        with suppress(RemoteEntryNotFoundError):
            hf_hub_download(repository, "tokenizer_config.json")
        hf_hub_download(repository, "tokenizer.json")
