"""An export against the run's own model, on one core: python -m benchmarks.export RUN_DIR TEXTS.csv

The run should have the default text model. The first column of the file gives the texts.
`.ci/exported` measures the environment's size.
"""

import argparse
import csv
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

import torch

import ical_ray
from benchmarks.timing import machine, verdict

TEXTS = 200
ROUNDS = 5
FIRST_ANSWER_TARGET = 2.0  # seconds
SPEED_TARGETS = {"float32": 2.0, "int8": 4.0}
OWN = "`ical_ray.load`"


def medians(calls: dict[str, Callable[[], Any]]) -> dict[str, float]:
    """Return each call's median seconds, over rounds in which they take turns. A first round warms up."""
    seconds: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(ROUNDS + 1):
        for name, call in calls.items():
            start = time.perf_counter()
            call()
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(rounds[1:]) for name, rounds in seconds.items()}


def first_answer(module: str, folder: Path) -> Callable[[], Any]:
    script = f"import {module}; {module}.load({str(folder)!r}).predict(['Where is my card?'])"
    return lambda: subprocess.run([sys.executable, "-c", script], cwd=folder, check=True)


def one_by_one(model: Any, texts: list[str]) -> Callable[[], Any]:
    return lambda: [model.predict([text]) for text in texts]


def all_at_once(model: Any, texts: list[str]) -> Callable[[], Any]:
    return lambda: model.predict(texts)


def compare(run_dir: Path, folders: dict[str, Path], texts: list[str]) -> None:
    models = {OWN: ical_ray.load(run_dir)}
    starts = {OWN: first_answer("ical_ray", run_dir)}
    for name, folder in folders.items():
        models[name] = runpy.run_path(str(folder / "classifier.py"))["load"](folder, threads=1)
        starts[name] = first_answer("classifier", folder)
    single = medians({name: one_by_one(model, texts) for name, model in models.items()})
    batched = medians({name: all_at_once(model, texts) for name, model in models.items()})
    first = medians(starts)

    print("| Model | First answer, s | One text, ms | Texts a second, in a list |\n| --- | --- | --- | --- |")
    for name in models:
        milliseconds = 1000 * single[name] / len(texts)
        print(f"| {name} | {first[name]:.2f} | {milliseconds:.1f} | {len(texts) / batched[name]:.0f} |")
    print()
    for name, target in SPEED_TARGETS.items():
        ratio = single[OWN] / single[name]
        print(f"{name}: one text is {ratio:.2f} times as fast, target {target}: {verdict(ratio >= target)}")
        is_prompt = first[name] <= FIRST_ANSWER_TARGET
        print(f"{name}: the first answer takes {first[name]:.2f} s, target {FIRST_ANSWER_TARGET}: {verdict(is_prompt)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run_dir", type=Path)
    parser.add_argument("texts", type=Path)
    arguments = parser.parse_args()
    with arguments.texts.open(encoding="utf-8", newline="") as file:
        rows = list(islice(csv.reader(file), 1, None))
    texts = [row[0] for row in rows[:: max(len(rows) // TEXTS, 1)]][:TEXTS]
    torch.set_num_threads(1)

    print(f"{machine()}\n", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        folders = {name: Path(scratch, name) for name in SPEED_TARGETS}
        for name, folder in folders.items():
            ical_ray.export(arguments.run_dir, folder, int8=name == "int8")
        compare(arguments.run_dir.resolve(), folders, texts)


if __name__ == "__main__":
    main()
