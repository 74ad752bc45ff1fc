"""A job's examples, prepared in this process, without Ray."""

from typing import Any

import numpy as np
import pyarrow as pa

from ical_ray.config.given import given_keys
from ical_ray.data.text import tokens
from ical_ray.pipelines.features import Features
from ical_ray.pipelines.model_config import TextInputs
from ical_ray.pipelines.shards import array_of
from ical_ray.pipelines.steps import steps_of
from ical_ray.pipelines.train_data import TrainData, assemble
from ical_ray.pipelines.transforms import Prepared, as_batch
from ical_ray.runs.resolved_job import ResolvedJob, resolve_job


def prepare_locally(keys: dict[str, Any]) -> tuple[ResolvedJob, TrainData]:
    resolved = resolve_job(given_keys(keys))
    return resolved, assemble(resolved.draft, resolved.dataset, arrays_of(resolved), resolved.split, resolved.vectors)


def arrays_of(resolved: ResolvedJob) -> Prepared:
    dataset, max_tokens, arrays = resolved.dataset, resolved.job.data.max_tokens, {}
    if isinstance(resolved.draft.model_config.inputs, TextInputs):
        texts = tokens.tokenize(dataset.inputs.to_pylist(), dataset.tokenizer, max_tokens)
        lexicon = sorted(set(texts.flatten().to_pylist()))
        return Prepared(tokens.number(texts, pa.array(lexicon, pa.string()), max_tokens), lexicon)
    for step in steps_of(resolved.draft):
        run = (
            Features(resolved.draft.model_config, resolved.draft.weights)
            if step.transform == "features"
            else step.transform
        )
        rows = np.arange(step.shape_for(dataset)[0])
        cells = run(as_batch(rows, dataset.inputs[: len(rows)], arrays))["input"].combine_chunks()
        arrays[step.gives] = array_of(cells, step.dtype, step.shape).copy()
    return Prepared(**arrays)
