"""Prepared data and a split → what the workers are sent. Whatever is learnt here sees the training rows alone."""

import logging
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from ical_ray.data.corpus import Corpus
from ical_ray.data.hypotheses.proposer import Files, whole_images
from ical_ray.data.splits import Split
from ical_ray.data.transforms import Prepared, nothing
from ical_ray.data.vectors import Vectors
from ical_ray.data.vocabulary import choose_vocabulary
from ical_ray.errors import JobError
from ical_ray.factories import Code
from ical_ray.tasks.blueprint import Blueprint, Pretrained, TextInputs, Weights
from ical_ray.tasks.draft import Draft

STATISTICS_VALUES = 10_000_000
LARGE_PARTS = ("inputs", "weights", "boxes", "images", "proposal_files")  # of `Examples`, and the same for every split
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Examples:
    blueprint: Blueprint
    inputs: np.ndarray  # as in `Prepared`
    labels: np.ndarray
    hashes: np.ndarray
    split: Split
    weights: Weights | None = None
    pretrained: Pretrained | None = None
    vector_coverage: dict[str, float] | None = None
    boxes: np.ndarray = field(default_factory=nothing)
    chosen: np.ndarray = field(default_factory=nothing)
    images: pa.Array = None  # the files, where HCP's backbone has yet to see them
    proposal_files: Files = field(default_factory=dict)
    code: Code = field(default_factory=dict)


def assemble(draft: Draft, corpus: Corpus, prepared: Prepared, split: Split, vectors: Vectors | None) -> Examples:
    def examples(inputs: np.ndarray, learnt: dict[str, Any]) -> Examples:
        blueprint = draft.blueprint.model_copy(update={"inputs": draft.blueprint.inputs.model_copy(update=learnt)})
        return Examples(blueprint, inputs, corpus.labels, corpus.hashes, split, draft.weights, code=draft.code)

    if draft.blueprint.hypotheses:
        return replace(
            examples(prepared.inputs, {}),
            boxes=prepared.boxes if len(prepared.boxes) else whole_images(len(corpus.labels)),
            chosen=prepared.chosen,
            images=None if draft.frozen else corpus.inputs,
            proposal_files=draft.proposal_files,
        )
    if not isinstance(draft.blueprint.inputs, TextInputs):
        is_pixels = prepared.inputs.dtype == np.uint8
        return examples(prepared.inputs, _statistics(prepared.inputs, split.train) if is_pixels else {})

    vocabulary = choose_vocabulary(prepared.lexicon, prepared.inputs[split.train], vectors)
    return replace(
        examples(vocabulary.renumber[prepared.inputs], {"vocabulary": vocabulary.words}),
        pretrained=None if vocabulary.pretrained is None else (vocabulary.pretrained_rows, vocabulary.pretrained),
        vector_coverage=vocabulary.coverage,
    )


def report_coverage(examples: Examples) -> None:
    if coverage := examples.vector_coverage:
        if not coverage["words"]:
            raise JobError(
                "model.vectors holds none of the training rows' words. Check the vectors' language and case."
            )
        level = logging.WARNING if coverage["tokens"] < 0.5 else logging.INFO
        log.log(
            level,
            "The vectors cover %.1f%% of the training words and %.1f%% of their occurrences",
            100 * coverage["words"],
            100 * coverage["tokens"],
        )


def _statistics(images: np.ndarray, rows: np.ndarray) -> dict[str, Any]:
    """Each channel's mean and standard deviation, from evenly spaced images."""
    stride = max(len(rows) * images[0].size // STATISTICS_VALUES, 1)
    sample = images[rows[::stride]].reshape(-1, images.shape[3]) / 255
    return {"mean": sample.mean(0).tolist(), "std": sample.std(0).clip(min=1e-3).tolist()}
