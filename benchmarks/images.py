"""ResNet-20's tuned path against the usual recipe, and what ICAL adds. It runs on CUDA if there is a GPU.

python -m benchmarks.images [--data FOLDER] [--turns N]
"""

import argparse
import math
from collections.abc import Callable
from pathlib import Path

import torch

from benchmarks import resnet
from benchmarks.timing import machine, median_seconds, verdict
from ical_ray.losses import ical_penalty
from ical_ray.training.group import Group
from ical_ray.training.precision import has_native_bfloat16

HELD_OUT = 5000
ACCURACY_GAP = 0.02  # about what two seeds differ by after so few steps


def penalty(classes: int, device: torch.device, repeats: int) -> Callable[[], None]:
    weight = torch.randn(classes, 64, device=device, requires_grad=True)

    def call() -> None:
        for _ in range(repeats):
            (0.1 * ical_penalty(weight)).backward()
        if device.type == "cuda":
            torch.cuda.synchronize()

    return call


def against_the_usual_recipe(data: Path | None, device: torch.device, turns: int) -> None:
    group, native = Group(device=device), has_native_bfloat16(device)
    steps_a_turn = 100 if device.type == "cuda" else 10  # more than the loader's helpers can fetch ahead
    steps = turns * steps_a_turn
    images, labels = resnet.fashion_mnist(data)
    rows, held_out = (images[HELD_OUT:], labels[HELD_OUT:]), (images[:HELD_OUT], labels[:HELD_OUT])

    runs = {"usual": resnet.usual(rows, steps, device), "tuned, float32": resnet.tuned(rows, steps, group, False)}
    if native:
        runs["tuned, bfloat16"] = resnet.tuned(rows, steps, group, True)
    calls = {name: resnet.advance(training, steps_a_turn, device) for name, (_, training) in runs.items()}
    # ICAL's share is far below the noise between two whole steps, so its forward and backward pass are timed alone.
    seconds = median_seconds(calls | {"ICAL": penalty(resnet.CLASSES, device, steps_a_turn)}, turns - 1)
    accuracy = {name: resnet.accuracy(model, held_out, group) for name, (model, _) in runs.items()}

    print(f"| Recipe | Images a second | Ratio | Accuracy after {steps} steps |\n| --- | --- | --- | --- |")
    for name in runs:
        rate = steps_a_turn * resnet.BATCH / seconds[name]
        print(f"| {name} | {rate:,.0f} | {seconds['usual'] / seconds[name]:.2f} | {accuracy[name]:.3f} |")
    default, target = list(runs)[-1], 2.5 if native else 1.4
    ratio, share = seconds["usual"] / seconds[default], seconds["ICAL"] / seconds[default]
    gap = accuracy["usual"] - accuracy[default]
    print(f"\n{default}: {ratio:.2f}x, target {target}x: {verdict(ratio >= target)}")
    print(f"Its accuracy differs by {-gap:+.3f}, target no worse than -{ACCURACY_GAP}: {verdict(gap <= ACCURACY_GAP)}")
    print(f"ICAL adds {share:.2%} to that step, target under 1%: {verdict(share < 0.01)}")


def with_many_classes(device: torch.device) -> None:
    sizes = 1000, 10_000, 100_000
    seconds = list(median_seconds({str(classes): penalty(classes, device, 1) for classes in sizes}, 9).values())
    print("\n| Classes | ICAL forward and backward, ms | µs a class |\n| --- | --- | --- |")
    for classes, each in zip(sizes, seconds, strict=True):
        print(f"| {classes:,} | {1e3 * each:.2f} | {1e6 * each / classes:.2f} |")
    power = math.log(seconds[-1] / seconds[0], sizes[-1] / sizes[0])
    print(f"\nThe time grows as K^{power:.2f}, target linear (under 1.2): {verdict(power < 1.2)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="holds Fashion-MNIST's original files; default: download them")
    parser.add_argument("--turns", type=int, default=20, help="for each contestant; the first is not timed")
    arguments = parser.parse_args()
    if arguments.turns < 2:
        parser.error("--turns must be at least 2")
    device = torch.device("cuda:0" if torch.cuda.is_available() else "cpu")
    where = torch.cuda.get_device_name() if device.type == "cuda" else f"{torch.get_num_threads()} threads"
    print(f"{machine()}, {where}\n", flush=True)
    against_the_usual_recipe(arguments.data, device, arguments.turns)
    with_many_classes(device)


if __name__ == "__main__":
    main()
