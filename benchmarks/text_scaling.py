"""What a second core does for CNN-rand's tuned path: a second thread, against a second DDP worker.

python -m benchmarks.text_scaling [--data FOLDER]
"""

import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
import torch.distributed as dist

from benchmarks.sentences import data_argument, load, stepper
from benchmarks.timing import machine, median_seconds
from ical_ray.runs.learners import build_learner
from ical_ray.training.group import Group

STEPS, ROUNDS = 40, 5
LAYOUTS = {"1 worker, 1 thread": (1, 1), "1 worker, 2 threads": (1, 2), "2 workers, 1 thread each": (2, 1)}


def contestant(name: str, data: Path | None, rank: int, workers: int, threads: int) -> Callable[[], None]:
    job, train_data = load(name, data, {"model.name": "cnn-rand"})
    group = Group(rank, workers) if workers > 1 else Group()
    steps = stepper(build_learner(job, train_data, group).step, job, train_data, group, STEPS)

    def call() -> None:
        if rank < workers:
            torch.set_num_threads(threads)
            steps()
        dist.barrier()  # the second process sleeps here while the first works alone

    return call


def measure(rank: int, data: Path | None, rendezvous: str) -> None:
    dist.init_process_group("gloo", init_method=rendezvous, rank=rank, world_size=2)
    for name in "mr", "trec":
        layouts = {label: contestant(name, data, rank, *layout) for label, layout in LAYOUTS.items()}
        seconds = list(median_seconds(layouts, ROUNDS).values())
        if rank == 0:
            cells = (f"{1000 * each / STEPS:.1f} ms ({seconds[0] / each:.2f}x)" for each in seconds)
            print(f"| {name} | {' | '.join(cells)} |", flush=True)
    dist.destroy_process_group()


def main() -> None:
    data = data_argument(__doc__)
    print(f"{machine()}\n\n| Set | {' | '.join(LAYOUTS)} |\n| --- | --- | --- | --- |", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        torch.multiprocessing.spawn(measure, (data, f"file://{scratch}/group"), nprocs=2)


if __name__ == "__main__":
    main()
