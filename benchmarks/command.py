"""A whole `ical train` of the digits on each backend, and where its time goes: python -m benchmarks.command

Then the same for a whole `ical compare`. Each run has an empty storage, so it also prepares the data and creates
MLflow's database.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.timing import machine, median_seconds, verdict

ROUNDS = 3
TARGET = 0.35  # of the time on Ray
WITHOUT_A_CLUSTER = os.environ | {"RAY_ADDRESS": "local"}
# Each phase ends with the first notice that holds these words.
PHASES = {
    "Imports, and reading the data": "Backend:",
    "The backend starts, and prepares the rows": "Training on",
    "The worker starts": "epoch ",
    "Training": "100%",
}
STUDY_PHASES = {
    "Imports, and reading the data": "Starting an embedded Ray",
    "Ray starts, and the rows are prepared": "Each trial trains on",
    "The actors start, and run a trial": "[1/10]",
    "The other nine trials": "[10/10]",
}
LAST_PHASE = "The backend stops; the report, MLflow and the exit"


def whole_command(*arguments: str, verb: str = "train") -> tuple[dict[str, Any], dict[str, float]]:
    """Run a command, and return its JSON and each phase's seconds."""
    command = [sys.executable, "-m", "ical_ray", verb, *arguments, "--json"]
    with tempfile.TemporaryFile() as stdout:  # a long result would fill a pipe while stderr is being read
        start = time.perf_counter()
        with subprocess.Popen(
            command, env=WITHOUT_A_CLUSTER, stdout=stdout, stderr=subprocess.PIPE, text=True
        ) as process:
            notices = [(time.perf_counter(), line) for line in process.stderr]
        end = time.perf_counter()
        stdout.seek(0)
        output = stdout.read()
    if process.returncode:
        sys.exit("".join(line for _, line in notices))
    phases = {}
    for phase, words in (STUDY_PHASES if verb == "compare" else PHASES).items():
        ended = next((moment for moment, line in notices if words in line), start)
        phases[phase] = ended - start
        start = ended
    return json.loads(output), phases | {LAST_PHASE: end - start}


def time_comparison() -> None:
    runs = []
    for _ in range(ROUNDS):
        with tempfile.TemporaryDirectory() as storage:
            _, phases = whole_command("data.name=digits", f"storage={storage}", verb="compare")
        runs.append(phases | {"The whole command": sum(phases.values())})
    print("\n| Phase of `ical compare` | Seconds |\n| --- | --- |")
    for phase in runs[0]:
        print(f"| {phase} | {statistics.median(run[phase] for run in runs):.1f} |")


def main() -> None:
    runs: dict[str, list[dict[str, float]]] = {"local": [], "ray": []}

    def train(backend: str) -> None:
        with tempfile.TemporaryDirectory() as storage:
            _, phases = whole_command("data.name=digits", f"storage={storage}", f"scaling.backend={backend}")
        runs[backend].append(phases)

    def bare_ray() -> None:
        command = [sys.executable, "-m", "benchmarks.bare_ray"]
        subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, check=True)

    print(f"{machine()}\n", flush=True)
    seconds = median_seconds({backend: partial(train, backend) for backend in runs} | {"bare": bare_ray}, ROUNDS)
    print("| Phase | Local, s | Ray, s |\n| --- | --- | --- |")
    for phase in [*PHASES, LAST_PHASE]:
        medians = (statistics.median(run[phase] for run in runs[backend][1:]) for backend in runs)
        print(f"| {phase} | {' | '.join(f'{median:.1f}' for median in medians)} |")
    print(f"| The whole command | {seconds['local']:.1f} | {seconds['ray']:.1f} |")
    ratio = seconds["local"] / seconds["ray"]
    print(f"\nRay with nothing to do takes {seconds['bare']:.1f} s.")
    print(f"The local backend takes {ratio:.2f} of the time on Ray, target {TARGET}: {verdict(ratio <= TARGET)}")
    time_comparison()


if __name__ == "__main__":
    main()
