"""A job's model as far as it is known before the data is prepared. Building it refuses settings that do not fit."""

import hashlib
import logging
import sys
from contextlib import redirect_stdout
from dataclasses import dataclass, field, replace
from typing import Any

from ical_ray.config.job import Hypotheses, Job
from ical_ray.data.corpus import Corpus
from ical_ray.data.hypotheses.model_files import model_files
from ical_ray.data.hypotheses.proposer import Files, fingerprint_of
from ical_ray.data.vectors import Vectors
from ical_ray.errors import JobError
from ical_ray.losses.base import Loss, Setting
from ical_ray.losses.table import losses_for
from ical_ray.models.boxes import has_feature_map
from ical_ray.models.classifier import Backbone
from ical_ray.models.libraries import LibraryBackbone
from ical_ray.tasks.blueprint import Blueprint, HypothesisInputs, ImageInputs, LabelSets, TextInputs, Weights

USERS_IMAGE_SHAPE = (32, 32, 3)  # what the built-in networks were designed for
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Draft:
    blueprint: Blueprint  # with an empty vocabulary, or without the images' statistics
    width: int
    frozen: bool = False
    weights: Weights | None = None  # a pretrained backbone's. Only the driver downloads them.
    weights_fingerprint: str | None = None
    clusters: int = 0
    proposal_files: Files = field(default_factory=dict)

    @property
    def proposals_fingerprint(self) -> str | None:
        return self.blueprint.hypotheses.files_fingerprint if self.blueprint.hypotheses else None


class Drafter:
    """Drafts many jobs. Those that agree get the very same draft, or at least the same weights."""

    def __init__(self) -> None:
        self.drafts: dict[str, Draft] = {}
        self.weights: dict[str, tuple[Weights, str]] = {}

    def draft(self, job: Job, corpus: Corpus, vectors: Vectors | None) -> Draft:
        loss = losses_for(corpus.multi_label)[job.loss.name]
        parts: Any = {
            "data": True,
            "model": True,
            "hypotheses": set(Hypotheses.model_fields) - {"stages", "rate_factor"},
        }
        if (key := f"{job.model_dump_json(include=parts)} {loss.classes_compete}") not in self.drafts:
            self.drafts[key] = self._draft(job, corpus, vectors, loss)
        try:
            loss(Setting(len(corpus.classes), self.drafts[key].width, 1, job.loss.margin), **job.loss.args)
        except ValueError as error:
            raise JobError(f"loss.args do not suit {job.loss.name}: {error}.") from None
        return self.drafts[key]

    def _draft(self, job: Job, corpus: Corpus, vectors: Vectors | None, loss: type[Loss]) -> Draft:
        proposing = job.hypotheses if job.hypotheses and job.hypotheses.mode != "whole" else None
        model, files = job.model, model_files(proposing) if proposing else {}
        blueprint = _blueprint(job, corpus, vectors, loss, files)
        try:
            backbone = blueprint.build().backbone
        except (ValueError, RuntimeError, AssertionError) as error:  # timm asserts its input sizes
            raise JobError(f"model.args do not suit {model.name}: {error}") from None
        if blueprint.hypotheses and not blueprint.hypotheses.warps and not has_feature_map(backbone):
            raise JobError(
                f"{model.name} has no feature map that ends in an average-pooling layer, or takes images of one size "
                "only. Set hypotheses.mode=crops, or choose one of timm's convolutional networks."
            )
        draft = Draft(_with_own_size(blueprint, backbone, corpus), backbone.width, model.freeze)
        if proposing:
            draft = replace(draft, clusters=proposing.clusters, proposal_files=files)
        if not (isinstance(backbone, LibraryBackbone) and model.args["pretrained"]):
            return draft
        if (key := model.model_dump_json(include={"name", "args"})) not in self.weights:
            weights = _download(backbone, model.name)
            self.weights[key] = weights, _fingerprint(weights)
        return replace(draft, weights=self.weights[key][0], weights_fingerprint=self.weights[key][1])


def _blueprint(job: Job, corpus: Corpus, vectors: Vectors | None, loss: type[Loss], files: Files) -> Blueprint:
    model, sets = job.model, LabelSets(classes_compete=loss.classes_compete, map_method=corpus.map_method)
    return Blueprint(
        task="multi-label" if corpus.multi_label else "single-label",
        backbone=model.name,
        args=model.args,
        head=model.head,
        head_scale=model.head_scale,
        classes=corpus.classes,
        inputs=_blank_inputs(job, corpus, vectors),
        label_sets=sets if corpus.multi_label else None,
        hypotheses=_hypothesis_inputs(job.hypotheses, model.freeze, files) if job.hypotheses else None,
    )


def _hypothesis_inputs(settings: Hypotheses, frozen: bool, files: Files) -> HypothesisInputs:
    whole = settings.mode == "whole"
    return HypothesisInputs(
        generator=settings.generator,
        files_fingerprint=fingerprint_of(files),
        count=0 if whole else settings.count,
        max_side=settings.max_side,
        warps=not settings.own_size if whole else settings.mode == "crops",
        scale=settings.scale,
        normalise=settings.normalise,
        pool=settings.pool,
        half_features=frozen,
    )


def _with_own_size(blueprint: Blueprint, backbone: Backbone, corpus: Corpus) -> Blueprint:
    if not isinstance(backbone, LibraryBackbone) or corpus.image_shape:
        return blueprint
    side = backbone.crop if blueprint.hypotheses else backbone.resize  # a hypothesis is warped, and never cut
    own = {"height": side, "width": side, "interpolation": backbone.interpolation, "squash": backbone.squashes}
    return blueprint.model_copy(update={"inputs": blueprint.inputs.model_copy(update=own)})


def _blank_inputs(job: Job, corpus: Corpus, vectors: Vectors | None) -> TextInputs | ImageInputs:
    if corpus.modality == "text":
        dim = vectors.matrix.shape[1] if vectors else None
        return TextInputs(tokenizer=corpus.tokenizer, max_tokens=job.data.max_tokens, vector_dim=dim, vocabulary=[])
    height, width, channels = corpus.image_shape or USERS_IMAGE_SHAPE
    # HCP has no fixed set of pixels to measure, so it keeps these, which are near those of most photographs.
    mean, std = (0.45, 0.25) if job.hypotheses else (0, 1)
    return ImageInputs(height=height, width=width, mean=[mean] * channels, std=[std] * channels)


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
