"""A job's model as far as it is known before the data is prepared. Building it refuses settings that do not fit."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ical_ray.config.job import Hypotheses, Job
from ical_ray.data.dataset import Dataset
from ical_ray.data.image.decoding import DEFAULT_DECODING, FIRST_DECODING, Decoding, window_of
from ical_ray.data.image.images import deep_range_of
from ical_ray.data.splits import split_rows
from ical_ray.data.text.vectors import Vectors
from ical_ray.errors import JobError
from ical_ray.factories import Code, code_of, is_own
from ical_ray.losses.base import Loss, Setting
from ical_ray.losses.own import OwnLoss
from ical_ray.losses.registry import loss_of
from ical_ray.models.classifier import Backbone
from ical_ray.models.libraries import LibraryBackbone
from ical_ray.models.registry import is_encoder
from ical_ray.pipelines.hcp.boxes import has_feature_map
from ical_ray.pipelines.hcp.proposals.model_files import model_files
from ical_ray.pipelines.hcp.proposals.proposer import Files, fingerprint_of
from ical_ray.pipelines.model_config import (
    HypothesisInputs,
    ImageInputs,
    Inputs,
    LabelSets,
    ModelConfig,
    TextInputs,
    Weights,
)
from ical_ray.pipelines.pretrained import Fetched, image_network, text_encoder

USERS_IMAGE_SHAPE = (32, 32, 3)  # what the built-in networks were designed for
WINDOW_IMAGES = 256  # how many give the window of deep images


@dataclass(frozen=True)
class Draft:
    model_config: ModelConfig  # with an empty vocabulary, or without the images' statistics
    width: int
    frozen: bool = False
    weights: Weights | None = None  # a pretrained backbone's. Only the driver downloads them.
    weights_fingerprint: str | None = None
    clusters: int = 0
    proposal_files: Files = field(default_factory=dict)
    code: Code = field(default_factory=dict)  # of a `py:` backbone and a `py:` loss

    @property
    def proposals_fingerprint(self) -> str | None:
        return self.model_config.hypotheses.files_fingerprint if self.model_config.hypotheses else None


class Drafter:
    """Drafts many jobs. Those that agree get the very same draft, or at least the same weights."""

    def __init__(self) -> None:
        self.drafts: dict[str, Draft] = {}
        self.fetched: dict[str, Fetched] = {}

    def draft(self, job: Job, dataset: Dataset, vectors: Vectors | None) -> Draft:
        loss = loss_of(job.loss.name, dataset.multi_label)
        parts: Any = {
            "data": True,
            "model": True,
            "hypotheses": set(Hypotheses.model_fields) - {"stages", "rate_factor"},
        }
        of_the_loss = job.loss.name if is_own(job.loss.name) else loss.classes_compete
        if (key := f"{job.model_dump_json(include=parts)} {of_the_loss}") not in self.drafts:
            self.drafts[key] = self._draft(job, dataset, vectors, loss)
        try:
            built = loss(Setting(len(dataset.classes), self.drafts[key].width, 1, job.loss.margin), **job.loss.args)
        except ValueError as error:
            raise JobError(f"loss.args do not suit {job.loss.name}: {error}.") from None
        if isinstance(built, OwnLoss):
            built.try_out(dataset.multi_label)
        return self.drafts[key]

    def _draft(self, job: Job, dataset: Dataset, vectors: Vectors | None, loss: type[Loss]) -> Draft:
        proposing = job.hypotheses if job.hypotheses and job.hypotheses.mode != "whole" else None
        model, files = job.model, model_files(proposing) if proposing else {}
        if is_encoder(model.name) and model.name not in self.fetched:
            self.fetched[model.name] = text_encoder(model.name)
        fetched = self.fetched.get(model.name)
        model_config = _blueprint(job, dataset, _blank_inputs(job, dataset, vectors, fetched), loss, files)
        try:
            backbone = model_config.build().backbone
        except (ValueError, RuntimeError, AssertionError) as error:  # timm asserts its input sizes
            raise JobError(f"model.args do not suit {model.name}: {error}") from None
        if model_config.hypotheses and not model_config.hypotheses.warps and not has_feature_map(backbone):
            raise JobError(
                f"{model.name} has no feature map that ends in an average-pooling layer, or takes images of one size "
                "only. Set hypotheses.mode=crops, or choose one of timm's convolutional networks."
            )
        code = model_config.code | code_of(job.loss.name)
        draft = Draft(_with_own_size(model_config, backbone, dataset), backbone.width, model.freeze, code=code)
        if proposing:
            draft = replace(draft, clusters=proposing.clusters, proposal_files=files)
        if isinstance(backbone, LibraryBackbone) and model.args["pretrained"]:
            if (key := model.model_dump_json(include={"name", "args"})) not in self.fetched:
                self.fetched[key] = image_network(model.name, backbone)
            fetched = self.fetched[key]
        return replace(draft, weights=fetched.weights, weights_fingerprint=fetched.fingerprint) if fetched else draft


def _blueprint(job: Job, dataset: Dataset, inputs: Inputs, loss: type[Loss], files: Files) -> ModelConfig:
    model, sets = job.model, LabelSets(classes_compete=loss.classes_compete, map_method=dataset.map_method)
    return ModelConfig(
        task="multi-label" if dataset.multi_label else "single-label",
        backbone=model.name,
        args=model.args,
        head=model.head,
        head_scale=model.head_scale,
        classes=dataset.classes,
        adapter=model.adapter,
        code=code_of(model.name),
        inputs=inputs,
        label_sets=sets if dataset.multi_label else None,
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


def _with_own_size(model_config: ModelConfig, backbone: Backbone, dataset: Dataset) -> ModelConfig:
    if not isinstance(backbone, LibraryBackbone) or dataset.image_shape:
        return model_config
    side = backbone.crop if model_config.hypotheses else backbone.resize  # a hypothesis is warped, and never cut
    own = {"height": side, "width": side, "interpolation": backbone.interpolation, "squash": backbone.squashes}
    return model_config.model_copy(update={"inputs": model_config.inputs.model_copy(update=own)})


def _blank_inputs(job: Job, dataset: Dataset, vectors: Vectors | None, fetched: Fetched | None) -> Inputs:
    if fetched and fetched.inputs:
        return fetched.inputs.model_copy(update={"max_tokens": min(job.data.max_tokens, fetched.inputs.max_tokens)})
    if dataset.modality == "text":
        dim = vectors.matrix.shape[1] if vectors else None
        return TextInputs(tokenizer=dataset.tokenizer, max_tokens=job.data.max_tokens, vector_dim=dim, vocabulary=[])
    height, width, channels = dataset.image_shape or USERS_IMAGE_SHAPE
    # HCP has no fixed set of pixels to measure, so it keeps these, which are near those of most photographs.
    mean, std = (0.45, 0.25) if job.hypotheses else (0, 1)
    decoding = _decoding(job, dataset)
    return ImageInputs(height=height, width=width, decoding=decoding, mean=[mean] * channels, std=[std] * channels)


def _decoding(job: Job, dataset: Dataset) -> Decoding:
    """The job's rule, with a window from evenly spaced training images.

    Those are the dataset's own split's, which no seed moves, so all of a study's runs share the prepared rows.
    """
    if job.data.has_first_rules:
        return FIRST_DECODING
    if dataset.image_shape:  # a built-in set, of 8 bits
        return DEFAULT_DECODING
    rows = np.sort(split_rows(dataset).train)
    sample = rows[:: math.ceil(len(rows) / WINDOW_IMAGES)]
    ranges = [deep_range_of(content) for batch in dataset.batches(sample) for content in batch]
    return Decoding(window=window_of([found for found in ranges if found]))
