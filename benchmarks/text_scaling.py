"""What a second core does for the text networks, by the batch's size: a second thread, against a second DDP worker.

python -m benchmarks.text_scaling [--data FOLDER]
"""

import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
import torch.distributed as dist

from benchmarks.sentences import data_argument, load, stepper
from benchmarks.timing import machine, median_seconds
from ical_ray.pipelines.text_encoder.spec import DEFAULT_MODEL
from ical_ray.runs.learners import build_learner
from ical_ray.training.group import Group

MODELS = {
    "cnn-rand": {"model.name": "cnn-rand"},
    "lstm": {"model.name": "lstm"},
    "the default's head": {"model.name": DEFAULT_MODEL, "model.ngrams": False, "model.probe": False},
}
BATCH_SIZES = (50, 200, 800, 3200)
ROWS_IN_A_TURN = 1600  # at least
ROUNDS = 5
LAYOUTS = {"1 worker, 1 thread": (1, 1), "1 worker, 2 threads": (1, 2), "2 workers, 1 thread each": (2, 1)}


def compare_layouts(model: str, data: Path | None, rank: int) -> None:
    job, train_data = load("mr", data, MODELS[model])

    def contestant(batch_size: int, steps: int, workers: int, threads: int) -> Callable[[], None]:
        sized = job.model_copy(update={"train": job.train.model_copy(update={"batch_size": batch_size})})
        group = Group(rank, workers) if workers > 1 else Group()
        take_steps = stepper(build_learner(sized, train_data, group).step, sized, train_data, group, steps)

        def call() -> None:
            if rank < workers:
                torch.set_num_threads(threads)
                take_steps()
            dist.barrier()  # the second process sleeps here while the first works alone

        return call

    for batch_size in BATCH_SIZES:
        steps = max(ROWS_IN_A_TURN // batch_size, 1)
        layouts = {label: contestant(batch_size, steps, *layout) for label, layout in LAYOUTS.items()}
        seconds = list(median_seconds(layouts, ROUNDS).values())
        if rank == 0:
            cells = (f"{1000 * each / steps:.1f} ms ({seconds[0] / each:.2f}x)" for each in seconds)
            print(f"| {model} | {batch_size} | {' | '.join(cells)} |", flush=True)


def measure(rank: int, data: Path | None, rendezvous: str) -> None:
    dist.init_process_group("gloo", init_method=rendezvous, rank=rank, world_size=2)
    for model in MODELS:
        compare_layouts(model, data, rank)
    dist.destroy_process_group()


def main() -> None:
    data = data_argument(__doc__)
    print(f"{machine()}, on MR\n\n| Model | Batch | {' | '.join(LAYOUTS)} |\n{'| --- ' * 5}|", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        torch.multiprocessing.spawn(measure, (data, f"file://{scratch}/group"), nprocs=2)


if __name__ == "__main__":
    main()
