"""Any text encoder of Hugging Face's `transformers`, pooled to one vector for each text.

A batch is a (B, T) tensor of the tokenizer's numbers, padded on the right with −1. Building an encoder needs only its
configuration, and downloads nothing. `fetch` does, once, for the caller to hand to every copy.
"""

import json
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ical_ray.models.classifier import FEATURE_LENGTH, Backbone
from ical_ray.models.pretrained import Pretrained

# A pass costs its longest text for every row, so texts of like length go together. A GPU needs more work to be busy.
TOKENS_IN_A_PASS = {"cpu": 1024, "cuda": 32_768}


class Encoder(Backbone):
    scoring_rows = 512
    may_skip_parameters = True

    def __init__(self, config: Mapping[str, Any], *, pooling: Literal["mean", "first"] = "mean") -> None:
        super().__init__()
        with _quietly():
            from transformers import AutoConfig, AutoModel

            # These keys could have code fetched from a hub, and a stored configuration may come from anyone.
            safe = {key: value for key, value in config.items() if key[0] != "_" and "implementation" not in key}
            network = AutoModel.from_config(AutoConfig.for_model(**safe), dtype=torch.float32, trust_remote_code=False)
        self.network = _encoding_part(network)
        self.pooling = pooling
        self.width = network.config.hidden_size
        if pooling == "first":
            with torch.no_grad():
                one, other = (self.eval().pooled(torch.tensor([[2, second]])) for second in (3, 4))
            if torch.equal(one, other):
                raise ValueError("its first token sees nothing of the rest of a text. Leave model.args.pooling out.")
            self.train()

    def forward(self, tokens: Tensor) -> Tensor:
        lengths, order = (tokens >= 0).sum(dim=1).clamp(min=1).sort(descending=True, stable=True)
        longest = lengths.tolist()  # among the rows from each place on
        pooled = []
        start = 0
        while start < len(tokens):
            rows = order[start : start + TOKENS_IN_A_PASS[tokens.device.type] // longest[start] + 1]
            pooled.append(self.pooled(tokens[rows, : longest[start]]))
            start += len(rows)
        return FEATURE_LENGTH * F.normalize(torch.cat(pooled)[order.argsort()], dim=1)

    def pooled(self, tokens: Tensor) -> Tensor:
        """Return one vector for each text. The sum stands for the mean, since only its direction is kept."""
        real = tokens >= 0
        real[:, 0] = True  # an empty text has no token at all with some tokenizers
        states = self.network(input_ids=tokens.clamp(min=0).long(), attention_mask=real.long()).last_hidden_state
        return states[:, 0].float() if self.pooling == "first" else (states.float() * real[..., None]).sum(dim=1)


def fetch(name: str) -> Pretrained:
    """Load an encoder from a folder or the hub. The cache comes first: a hub that is out of reach takes minutes."""
    with _quietly():
        try:
            return _load(name, local_files_only=True)
        except (OSError, ValueError):
            return _load(name, local_files_only=False)


def _load(name: str, local_files_only: bool) -> Pretrained:
    from transformers import AutoModel, AutoTokenizer

    settings = {"local_files_only": local_files_only, "trust_remote_code": False}
    whole, loading = AutoModel.from_pretrained(name, dtype=torch.float32, output_loading_info=True, **settings)
    tokenizer = AutoTokenizer.from_pretrained(name, **settings)
    if not hasattr(tokenizer, "backend_tokenizer") or len(tokenizer) <= len(tokenizer.all_special_ids):
        raise ValueError("it has no tokenizer.json, nor files from which to make one")
    missing = sorted(key for key in loading["missing_keys"] if not key.startswith(("pooler.", "decoder.")))
    if missing:
        raise ValueError(f"its weights lack {missing[0]}")
    network = _encoding_part(whole).eval()
    with torch.no_grad():  # a model of images, or of images and texts, fails here
        network(input_ids=torch.zeros(1, 2, dtype=torch.long)).last_hidden_state.sum()
    # RoBERTa and its kin count positions from after the padding's number.
    unused = getattr(getattr(network, "embeddings", None), "padding_idx", -1) + 1
    positions = getattr(whole.config, "max_position_embeddings", -1) - unused
    return Pretrained.of(
        {f"network.{key}": tensor for key, tensor in network.state_dict().items()},
        config=json.loads(whole.config.to_json_string(use_diff=False)) | {"_name_or_path": ""},
        tokenizer=tokenizer.backend_tokenizer.to_str(),
        max_tokens=min(tokenizer.model_max_length, positions if positions > 0 else sys.maxsize),
    )


def _encoding_part(network: Any) -> nn.Module:
    if getattr(network, "pooler", None) is not None:
        network.pooler = None
    return network.get_encoder() if network.config.is_encoder_decoder else network


@contextmanager
def _quietly() -> Iterator[None]:
    """Hide the progress bars, and the list of the pretraining head's weights that go unused."""
    from transformers.utils import logging

    level = logging.get_verbosity()
    bars = logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()
