"""Fetches pretrained networks. Only the driver does, and it hands them to the workers."""

import hashlib
import logging
import sys
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor

from ical_ray.config.defaults import FROM_SCRATCH
from ical_ray.credentials import scrub, scrub_uri
from ical_ray.environment import can_write, forced_attribute, forced_variables, temporary_cache
from ical_ray.errors import JobError
from ical_ray.models import encoders
from ical_ray.models.libraries import LibraryBackbone
from ical_ray.pipelines.model_config import EncoderInputs, Weights

Result = TypeVar("Result")
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Fetched:
    weights: Weights
    fingerprint: str
    inputs: EncoderInputs | None = None  # with the most tokens that the encoder takes


def image_network(name: str, backbone: LibraryBackbone) -> Fetched:
    return _with_fingerprint(_fetch(name, "image", backbone.download_weights))


def text_encoder(name: str) -> Fetched:
    source = name.removeprefix("hf:")

    def download() -> Any:
        if Path(source).is_absolute() and not Path(source, "config.json").is_file():
            raise OSError("that is no folder with a config.json")
        return encoders.fetch(source)

    own = _fetch(name, "text", download)
    limit = min(own.max_tokens, sys.maxsize)
    return _with_fingerprint(own.weights, EncoderInputs(config=own.config, tokenizer=own.tokenizer, max_tokens=limit))


def _fetch(name: str, modality: str, download: Callable[[], Result]) -> Result:
    log.info("Loading the pretrained weights of %s", scrub_uri(name))
    try:
        with redirect_stdout(sys.stderr):
            return _in_a_usable_cache(name, download)
    except Exception as error:  # each hub client has failures of its own
        cause = scrub(str(error)).strip().partition("\n")[0][:200].rstrip(".")
        raise JobError(
            f"Cannot fetch the pretrained weights of {name} ({cause}). "
            f"model.name={FROM_SCRATCH[modality]} needs no download."
        ) from error


def _in_a_usable_cache(name: str, download: Callable[[], Result]) -> Result:
    """A cache that is read-only still gives the weights that it has. Others are downloaded to a temporary one."""
    from huggingface_hub import constants

    usual = torch.hub.get_dir() if name.startswith("torchvision:") else constants.HF_HUB_CACHE
    if can_write(Path(usual)):
        return download()
    with suppress(Exception):
        return download()
    cache = temporary_cache()
    with (
        forced_variables(TORCH_HOME=str(cache / "torch"), HF_XET_CACHE=str(cache / "xet")),
        forced_attribute(constants, "HF_HUB_CACHE", str(cache / "hub")),
    ):
        return download()


def _with_fingerprint(tensors: Mapping[str, Tensor], inputs: EncoderInputs | None = None) -> Fetched:
    # Copies, since a library may map the tensors to their file.
    weights = {key: tensor.numpy().copy() for key, tensor in tensors.items()}
    digest = hashlib.sha256(inputs.tokenizer.encode() if inputs else b"")
    for array in weights.values():
        digest.update(array.tobytes())
    return Fetched(weights, digest.hexdigest(), inputs)
