"""The command where its streams fail, and where folders are read-only."""

import json
import os
import shutil
import subprocess
import sys

import pytest

import ical_ray
from tests.support.confined import confined

ICAL = [sys.executable, "-m", "ical_ray"]


def redirected(redirection, *arguments):
    script = ["sh", "-c", f'exec "$@" {redirection}', "sh"]
    return subprocess.run([*script, *ICAL, *map(str, arguments)], capture_output=True, text=True)


@pytest.mark.parametrize(("redirection", "cause"), [(">/dev/full", "No space left on device"), (">&-", "Bad file")])
@pytest.mark.parametrize("argument", ["--help", "--version"])
def test_a_stdout_that_takes_nothing_is_an_error(redirection, cause, argument):
    done = redirected(redirection, argument)
    assert done.returncode == 1
    assert done.stderr.startswith(f"Error: cannot write to stdout: {cause}")
    assert done.stderr.count("\n") == 1


def test_a_reader_that_has_left_is_told_nothing():
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w") as pipe:
        done = subprocess.run([*ICAL, "--help"], stdout=pipe, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (1, b"")


@pytest.mark.parametrize("redirection", ["2>/dev/full", "2>&-", "<&- >&- 2>&-"])
@pytest.mark.parametrize("arguments", [["train", "epochs=3"], ["no-such-verb"]])
def test_a_stderr_that_takes_nothing_changes_no_exit_status(redirection, arguments):
    done = redirected(redirection, *arguments)
    assert (done.returncode, done.stdout) == (2, "")


def test_finished_runs_are_printed_from_read_only_storage(finished_run, tmp_path):
    for storage in "tracked", "untracked":
        shutil.copytree(finished_run, tmp_path / storage / "done")
    first = ical_ray.train({"storage": tmp_path / "tracked", "name": "done"})
    shutil.copy(first["report"], tmp_path / "untracked/done")
    program = """
import json, sys, time, ical_ray
from unittest import mock
with mock.patch("time.sleep", wraps=time.sleep) as sleep:
    results = [ical_ray.train({"storage": storage, "name": "done"}) for storage in sys.argv[1:]]
print(json.dumps([*results, sleep.call_count]))
"""
    command = [*confined(tmp_path), sys.executable, "-c", program, tmp_path / "tracked", tmp_path / "untracked"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    tracked, untracked, waits = json.loads(done.stdout)
    assert tracked == first
    assert (untracked["metrics"], untracked["run_id"], waits) == (first["metrics"], None, 0)


def test_a_read_only_cache_gives_what_it_has_and_the_rest_goes_to_a_temporary_one(tmp_path):
    (tmp_path / "cache/ical-ray/there").mkdir(parents=True)
    program = "from ical_ray.environment import cache_dir; print(cache_dir('there')); print(cache_dir('new'))"
    variables = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache"), "TMPDIR": str(tmp_path)}
    printed = subprocess.check_output([*confined(tmp_path / "cache"), sys.executable, "-c", program], env=variables)
    assert printed.decode().split() == [f"{tmp_path}/cache/ical-ray/there", f"{tmp_path}/ical-ray-0/new"]
