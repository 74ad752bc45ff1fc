"""A job's model as far as it is known before the data is prepared. Building it refuses settings that do not fit."""

import hashlib
import logging
import sys
from contextlib import redirect_stdout
from dataclasses import dataclass

from ical_ray.config.job import Job
from ical_ray.data.corpus import Corpus
from ical_ray.data.vectors import Vectors
from ical_ray.errors import JobError
from ical_ray.losses.base import Setting
from ical_ray.losses.table import LOSSES
from ical_ray.models.libraries import LibraryBackbone
from ical_ray.tasks.blueprint import Blueprint, ImageInputs, TextInputs, Weights

USERS_IMAGE_SHAPE = (32, 32, 3)  # what the built-in networks were designed for
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Draft:
    blueprint: Blueprint  # with an empty vocabulary, or without the images' statistics
    width: int
    weights: Weights | None  # a pretrained backbone's. Only the driver downloads them.
    weights_fingerprint: str | None


def draft_model(job: Job, corpus: Corpus, vectors: Vectors | None) -> Draft:
    model = job.model
    blueprint = Blueprint(
        backbone=model.name,
        args=model.args,
        head=model.head,
        head_scale=model.head_scale,
        classes=corpus.classes,
        inputs=_blank_inputs(job, corpus, vectors),
    )
    try:
        backbone = blueprint.build().backbone
    except (ValueError, RuntimeError, AssertionError) as error:  # timm asserts its input sizes
        raise JobError(f"model.args do not suit {model.name}: {error}") from None
    if not isinstance(backbone, LibraryBackbone):
        return Draft(blueprint, backbone.width, None, None)
    if corpus.image_shape is None:
        own = {"height": backbone.resize, "width": backbone.resize, "interpolation": backbone.interpolation}
        inputs = blueprint.inputs.model_copy(update=own | {"squash": backbone.squashes})
        blueprint = blueprint.model_copy(update={"inputs": inputs})
    weights = _download(backbone, model.name) if model.args["pretrained"] else None
    return Draft(blueprint, backbone.width, weights, _fingerprint(weights) if weights else None)


def check_loss(job: Job, draft: Draft) -> None:
    try:
        LOSSES[job.loss.name](Setting(len(draft.blueprint.classes), draft.width, 1, job.loss.margin), **job.loss.args)
    except ValueError as error:
        raise JobError(f"loss.args do not suit {job.loss.name}: {error}.") from None


def _blank_inputs(job: Job, corpus: Corpus, vectors: Vectors | None) -> TextInputs | ImageInputs:
    if corpus.modality == "text":
        dim = vectors.matrix.shape[1] if vectors else None
        return TextInputs(tokenizer=corpus.tokenizer, max_tokens=job.data.max_tokens, vector_dim=dim, vocabulary=[])
    height, width, channels = corpus.image_shape or USERS_IMAGE_SHAPE
    return ImageInputs(height=height, width=width, mean=[0] * channels, std=[1] * channels)


def _download(backbone: LibraryBackbone, name: str) -> Weights:
    log.info("Loading the pretrained weights of %s", name)
    try:
        with redirect_stdout(sys.stderr):
            return {key: tensor.numpy() for key, tensor in backbone.download_weights().items()}
    except Exception as error:  # each hub client has failures of its own
        cause = str(error).strip().partition("\n")[0][:200]
        raise JobError(
            f"Cannot fetch the pretrained weights of {name} ({cause}). "
            "model.args.pretrained=false and model.name=resnet-20 need no download."
        ) from error


def _fingerprint(weights: Weights) -> str:
    digest = hashlib.sha256()
    for array in weights.values():
        digest.update(array.tobytes())
    return digest.hexdigest()
