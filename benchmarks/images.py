"""ResNet-20's tuned path against the usual recipe, and what ICAL adds. It runs on CUDA if there is a GPU.

python -m benchmarks.images [--data FOLDER] [--steps N]
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import torch

from benchmarks import resnet
from benchmarks.timing import machine, median_seconds
from ical_ray.losses import ical_penalty
from ical_ray.training.group import Group
from ical_ray.training.precision import has_native_bfloat16

STEPS_A_TURN = 10
HELD_OUT = 5000


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def penalty(classes: int, device: torch.device, repeats: int) -> Callable[[], None]:
    weight = torch.randn(classes, 64, device=device, requires_grad=True)

    def call() -> None:
        for _ in range(repeats):
            (0.1 * ical_penalty(weight)).backward()
        if device.type == "cuda":
            torch.cuda.synchronize()

    return call


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="holds Fashion-MNIST's original files; default: download them")
    parser.add_argument("--steps", type=int, default=200, help="training steps for each contestant")
    arguments = parser.parse_args()
    device = torch.device("cuda:0" if torch.cuda.is_available() else "cpu")
    group, steps, native = Group(device=device), arguments.steps, has_native_bfloat16(device)
    images, labels = resnet.fashion_mnist(arguments.data)
    rows, held_out = (images[HELD_OUT:], labels[HELD_OUT:]), (images[:HELD_OUT], labels[:HELD_OUT])
    where = torch.cuda.get_device_name() if device.type == "cuda" else f"{torch.get_num_threads()} threads"
    print(f"{machine()}, {where}\n\n| Recipe | Images a second | Ratio | Accuracy after {steps} steps |")
    print("| --- | --- | --- | --- |")

    runs = {"usual": resnet.usual(rows, steps, device), "tuned, float32": resnet.tuned(rows, steps, group, False)}
    if native:
        runs["tuned, bfloat16"] = resnet.tuned(rows, steps, group, True)
    turns = {name: resnet.advance(training, STEPS_A_TURN, device) for name, (_, training) in runs.items()}
    seconds = median_seconds(turns | {"ICAL": penalty(resnet.CLASSES, device, STEPS_A_TURN)}, steps // STEPS_A_TURN - 1)
    for name, (model, _) in runs.items():
        rate, ratio = STEPS_A_TURN * resnet.BATCH / seconds[name], seconds["usual"] / seconds[name]
        print(f"| {name} | {rate:,.0f} | {ratio:.2f} | {resnet.accuracy(model, held_out, group):.3f} |")
    target, share = 2.5 if native else 1.4, seconds["ICAL"] / seconds[name]
    print(f"\n{name}: {ratio:.2f}x, target {target}x: {verdict(ratio >= target)}")
    print(f"ICAL adds {share:.2%} to that step, target under 1%: {verdict(share < 0.01)}")

    print("\n| Classes | ICAL forward and backward, ms | µs a class |\n| --- | --- | --- |")
    sizes = 1000, 10_000, 100_000
    for classes, each in zip(
        sizes, median_seconds({str(k): penalty(k, device, 1) for k in sizes}, 9).values(), strict=True
    ):
        print(f"| {classes:,} | {1e3 * each:.2f} | {1e6 * each / classes:.2f} |")


if __name__ == "__main__":
    main()
