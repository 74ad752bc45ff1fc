"""Fetches pretrained networks. Only the driver does, and it hands them to the workers."""

import hashlib
import logging
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from ical_ray.config.defaults import FROM_SCRATCH
from ical_ray.errors import JobError
from ical_ray.models import encoders
from ical_ray.models.libraries import LibraryBackbone
from ical_ray.tasks.blueprint import EncoderInputs, Weights

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Fetched:
    weights: Weights
    fingerprint: str
    inputs: EncoderInputs | None = None  # with the most tokens that the encoder takes


def image_network(name: str, backbone: LibraryBackbone) -> Fetched:
    with _fetching(name, "image"):
        return _with_fingerprint(backbone.download_weights())


def text_encoder(name: str) -> Fetched:
    source = name.removeprefix("hf:")
    with _fetching(name, "text"):
        if Path(source).is_absolute() and not Path(source, "config.json").is_file():
            raise OSError("that is no folder with a config.json")
        own = encoders.fetch(source)
    limit = min(own.max_tokens, sys.maxsize)
    return _with_fingerprint(own.weights, EncoderInputs(config=own.config, tokenizer=own.tokenizer, max_tokens=limit))


@contextmanager
def _fetching(name: str, modality: str) -> Iterator[None]:
    log.info("Loading the pretrained weights of %s", name)
    try:
        with redirect_stdout(sys.stderr):
            yield
    except Exception as error:  # each hub client has failures of its own
        cause = str(error).strip().partition("\n")[0][:200].rstrip(".")
        raise JobError(
            f"Cannot fetch the pretrained weights of {name} ({cause}). "
            f"model.name={FROM_SCRATCH[modality]} needs no download."
        ) from error


def _with_fingerprint(tensors: Mapping[str, Tensor], inputs: EncoderInputs | None = None) -> Fetched:
    # Copies, since a library may map the tensors to their file.
    weights = {key: tensor.numpy().copy() for key, tensor in tensors.items()}
    digest = hashlib.sha256(inputs.tokenizer.encode() if inputs else b"")
    for array in weights.values():
        digest.update(array.tobytes())
    return Fetched(weights, digest.hexdigest(), inputs)
