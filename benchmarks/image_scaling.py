"""ResNet-20 on two DDP workers against one, with one thread each and the same global batch.

python -m benchmarks.image_scaling [--data FOLDER]
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
import torch.distributed as dist

from benchmarks import resnet
from benchmarks.timing import machine, median_seconds, verdict
from ical_ray.training.group import Group
from ical_ray.training.precision import has_native_bfloat16

TARGET = 1.6
STEPS, ROUNDS = 5, 11


def contestant(rows: resnet.Rows, rank: int, workers: int) -> Callable[[], None]:
    group = Group(rank, workers) if workers > 1 else Group()
    _, training = resnet.tuned(rows, STEPS * (ROUNDS + 1), group, has_native_bfloat16(group.device))
    steps = resnet.advance(training, STEPS, group.device)

    def call() -> None:
        if rank < workers:
            steps()
        dist.barrier()  # the second process sleeps here while the first works alone

    return call


def measure(rank: int, rows: resnet.Rows, rendezvous: str) -> None:
    torch.set_num_threads(1)
    dist.init_process_group("gloo", init_method=rendezvous, rank=rank, world_size=2)
    one, two = median_seconds({str(workers): contestant(rows, rank, workers) for workers in (1, 2)}, ROUNDS).values()
    if rank == 0:
        images = STEPS * resnet.BATCH
        print(f"One worker: {images / one:.0f} images a second. Two: {images / two:.0f}.")
        print(f"{one / two:.2f}x, target {TARGET}x: {verdict(one / two >= TARGET)}")
    dist.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="holds Fashion-MNIST's original files; default: download them")
    rows = resnet.fashion_mnist(parser.parse_args().data)
    print(machine(), flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        torch.multiprocessing.spawn(measure, (rows, f"file://{scratch}/group"), nprocs=2)


if __name__ == "__main__":
    main()
