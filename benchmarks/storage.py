"""What slow storage costs: python -m benchmarks.storage

A run trains on one core, on a disk and on an S3 that takes 50 ms for each request, in turns. The time runs from the end
of the first epoch to the start of the last, so it has the validation, the checkpoints and the progress. The digits'
epochs are shorter than one write, which is the hardest case. Then the requests of studies of three sizes are counted.
"""

import statistics
import tempfile
import time
import uuid
from collections.abc import Callable
from itertools import pairwise

import ray
import torch

import ical_ray
from benchmarks.slow_s3 import BUCKET, slow_s3
from benchmarks.timing import machine, verdict
from ical_ray.backends.local import LocalBackend
from ical_ray.backends.ray.connect import SETTINGS
from ical_ray.config.given import given_keys
from ical_ray.environment import default_variables
from ical_ray.io.lease import leased
from ical_ray.io.paths import Location, locate
from ical_ray.pipelines.train_data import TrainData
from ical_ray.runs.channel import Channel
from ical_ray.runs.folder import Run
from ical_ray.runs.preprocessor import Preprocessor
from ical_ray.runs.receiver import Receiver
from ical_ray.runs.resolved_job import ResolvedJob, resolve_job
from ical_ray.runs.trainer import train_worker
from ical_ray.training.group import Group
from ical_ray.workflows.watch import following

DELAY_SECONDS = 0.05
JOB = {"data.name": "digits", "train.epochs": 30}
ROUNDS = 5
TARGET_RATIO = 0.95
TRIALS = (8, 16, 32)
MOST_GROWTH = 1.1  # of the requests for each further trial, from the smaller step to the larger


def training_seconds(resolved: ResolvedJob, data: TrainData, storage: Location) -> float:
    run = Run(storage / uuid.uuid4().hex)
    epoch_ends = []

    def on_epoch(history: object) -> None:
        epoch_ends.append(time.perf_counter())

    with leased(storage, run.folder.name):
        run.begin(resolved.job, resolved.describe_data(None), backend="local")
        with Receiver(run, Channel()) as receiver, following(receiver.poll):
            train_worker(resolved.job, data, run, Group(), channel=receiver.channel, on_epoch=on_epoch)
    return epoch_ends[-1] - epoch_ends[0]


def time_training(folder: str) -> None:
    torch.set_num_threads(1)
    resolved = resolve_job(given_keys(JOB))
    data = Preprocessor(locate(folder)).train_data(resolved, LocalBackend())
    with slow_s3(DELAY_SECONDS):
        places = locate(folder), locate(BUCKET)
        rounds = [[training_seconds(resolved, data, place) for place in places] for _ in range(ROUNDS)]
    on_disk, on_s3 = (statistics.median(seconds) for seconds in zip(*rounds, strict=True))
    ratio = on_disk / on_s3
    print(f"{resolved.job.epochs - 2} epochs take {on_disk:.2f} s on a disk, and {on_s3:.2f} s on the slow S3.")
    print(f"That is {ratio:.3f} times the speed, target {TARGET_RATIO}: {verdict(ratio >= TARGET_RATIO)}")


def count_requests(folder: str) -> None:
    keys = JOB | {"train.epochs": 2, "storage": BUCKET, "tracking.uri": f"sqlite:///{folder}/mlflow.db"}
    space = {"space": {"train.learning_rate": {"log_uniform": [1e-4, 1e-2]}}}
    studies: dict[str, Callable[[int], object]] = {
        "compare": lambda trials: ical_ray.compare(keys | {"compare.folds": 1, "compare.seeds": trials // 2}),
        "tune": lambda trials: ical_ray.tune(space, keys | {"tune.trials": trials}),
    }
    with slow_s3(0) as requests_so_far, default_variables(**SETTINGS):
        ray.init(address="local", include_dashboard=False, logging_level="ERROR")
        studies["compare"](4)  # prepares the data
        for verb, study in studies.items():
            counts = {}
            for trials in TRIALS:
                before = requests_so_far()
                study(trials)
                counts[trials] = requests_so_far() - before
            early, late = ((counts[more] - counts[fewer]) / (more - fewer) for fewer, more in pairwise(TRIALS))
            sizes = ", ".join(f"{count:,} for {trials} trials" for trials, count in counts.items())
            is_linear = late <= MOST_GROWTH * early
            print(f"Requests of {verb}: {sizes}.")
            print(f"Each further trial takes {early:.0f}, and then {late:.0f}. Linear growth: {verdict(is_linear)}")
        ray.shutdown()


def main() -> None:
    print(machine())
    with tempfile.TemporaryDirectory() as folder:
        time_training(folder)
        count_requests(folder)


if __name__ == "__main__":
    main()
