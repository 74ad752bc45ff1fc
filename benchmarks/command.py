"""A whole `ical train` of the digits, and how much of it is Ray starting: python -m benchmarks.command

Each run has an embedded Ray and an empty storage, so it also prepares the data and creates MLflow's database.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.timing import machine, median_seconds

ROUNDS = 3
EMBEDDED = os.environ | {"RAY_ADDRESS": "local"}
# Each phase ends with the first notice that holds these words.
PHASES = {
    "Imports, and reading the data": "Starting an embedded Ray",
    "Ray starts": "with Ray Data",
    "Ray Data starts, and prepares the rows": "Training on",
    "Ray Train starts, and the worker imports torch": "epoch ",
    "Training": "100%",
}
LAST_PHASE = "Ray stops; the report, MLflow and the exit"


def whole_command(*keys: str) -> tuple[dict[str, Any], dict[str, float]]:
    """Its JSON, and each phase's seconds."""
    command = [sys.executable, "-m", "ical_ray", "train", *keys, "--json"]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=EMBEDDED) as process:
        notices = [(time.perf_counter(), line) for line in process.stderr]
        output = process.stdout.read()
    if process.returncode:
        sys.exit("".join(line for _, line in notices))
    end, phases = time.perf_counter(), {}
    for phase, words in PHASES.items():
        ended = next((moment for moment, line in notices if words in line), start)
        phases[phase], start = ended - start, ended
    return json.loads(output), phases | {LAST_PHASE: end - start}


def main() -> None:
    runs = []

    def ours() -> None:
        with tempfile.TemporaryDirectory() as storage:
            runs.append(whole_command("data.name=digits", f"storage={storage}")[1])

    def bare() -> None:
        command = [sys.executable, "-m", "benchmarks.bare_ray"]
        subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, check=True)

    print(f"{machine()}\n", flush=True)
    seconds = median_seconds({"ours": ours, "bare": bare}, ROUNDS)
    print("| Phase | Seconds |\n| --- | --- |")
    for phase in runs[0]:
        print(f"| {phase} | {statistics.median(run[phase] for run in runs[1:]):.1f} |")
    print(f"\nThe whole command takes {seconds['ours']:.1f} s, and Ray with nothing to do {seconds['bare']:.1f} s.")
    print(f"So {seconds['bare'] / seconds['ours']:.0%} of it is starting and stopping Ray and torch.")


if __name__ == "__main__":
    main()
