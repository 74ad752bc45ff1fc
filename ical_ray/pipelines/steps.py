"""The steps that prepare a dataset. Each is cached on its own, so that jobs share all up to where they differ."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from ical_ray.data.dataset import Dataset
from ical_ray.pipelines.draft import Draft
from ical_ray.pipelines.features import warp_batch
from ical_ray.pipelines.hcp.proposals.transforms import propose_batch, select_batch
from ical_ray.pipelines.model_config import EncoderInputs, HypothesisInputs, ImageInputs, TextInputs
from ical_ray.pipelines.transforms import as_it_is, decode_batch, subword_batch

BLOCK_BYTES = 2**24
SLOW_ROWS = 32  # a block of rows that take a good part of a second each


@dataclass(frozen=True)
class Step:
    gives: str  # a field of `Prepared`. Later steps find it as a column, unless it is `inputs`.
    doing: str
    settings: Any  # all that the result depends on, beside the dataset
    dtype: str
    shape: tuple[int, ...]  # of one row
    most_rows: int
    # `tokens` takes two passes over the dataset, and `features` a network that is built once.
    transform: Callable[[pa.Table], pa.Table] | str
    for_test_rows: bool = True

    def shape_for(self, dataset: Dataset) -> tuple[int, ...]:
        """The source's own test rows come last, and are in no split's or fold's training."""
        return len(dataset.labels) - (0 if self.for_test_rows else len(dataset.rows_in("test"))), *self.shape

    def row_bytes(self, dataset: Dataset) -> int:
        if self.dtype == "object":
            return _mean_input_bytes(dataset)
        return int(np.prod(self.shape)) * np.dtype(self.dtype).itemsize

    def block_rows(self, dataset: Dataset) -> int:
        return min(self.most_rows, BLOCK_BYTES // max(self.row_bytes(dataset), _mean_input_bytes(dataset)) + 1)


def _mean_input_bytes(dataset: Dataset) -> int:
    return dataset.input_bytes // len(dataset.labels) + 1


def prepared_bytes(draft: Draft, dataset: Dataset) -> int:
    """Of all that the workers read."""
    return sum(step.shape_for(dataset)[0] * step.row_bytes(dataset) for step in steps_of(draft, streamed=True))


def steps_of(draft: Draft, streamed: bool = False) -> list[Step]:
    inputs, hypotheses = draft.model_config.inputs, draft.model_config.hypotheses
    if isinstance(inputs, TextInputs):
        settings = [inputs.tokenizer, inputs.max_tokens]
        return [Step("inputs", "Tokenising", settings, "int32", (inputs.max_tokens,), 4096, "tokens")]
    if hypotheses and isinstance(inputs, ImageInputs):
        images = Step("images", "Storing the images", None, "object", (), 4096, as_it_is)
        return _of_hypotheses(draft, inputs, hypotheses) + [images] * (streamed and not draft.frozen)
    if draft.frozen:
        return [Step("inputs", "Computing features", _network(draft), "float32", (draft.width,), 512, "features")]
    if isinstance(inputs, EncoderInputs):
        own: dict[str, Any] = {"tokenizer": inputs.tokenizer, "max_tokens": inputs.max_tokens}
        return [Step("inputs", "Tokenising", own, "int32", (inputs.max_tokens,), 4096, partial(subword_batch, **own))]
    fit: dict[str, Any] = {"shape": inputs.shape, "interpolation": inputs.interpolation, "squash": inputs.squash}
    decode = partial(decode_batch, **fit, decoding=inputs.decoding)
    return [Step("inputs", "Decoding", [fit, inputs.decoding.model_dump()], "uint8", inputs.shape, 4096, decode)]


def _of_hypotheses(draft: Draft, inputs: ImageInputs, hypotheses: HypothesisInputs) -> list[Step]:
    side, count, clusters = hypotheses.max_side, hypotheses.count, draft.clusters
    reading: dict[str, Any] = {"max_side": side, "decoding": inputs.decoding}
    pixels = [side, inputs.decoding.model_dump()]
    boxes = [hypotheses.generator, count, pixels, draft.proposals_fingerprint] if count else [pixels]
    propose = partial(propose_batch, **reading, generator=hypotheses.generator, count=count, files=draft.proposal_files)
    steps = (
        [Step("boxes", "Proposing hypotheses", boxes, "float32", (1 + count, 4), SLOW_ROWS, propose)] if count else []
    )
    if clusters:
        select = partial(select_batch, **reading, clusters=clusters)
        steps.append(
            Step("chosen", "Clustering hypotheses", [boxes, clusters], "int32", (clusters,), SLOW_ROWS, select)
        )
    if draft.frozen:
        settings, shape = [boxes, hypotheses.warps, hypotheses.scale, _network(draft)], (1 + count, draft.width)
        steps.append(Step("inputs", "Computing features", settings, "float16", shape, SLOW_ROWS, "features"))
    elif hypotheses.warps:
        warp, shapes = partial(warp_batch, **reading, size=inputs.height), (1 + clusters, *inputs.shape)
        steps.append(
            Step("inputs", "Warping crops", [boxes, shapes], "uint8", shapes, SLOW_ROWS, warp, for_test_rows=False)
        )
    return steps


def _network(draft: Draft) -> list[Any]:
    return [draft.model_config.model_dump(include={"backbone", "args", "inputs"}), draft.weights_fingerprint]
