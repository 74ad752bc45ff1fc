"""Any text encoder of Hugging Face's `transformers`, pooled to one vector for each text.

A batch is a (B, T) tensor of the tokenizer's numbers, padded on the right with −1, or for long texts `Windows`.
Building an encoder needs only its configuration, and downloads nothing. `fetch` does, once, for the caller to hand to
every copy.
"""

import json
import math
import sys
from bisect import bisect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ical_ray.models import packed_bert
from ical_ray.models.classifier import FEATURE_LENGTH, Backbone
from ical_ray.models.dropout import replace_dropouts
from ical_ray.models.limits import require_positive
from ical_ray.models.linear import set_fast_linears
from ical_ray.models.pretrained import Pretrained
from ical_ray.models.sentence_embedding import POOLINGS, SentenceEmbedding

# Unless it is packed, a pass costs its longest text for every row. So texts of like length go together.
# A GPU needs more work to be busy.
TOKENS_IN_A_PASS = {"cpu": 640, "cuda": 32_768}
SCORING_ROWS = 512


@dataclass(frozen=True)
class Architecture:
    """An encoder as it was published."""

    config: Mapping[str, Any]  # its `config.json`
    poolings: Sequence[str] = ("mean",)
    layers: Sequence[Mapping[str, Any]] = ()  # that follow the pooling


@dataclass(frozen=True)
class Windows:
    """B texts, each cut into one or more windows that the encoder reads apart."""

    tokens: Tensor  # (W, T)
    counts: Tensor  # (B,) how many consecutive windows each text has

    def to(self, device: torch.device | str) -> "Windows":
        return Windows(self.tokens.to(device), self.counts.to(device))


class Encoder(Backbone):
    """Its features are the means of `layers` − 1 evenly spaced inner layers, and last its embedding.

    All these parts have one length. A long text's are the means over its windows, weighted by their tokens.
    """

    scoring_rows = SCORING_ROWS
    may_skip_parameters = True

    def __init__(
        self, architecture: Architecture, *, pooling: Literal["own", "mean", "first"] = "mean", layers: int = 1
    ) -> None:
        super().__init__()
        require_positive(layers=layers)
        with _quietly():
            from transformers import AutoConfig, AutoModel

            # These keys could have code fetched from a hub, and a stored configuration may come from anyone.
            config = architecture.config
            safe = {key: value for key, value in config.items() if key[0] != "_" and "implementation" not in key}
            network = AutoModel.from_config(AutoConfig.for_model(**safe), dtype=torch.float32, trust_remote_code=False)
        self.network: Any = _encoding_part(network)
        replace_dropouts(self.network)
        self.set_fast_path(True)
        hidden_size = network.config.hidden_size
        if pooling == "own":
            self.embedding = SentenceEmbedding(hidden_size, architecture.poolings, architecture.layers)
        else:
            self.embedding = SentenceEmbedding(hidden_size, ["cls" if pooling == "first" else "mean"])
        depth = network.config.num_hidden_layers
        self.inner_layers = sorted({math.ceil(depth * part / layers) for part in range(1, layers)} - {depth})
        self.part_widths = [hidden_size] * len(self.inner_layers) + [self.embedding.width]
        self.width = sum(self.part_widths)
        if pooling == "first":
            self._check_first_token()

    def set_fast_path(self, enabled: bool) -> None:
        self.packs = enabled and packed_bert.can_pack(self.network.config)
        self.may_convolve = not self.packs
        set_fast_linears(self.network, enabled)

    def use_sparse_gradients(self) -> None:
        if self.packs:  # and so is known to use its table for look-ups alone
            self.network.embeddings.word_embeddings.sparse = True

    def forward(self, inputs: Tensor | Windows) -> Tensor:
        if isinstance(inputs, Windows):
            weighted = self._pooled_in_passes(inputs.tokens) * _lengths(inputs.tokens)[:, None]
            texts = torch.repeat_interleave(inputs.counts)
            pooled = weighted.new_zeros(len(inputs.counts), self.width).index_add_(0, texts, weighted)
        else:
            pooled = self._pooled_in_passes(inputs)
        return self.normalised(pooled)

    def summed(self, tokens: Tensor) -> Tensor:
        """Return what windows (W, T) add to their texts' sums, in one pass whose shapes do not depend on the tokens."""
        return self._pooled(tokens) * _lengths(tokens)[:, None]

    def normalised(self, pooled: Tensor) -> Tensor:
        """Return the features of texts, from their pooled states or from the sums over their windows."""
        parts = [F.normalize(part, dim=1) for part in pooled.split(self.part_widths, dim=1)]
        return FEATURE_LENGTH / math.sqrt(len(parts)) * torch.cat(parts, dim=1)

    def _pooled_in_passes(self, tokens: Tensor) -> Tensor:
        lengths, order = _lengths(tokens).sort(descending=True, stable=True)
        longest = lengths.tolist()  # among the rows from each place on
        tokens_in_a_pass = TOKENS_IN_A_PASS[tokens.device.type]
        if tokens.device.type != "cpu":  # so that a lower batch size needs less memory, however long the texts
            tokens_in_a_pass = tokens_in_a_pass * min(self.scoring_rows, SCORING_ROWS) // SCORING_ROWS
        packed = self.packs and tokens.is_cpu
        ends = list(accumulate(longest))
        pooled = []
        start = 0
        while start < len(tokens):
            if packed:
                end = bisect(ends, ends[start] + tokens_in_a_pass)
            else:
                end = start + tokens_in_a_pass // longest[start] + 1
            pooled.append(self._pooled(tokens[order[start:end], : longest[start]], packed))
            start = end
        return torch.cat(pooled)[order.argsort()]

    def _pooled(self, tokens: Tensor, packed: bool = False) -> Tensor:
        is_real = tokens >= 0
        is_real[:, 0] = True  # an empty text has no token at all with some tokenizers
        ids = tokens.clamp(min=0).long()
        if packed:
            depths = [*self.inner_layers, self.network.config.num_hidden_layers]
            *inner, last = packed_bert.hidden_states(self.network, ids, is_real, depths)
        else:
            outputs = self.network(
                input_ids=ids, attention_mask=is_real.long(), output_hidden_states=bool(self.inner_layers)
            )
            inner = [outputs.hidden_states[layer] for layer in self.inner_layers]
            last = outputs.last_hidden_state
        means = [POOLINGS["mean"](states.float(), is_real) for states in inner]
        return torch.cat([*means, self.embedding(last.float(), is_real)], dim=1)

    @torch.no_grad()
    def _check_first_token(self) -> None:
        self.eval()
        one, other = (self._pooled(torch.tensor([[2, second]]))[:, -self.embedding.width :] for second in (3, 4))
        if torch.equal(one, other):
            raise ValueError("its first token sees nothing of the rest of a text. Leave model.args.pooling out.")
        self.train()


def _lengths(tokens: Tensor) -> Tensor:
    return (tokens >= 0).sum(dim=1).clamp(min=1)


def fetch(name: str, local_files_only: bool) -> Pretrained:
    """Load an encoder from a folder, the hub's cache or the hub."""
    with _quietly():
        return _load(name, local_files_only)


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
