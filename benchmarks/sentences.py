"""The sentence sets, and steps through them, for the text benchmarks."""

import argparse
import itertools
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

from ical_ray.backends.local import LocalBackend
from ical_ray.config.given import given_keys
from ical_ray.config.job import Job
from ical_ray.io.paths import locate
from ical_ray.pipelines.train_data import TrainData
from ical_ray.runs.preprocessor import Preprocessor
from ical_ray.runs.resolved_job import resolve_job
from ical_ray.training.group import Group
from ical_ray.training.loader import Batch, BatchLoader


def data_argument(description: str | None) -> Path | None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, help="holds mr/, cr/, subj/, mpqa/ and trec/; default: download them")
    return parser.parse_args().data


def load(name: str, data: Path | None, keys: dict[str, Any]) -> tuple[Job, TrainData]:
    """One of the sentence sets, for ICAL."""
    keys = {"data.name": name, "data.path": data and data / name, "loss.name": "ical"} | keys
    resolved = resolve_job(given_keys(keys))
    with tempfile.TemporaryDirectory() as storage:
        train_data = Preprocessor(locate(storage)).train_data(resolved, LocalBackend())
    return resolved.job, train_data


def stepper(
    step: Callable[[Batch], object], job: Job, train_data: TrainData, group: Group, steps: int
) -> Callable[[], None]:
    """Each call takes the next `steps` steps through the shuffled training rows."""
    rows = train_data.split.train
    loader = BatchLoader(
        torch.tensor(train_data.inputs_of(rows)), torch.tensor(train_data.labels[rows]), job.train.batch_size, 0, group
    )
    batches: Iterator[Batch] = itertools.chain.from_iterable(map(loader.batches, itertools.count()))

    def call() -> None:
        for batch in itertools.islice(batches, steps):
            step(batch)

    return call
