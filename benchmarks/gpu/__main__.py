"""Checks ical-ray on this machine's first GPU, and prints one table. `make test-gpu` runs it.

python -m benchmarks.gpu [--rehearse] [--only WORD] [--minutes N]
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import torch

from benchmarks.gpu.checks import GROUPS, TIMED_GROUPS
from benchmarks.timing import machine
from ical_ray.backends.gpus import gpu_fault
from ical_ray.backends.placement import usable_cpus

CORES_OF_A_GROUP = 4
SECONDS_TO_STOP = 10


def run_group(name: str, root: Path, rehearses: bool, deadline: float) -> list[dict[str, str]]:
    """Return the group's rows. It has a process of its own, since CUDA does not recover from some errors."""
    folder = root / name.replace(", ", "-").replace(" ", "-")
    folder.mkdir()
    results = folder / "results.jsonl"
    results.touch()
    unfinished = {"result": "NOT RUN", "detail": "the time was up"}
    if time.monotonic() < deadline - SECONDS_TO_STOP:
        print(f"Running {name}", file=sys.stderr, flush=True)
        command = [sys.executable, "-m", "benchmarks.gpu.checks", name, str(folder), "cpu" if rehearses else "cuda"]
        status = _run_until(command, folder / "output.log", deadline - SECONDS_TO_STOP)
        if status is not None:
            unfinished = {"result": "FAILED", "detail": f"the process ended with status {status}"}
    rows = {row["check"]: row for row in map(json.loads, results.read_text().splitlines())}
    return [{"group": name, "check": check, "seconds": ""} | rows.get(check, unfinished) for check in GROUPS[name]]


def _run_until(command: list[str], log: Path, deadline: float) -> int | None:
    """Return the command's exit status, or None if it had to be stopped."""
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            return process.wait(deadline - time.monotonic())
        except subprocess.TimeoutExpired:
            process.send_signal(signal.SIGINT)  # so that it shuts its Ray down
            with suppress(subprocess.TimeoutExpired):
                process.wait(SECONDS_TO_STOP)
            process.kill()
            return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="run on the CPU at tiny sizes, to try this script")
    parser.add_argument("--only", default="", help="run the groups whose names contain this")
    parser.add_argument("--minutes", type=float, default=10, help="stop after so long")
    arguments = parser.parse_args()
    deadline = time.monotonic() + 60 * arguments.minutes
    names = [name for name in GROUPS if arguments.only in name]
    if not names:
        parser.error(f"no group's name contains {arguments.only!r}. They are: {'; '.join(GROUPS)}")

    # The first of those that are visible, so that Ray counts one card.
    os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0]
    fault = None if arguments.rehearse else gpu_fault()
    if fault:
        raise SystemExit(f"There is no GPU that torch can use ({fault}). --rehearse tries this script on the CPU.")
    card = "No GPU: a rehearsal on the CPU" if arguments.rehearse else torch.cuda.get_device_name()

    root = Path(tempfile.mkdtemp(prefix="ical-gpu-"))

    def run(name: str) -> list[dict[str, str]]:
        return run_group(name, root, arguments.rehearse, deadline)

    rows = {name: run(name) for name in names if name in TIMED_GROUPS}  # which need the card to themselves
    others = [name for name in names if name not in rows]
    with ThreadPoolExecutor(max(usable_cpus() // CORES_OF_A_GROUP, 1)) as pool:
        rows.update(zip(others, pool.map(run, others), strict=True))

    table = [row for name in names for row in rows[name]]
    print(f"\n{card}; {machine()}\n\n| Group | Check | Result | Seconds | Detail |\n| --- | --- | --- | --- | --- |")
    for row in table:
        print("| {group} | {check} | {result} | {seconds} | {detail} |".format(**row))
    passed = sum(row["result"] == "ok" for row in table)
    print(f"\n{passed} of {len(table)} passed. Each group's log and runs are in {root}")
    sys.exit(passed < len(table))


if __name__ == "__main__":
    main()
