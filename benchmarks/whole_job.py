"""`ical train` on Banking77 from an empty cache, against scripts that a user might write instead.

python -m benchmarks.whole_job --data FOLDER [--only frozen|libraries|fine-tuning] [--epochs N]

Each time is that of a whole process, with the encoder already downloaded. All meet the same test rows.
"""

import argparse
import csv
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

from benchmarks.command import whole_command
from benchmarks.timing import machine, verdict
from ical_ray.config.given import given_keys
from ical_ray.runs.resolved_job import resolve_job
from ical_ray.training.precision import has_native_bfloat16

ROUNDS = 3
FINE_TUNING_TARGET = 2.0
ACCURACY_GAP = 0.005  # about what two seeds of fine-tuning differ by
Contestant = Callable[[], float]  # returns its test accuracy


def ours(*keys: str) -> float:
    with tempfile.TemporaryDirectory() as storage:
        result, _ = whole_command(*keys, f"storage={storage}")
    return result["metrics"]["test_accuracy"]


def peer(name: str, *arguments: object) -> float:
    command = [sys.executable, "-m", f"benchmarks.peers.{name}", *map(str, arguments)]
    offline = os.environ | {"HF_HUB_OFFLINE": "1"}
    process = subprocess.run(command, env=offline, capture_output=True, text=True, check=False)
    if process.returncode:
        sys.exit(process.stderr)
    return json.loads(process.stdout.splitlines()[-1])["test_accuracy"]


def in_turns(contestants: dict[str, Contestant], rounds: int) -> list[tuple[float, float]]:
    """Print a table, and return each contestant's accuracy and median seconds."""
    runs: dict[str, list[tuple[float, float]]] = {name: [] for name in contestants}
    for _ in range(rounds):
        for name, run in contestants.items():
            start = time.perf_counter()
            runs[name].append((run(), time.perf_counter() - start))
    print("\n| Model | Test accuracy | Seconds | Each run |\n| --- | --- | --- | --- |")
    results = []
    for name, pairs in runs.items():
        accuracy, seconds = (statistics.median(column) for column in zip(*pairs, strict=True))
        each_run = ", ".join(f"{run_seconds:.1f}" for _, run_seconds in pairs)
        print(f"| {name} | {accuracy:.3f} | {seconds:.1f} | {each_run} |", flush=True)
        results.append((accuracy, seconds))
    return results


def frozen(keys: list[str], train: Path, test: Path) -> None:
    contestants = {"ical train": partial(ours, *keys), "a plain script": partial(peer, "plain", train, test)}
    (_, seconds), (_, plain_seconds) = in_turns(contestants, ROUNDS)
    ratio = seconds / plain_seconds
    print(f"\nIt takes {ratio:.2f} of the plain script's time, target 1: {verdict(ratio <= 1)}", flush=True)


def libraries(keys: list[str], train: Path, test: Path) -> None:
    contestants = {
        "ical train": partial(ours, *keys),
        "model2vec": partial(peer, "model2vec", train, test),
        "SetFit, for 300 steps": partial(peer, "setfit", train, test),
    }
    in_turns(contestants, rounds=1)


def fine_tuning(keys: list[str], test: Path, epochs: int) -> None:
    """The `Trainer` gets only the rows that ours trains on, and spends nothing on validation or checkpoints."""
    keys = [*keys, "model.freeze=false", f"train.epochs={epochs}"]
    resolved = resolve_job(given_keys(None, keys))
    dataset = resolved.dataset
    texts = dataset.inputs.take(resolved.split.train).to_pylist()
    labels = [dataset.classes[label] for label in dataset.labels[resolved.split.train]]
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", newline="") as train:
        csv.writer(train).writerows([("text", "label"), *zip(texts, labels, strict=True)])
        train.flush()
        precisions = ["float32", "bfloat16"] if has_native_bfloat16(torch.device("cpu")) else ["float32"]
        trainers = {f"Trainer, {each}": partial(peer, "trainer", train.name, test, epochs, each) for each in precisions}
        (accuracy, seconds), *theirs = in_turns({"ical train": partial(ours, *keys), **trainers}, rounds=1)
    print()
    for name, (their_accuracy, their_seconds) in zip(trainers, theirs, strict=True):
        ratio = their_seconds / seconds
        is_met = ratio >= FINE_TUNING_TARGET and accuracy >= their_accuracy - ACCURACY_GAP
        print(f"{ratio:.2f}x the {name}, target {FINE_TUNING_TARGET:g}x at the same accuracy: {verdict(is_met)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds Banking77's train.csv and test.csv")
    parser.add_argument("--only", choices=["frozen", "libraries", "fine-tuning"])
    parser.add_argument("--epochs", type=int, default=5, help="of fine-tuning")
    arguments = parser.parse_args()
    train, test = arguments.data / "train.csv", arguments.data / "test.csv"
    keys = [f"data.path={train}", f"data.test_path={test}"]
    resolve_job(given_keys(None, keys))  # which downloads the encoder, before any clock runs
    print(machine(), flush=True)
    if arguments.only in (None, "frozen"):
        frozen(keys, train, test)
    if arguments.only in (None, "libraries"):
        libraries(keys, train, test)
    if arguments.only in (None, "fine-tuning"):
        fine_tuning(keys, test, arguments.epochs)


if __name__ == "__main__":
    main()
