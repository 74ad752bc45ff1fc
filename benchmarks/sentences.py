"""The sentence sets, and steps through them, for the text benchmarks."""

import argparse
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

from benchmarks.local import prepare_locally
from ical_ray.config.job import Job
from ical_ray.pipelines.train_data import TrainData
from ical_ray.training.group import Group
from ical_ray.training.loader import Batch, BatchLoader


def data_argument(description: str | None) -> Path | None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, help="holds mr/, cr/, subj/, mpqa/ and trec/; default: download them")
    return parser.parse_args().data


def load(name: str, data: Path | None, keys: dict[str, Any]) -> tuple[Job, TrainData]:
    """One of the sentence sets, for ICAL."""
    resolved, examples = prepare_locally(
        {"data.name": name, "data.path": data and data / name, "loss.name": "ical"} | keys
    )
    return resolved.job, examples


def stepper(
    step: Callable[[Batch], object], job: Job, examples: TrainData, group: Group, steps: int
) -> Callable[[], None]:
    """Each call takes the next `steps` steps through the shuffled training rows."""
    rows = examples.split.train
    loader = BatchLoader(
        torch.tensor(examples.inputs_of(rows)), torch.tensor(examples.labels[rows]), job.train.batch_size, 0, group
    )
    batches: Iterator[Batch] = itertools.chain.from_iterable(map(loader.batches, itertools.count()))

    def call() -> None:
        for batch in itertools.islice(batches, steps):
            step(batch)

    return call
