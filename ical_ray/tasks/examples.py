"""Prepared data and a split → what the workers are sent. Whatever is learnt here sees the training rows alone."""

from dataclasses import dataclass

import numpy as np

from ical_ray.config.job import Job
from ical_ray.data.corpus import Corpus
from ical_ray.data.splits import Split
from ical_ray.data.transforms import Prepared
from ical_ray.data.vectors import Vectors
from ical_ray.data.vocabulary import choose_vocabulary
from ical_ray.tasks.blueprint import Blueprint, ImageInputs, Pretrained, TextInputs


@dataclass(frozen=True)
class Examples:
    blueprint: Blueprint
    inputs: np.ndarray
    labels: np.ndarray
    hashes: np.ndarray
    split: Split
    pretrained: Pretrained | None = None
    vector_coverage: dict[str, float] | None = None


def assemble(job: Job, corpus: Corpus, prepared: Prepared, split: Split, vectors: Vectors | None) -> Examples:
    def blueprint(inputs: TextInputs | ImageInputs) -> Blueprint:
        return Blueprint(backbone=job.model.name, args=job.model.args, classes=corpus.classes, inputs=inputs)

    if corpus.modality == "image":
        inputs = _image_inputs(prepared.inputs[split.train])
        return Examples(blueprint(inputs), prepared.inputs, corpus.labels, corpus.hashes, split)

    vocabulary = choose_vocabulary(prepared.lexicon, prepared.inputs[split.train], vectors)
    pretrained = None if vocabulary.pretrained is None else (vocabulary.pretrained_rows, vocabulary.pretrained)
    text = TextInputs(
        tokenizer=corpus.tokenizer,
        max_tokens=job.data.max_tokens,
        vector_dim=pretrained[1].shape[1] if pretrained else None,
        vocabulary=vocabulary.words,
    )
    tokens = vocabulary.renumber[prepared.inputs]
    return Examples(blueprint(text), tokens, corpus.labels, corpus.hashes, split, pretrained, vocabulary.coverage)


def _image_inputs(images: np.ndarray) -> ImageInputs:
    _, height, width, channels = images.shape
    sample = images[:: max(len(images) // 2000, 1)].reshape(-1, channels) / 255
    return ImageInputs(
        height=height, width=width, mean=sample.mean(0).tolist(), std=sample.std(0).clip(min=1e-3).tolist()
    )
