"""Prepared data and a split → what the workers are sent. Whatever is learnt here sees the training rows alone."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any

import numpy as np
import pyarrow as pa

from ical_ray.data.dataset import Dataset
from ical_ray.data.splits import Split
from ical_ray.data.text.vectors import Vectors
from ical_ray.data.text.vocabulary import choose_vocabulary, word_counts
from ical_ray.errors import JobError
from ical_ray.factories import Code
from ical_ray.pipelines.draft import Draft
from ical_ray.pipelines.hcp.proposals.proposer import Files, whole_images
from ical_ray.pipelines.model_config import ModelConfig, Pretrained, TextInputs, Weights
from ical_ray.pipelines.shards import Shards
from ical_ray.pipelines.transforms import Array, MapWindows, Prepared, nothing

STATISTICS_VALUES = 10_000_000
DEAD_SHARE = 1e-3  # of a typical feature's size
LARGE_PARTS = ("inputs", "weights", "boxes", "images", "proposal_files")  # of `TrainData`, and the same for every split
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainData:
    model_config: ModelConfig
    inputs: Array  # as in `Prepared`
    labels: np.ndarray
    hashes: np.ndarray
    split: Split
    weights: Weights | None = None
    pretrained: Pretrained | None = None
    vector_coverage: dict[str, float] | None = None
    boxes: Array = field(default_factory=nothing)
    chosen: Array = field(default_factory=nothing)
    images: Any = None  # an Arrow array or `Shards` of the files, where HCP's backbone has yet to see them
    proposal_files: Files = field(default_factory=dict)
    code: Code = field(default_factory=dict)
    renumber: np.ndarray | None = None  # the model's row for each token of `inputs`
    alive: np.ndarray | None = None  # which frozen features are not always zero
    map_windows: MapWindows = map

    @property
    def streams(self) -> bool:
        return isinstance(self.inputs, Shards) or isinstance(self.images, Shards)

    def inputs_of(self, rows: np.ndarray) -> np.ndarray:
        return self.inputs[rows] if self.renumber is None else self.renumber[self.inputs[rows]]


def assemble(draft: Draft, dataset: Dataset, prepared: Prepared, split: Split, vectors: Vectors | None) -> TrainData:
    def examples(learnt: dict[str, Any], **parts: Any) -> TrainData:
        model_config = draft.model_config.model_copy(
            update={"inputs": draft.model_config.inputs.model_copy(update=learnt)}
        )
        parts |= {"code": draft.code, "map_windows": prepared.map_windows}
        return TrainData(model_config, prepared.inputs, dataset.labels, dataset.hashes, split, draft.weights, **parts)

    if draft.model_config.hypotheses:
        return examples(
            {},
            boxes=prepared.boxes if len(prepared.boxes) else whole_images(len(dataset.labels)),
            chosen=prepared.chosen,
            images=None if draft.frozen else prepared.images or dataset.inputs,
            proposal_files=draft.proposal_files,
        )
    if draft.frozen:
        largest = reduce(np.maximum, _summaries(prepared, split.train, lambda features: np.abs(features).max(axis=0)))
        return examples({}, alive=largest >= DEAD_SHARE * np.median(largest) + 1e-30)
    if not isinstance(draft.model_config.inputs, TextInputs):
        return examples(_statistics(prepared.inputs, split.train) if prepared.inputs.dtype == np.uint8 else {})

    counts = reduce(np.add, _summaries(prepared, split.train, partial(word_counts, len(prepared.lexicon))))
    vocabulary = choose_vocabulary(prepared.lexicon, counts, vectors)
    return examples(
        {"vocabulary": vocabulary.words},
        renumber=vocabulary.renumber,
        pretrained=None if vocabulary.pretrained is None else (vocabulary.pretrained_rows, vocabulary.pretrained),
        vector_coverage=vocabulary.coverage,
    )


def _summaries(prepared: Prepared, rows: np.ndarray, of: Callable[[np.ndarray], np.ndarray]) -> Iterator[np.ndarray]:
    """A vector for each window of these rows' inputs."""
    if isinstance(inputs := prepared.inputs, Shards):
        tables = prepared.map_windows(lambda own: pa.table({"value": of(inputs[own])}), inputs.windows(rows))
        return (table["value"].to_numpy() for table in tables)
    return iter([of(inputs[rows])])


def report_coverage(examples: TrainData) -> None:
    if coverage := examples.vector_coverage:
        if not coverage["words"]:
            raise JobError(
                "model.vectors holds none of the training rows' words. Check the vectors' language and case."
            )
        log.info(
            "The vectors cover %.1f%% of the training words and %.1f%% of their occurrences",
            100 * coverage["words"],
            100 * coverage["tokens"],
        )


def _statistics(images: Array, rows: np.ndarray) -> dict[str, Any]:
    """Each channel's mean and standard deviation, from evenly spaced images."""
    stride = max(len(rows) * int(np.prod(images.shape[1:])) // STATISTICS_VALUES, 1)
    sample = images[rows[::stride]].reshape(-1, images.shape[3]) / 255
    return {"mean": sample.mean(0).tolist(), "std": sample.std(0).clip(min=1e-3).tolist()}
