"""A built-in sentence set and the product's learner for it, without Ray."""

import argparse
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import torch

from ical_ray.config.job import Job
from ical_ray.data import tokens
from ical_ray.data.transforms import Prepared
from ical_ray.tasks.examples import Examples, assemble
from ical_ray.training.feed import Batch, Feed
from ical_ray.training.group import Group
from ical_ray.workflows.plan import make_plan


def data_argument(description: str | None) -> Path | None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, help="holds mr/, cr/, subj/, mpqa/ and trec/; default: download them")
    return parser.parse_args().data


def load(name: str, data: Path | None, keys: dict[str, Any]) -> tuple[Job, Examples]:
    plan = make_plan({"data.name": name, "data.path": str(data / name) if data else None, "loss.name": "ical", **keys})
    texts = tokens.tokenize(plan.corpus.inputs.to_pylist(), plan.corpus.tokenizer, plan.job.data.max_tokens)
    lexicon = sorted(set(texts.flatten().to_pylist()))
    prepared = Prepared(tokens.number(texts, pa.array(lexicon), plan.job.data.max_tokens), lexicon)
    return plan.job, assemble(plan.job, plan.corpus, prepared, plan.split, plan.vectors)


def stepper(
    step: Callable[[Batch], object], job: Job, examples: Examples, group: Group, steps: int
) -> Callable[[], None]:
    """Each call takes the next `steps` steps through the shuffled training rows."""
    rows = examples.split.train
    feed = Feed(
        torch.tensor(examples.inputs[rows]), torch.tensor(examples.labels[rows]), job.train.batch_size, 0, group
    )
    batches: Iterator[Batch] = itertools.chain.from_iterable(map(feed.batches, itertools.count()))

    def call() -> None:
        for batch in itertools.islice(batches, steps):
            step(batch)

    return call
