"""A job's examples and steps in this process, without Ray."""

import argparse
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from ical_ray.config.given import given_keys
from ical_ray.config.job import Job
from ical_ray.data import tokens
from ical_ray.data.shards import array_of
from ical_ray.data.transforms import Prepared, as_batch
from ical_ray.tasks.blueprint import TextInputs
from ical_ray.tasks.examples import Examples, assemble
from ical_ray.tasks.features import Features
from ical_ray.tasks.plan import Plan, make_plan
from ical_ray.tasks.steps import steps_of
from ical_ray.training.feed import Batch, Feed
from ical_ray.training.group import Group


def data_argument(description: str | None) -> Path | None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, help="holds mr/, cr/, subj/, mpqa/ and trec/; default: download them")
    return parser.parse_args().data


def prepare_locally(keys: dict[str, Any]) -> tuple[Plan, Examples]:
    plan = make_plan(given_keys(keys))
    return plan, assemble(plan.draft, plan.corpus, prepared_locally(plan), plan.split, plan.vectors)


def prepared_locally(plan: Plan) -> Prepared:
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


def load(name: str, data: Path | None, keys: dict[str, Any]) -> tuple[Job, Examples]:
    """One of the sentence sets, for ICAL."""
    plan, examples = prepare_locally({"data.name": name, "data.path": data and data / name, "loss.name": "ical"} | keys)
    return plan.job, examples


def stepper(
    step: Callable[[Batch], object], job: Job, examples: Examples, group: Group, steps: int
) -> Callable[[], None]:
    """Each call takes the next `steps` steps through the shuffled training rows."""
    rows = examples.split.train
    feed = Feed(
        torch.tensor(examples.inputs_of(rows)), torch.tensor(examples.labels[rows]), job.train.batch_size, 0, group
    )
    batches: Iterator[Batch] = itertools.chain.from_iterable(map(feed.batches, itertools.count()))

    def call() -> None:
        for batch in itertools.islice(batches, steps):
            step(batch)

    return call
