"""The sentence sets, and steps through them, for the text benchmarks."""

import argparse
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

from benchmarks.local import prepare_locally
from ical_ray.config.job import Job
from ical_ray.tasks.examples import Examples
from ical_ray.training.feed import Batch, Feed
from ical_ray.training.group import Group


def data_argument(description: str | None) -> Path | None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, help="holds mr/, cr/, subj/, mpqa/ and trec/; default: download them")
    return parser.parse_args().data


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
