"""A job's examples, prepared in this process, without Ray."""

from typing import Any

import numpy as np
import pyarrow as pa

from ical_ray.config.given import given_keys
from ical_ray.data import tokens
from ical_ray.data.shards import array_of
from ical_ray.data.transforms import Prepared, as_batch
from ical_ray.tasks.blueprint import TextInputs
from ical_ray.tasks.examples import Examples, assemble
from ical_ray.tasks.features import Features
from ical_ray.tasks.plan import Plan, make_plan
from ical_ray.tasks.steps import steps_of


def prepare_locally(keys: dict[str, Any]) -> tuple[Plan, Examples]:
    plan = make_plan(given_keys(keys))
    return plan, assemble(plan.draft, plan.corpus, arrays_of(plan), plan.split, plan.vectors)


def arrays_of(plan: Plan) -> Prepared:
    corpus, max_tokens, arrays = plan.corpus, plan.job.data.max_tokens, {}
    if isinstance(plan.draft.blueprint.inputs, TextInputs):
        texts = tokens.tokenize(corpus.inputs.to_pylist(), corpus.tokenizer, max_tokens)
        lexicon = sorted(set(texts.flatten().to_pylist()))
        return Prepared(tokens.number(texts, pa.array(lexicon, pa.string()), max_tokens), lexicon)
    for step in steps_of(plan.draft):
        run = Features(plan.draft.blueprint, plan.draft.weights) if step.transform == "features" else step.transform
        rows = np.arange(step.shape_for(corpus)[0])
        cells = run(as_batch(rows, corpus.inputs[: len(rows)], arrays))["input"].combine_chunks()
        arrays[step.gives] = array_of(cells, step.dtype, step.shape).copy()
    return Prepared(**arrays)
