"""What a trial costs beyond its training: python -m benchmarks.trials

A short and a long comparison run one trial at a time, on one Ray. The difference of their times, for each further
trial, is set against the same trial's time in this process, where there is no Ray, Tune or MLflow.
"""

import tempfile
import time

import ray
import torch

import ical_ray
from benchmarks.timing import machine, median_seconds, verdict
from ical_ray.backends.local import LocalBackend
from ical_ray.backends.ray.connect import SETTINGS
from ical_ray.config.given import given_keys
from ical_ray.environment import default_variables
from ical_ray.io.paths import locate
from ical_ray.runs.learners import build_learner
from ical_ray.runs.preprocessor import Preprocessor
from ical_ray.runs.resolved_job import resolve_job
from ical_ray.training.group import Group
from ical_ray.training.loader import BatchLoader
from ical_ray.training.loop import Hooks, Stage, fit

JOB = {"data.name": "digits", "train.epochs": 2}
FEW, MANY = 2, 32  # seeds, for each of two arms
TARGET_SECONDS = 1.0


def bare_training_seconds() -> float:
    torch.set_num_threads(1)
    resolved = resolve_job(given_keys(JOB))
    with tempfile.TemporaryDirectory() as storage:
        train_data = Preprocessor(locate(storage)).train_data(resolved, LocalBackend())
    rows = train_data.split.train
    train = resolved.job.train
    loader = BatchLoader(
        torch.tensor(train_data.inputs_of(rows)), torch.tensor(train_data.labels[rows]), train.batch_size, 0, Group()
    )

    def call() -> None:
        learner = build_learner(resolved.job, train_data, Group())
        fit(learner, [Stage(loader, train.epochs)], Hooks(dict), seed=0, select_by="epoch")

    return median_seconds({"bare": call}, rounds=9)["bare"]


def comparison_seconds(storage: str, seeds: int) -> float:
    start = time.perf_counter()
    ical_ray.compare(JOB, {"storage": storage, "compare.folds": 1, "compare.seeds": seeds, "scaling.trials_at_once": 1})
    return time.perf_counter() - start


def main() -> None:
    print(machine())
    bare = bare_training_seconds()
    with default_variables(**SETTINGS), tempfile.TemporaryDirectory() as storage:
        ray.init(address="local", include_dashboard=False, logging_level="ERROR")
        _, few, many = (comparison_seconds(storage, seeds) for seeds in (FEW, FEW, MANY))  # the first prepares the data
        ray.shutdown()
    each = (many - few) / (2 * (MANY - FEW))
    print(f"{2 * FEW} trials take {few:.1f} s, and {2 * MANY} take {many:.1f} s: {each:.2f} s for each further one.")
    print(f"Its training steps alone take {bare:.2f} s, so a trial takes {each / bare:.1f} times as long.")
    print(f"Overhead {each - bare:.2f} s, target {TARGET_SECONDS:g} s: {verdict(each - bare <= TARGET_SECONDS)}")


if __name__ == "__main__":
    main()
