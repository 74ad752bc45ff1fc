"""The groups of checks, and the process that runs one. A check raises, or returns what it found."""

import json
import logging
import subprocess
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks.gpu import commands, steps
from benchmarks.gpu.commands import Setting
from ical_ray.backends.output import last_line
from ical_ray.backends.ray.connect import connected

Check = Callable[[Setting], str]


def cuda_tests(setting: Setting) -> str:
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "tests/unit/training/test_cuda.py"]
    done = subprocess.run(command, capture_output=True, text=True)
    print(done.stdout, done.stderr)
    summary = last_line(done.stdout)
    assert done.returncode == 0, summary
    assert not setting.use_gpu or "skipped" not in summary, summary
    return summary


def _commands_of(backend: str, kind: str) -> dict[str, Check]:
    verbs = commands.train, commands.predict, commands.audit
    return {verb.__name__: partial(verb, backend, kind) for verb in verbs}


TIMED_GROUPS: dict[str, dict[str, Check]] = {
    "steps": {"resnet-20": steps.image_step} | {name: partial(steps.text_step, name) for name in steps.TEXT_MODELS}
}
GROUPS: dict[str, dict[str, Check]] = {
    "CUDA tests": {"pytest": cuda_tests},
    **{f"local, {kind}": _commands_of("local", kind) for kind in commands.KINDS},
    "Tune": {"small trials": commands.compare_small, "cached features": commands.tune_frozen},
    **{f"ray, {kind}": _commands_of("ray", kind) for kind in commands.KINDS},
    **TIMED_GROUPS,
}


def run_group(name: str, setting: Setting) -> None:
    """Run each check, whatever became of the one before, and add its row to the folder's results."""
    logging.basicConfig()
    logging.getLogger("ical_ray").setLevel(logging.INFO)
    with ExitStack() as stack:
        if name.startswith("ray"):  # one start for its three commands
            stack.enter_context(connected(setting.folder / "ray.log"))
        for title, check in GROUPS[name].items():
            began_at = time.monotonic()
            try:
                row = {"result": "ok", "detail": check(setting)}
            except Exception as error:
                traceback.print_exc(file=sys.__stderr__)
                row = {"result": "FAILED", "detail": last_line(error)[:200].replace("|", "/")}
            row |= {"check": title, "seconds": f"{time.monotonic() - began_at:.0f}"}
            with (setting.folder / "results.jsonl").open("a") as results:
                print(json.dumps(row), file=results)


if __name__ == "__main__":
    group, folder, device = sys.argv[1:]
    run_group(group, Setting(Path(folder), use_gpu=device == "cuda"))
