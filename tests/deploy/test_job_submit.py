"""The commands of docs/clusters.md, as they stand there, against a real `ray start --head`."""

import os
import re
import shutil
import socket
import subprocess
import sys
import sysconfig
import tempfile
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import ical_ray
from ical_ray.io.paths import locate
from ical_ray.studies.folder import Study
from tests.support.commands import ROOT, marking

START, SUBMIT, INSTALL = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/clusters.md").read_text(), re.DOTALL)[:3]
EXPORTS = "".join(re.findall(r"^export .*\n", START + SUBMIT, re.MULTILINE))
IN_THE_WORKING_DIRECTORY = ["storage=runs", "tracking.uri=sqlite:///mlflow.db"]


def checkout(folder, *names):
    for name in names:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, folder / name)
    return folder


@pytest.fixture
def shell(tmp_path):
    """Runs a script as a user who has a home of their own. What it starts is ended with the test."""
    for port in 6379, 8265:
        with socket.socket() as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                pytest.skip(f"needs port {port}, which the manual's commands use")
    home = tmp_path / "home"
    home.mkdir()
    shutil.copy(Path.home() / "ray_bootstrap_config.yaml", home)
    with tempfile.TemporaryDirectory() as scratch, marking() as variables:
        environment = {
            name: value for name, value in os.environ.items() if name not in ("ICAL_STORAGE", "RAY_AUTH_MODE")
        }
        environment |= variables | {"HOME": str(home), "RAY_TMPDIR": scratch}

        def run(script, cwd, status=0, python=sys.executable, **more):
            path = {"PATH": f"{Path(python).parent}:{os.environ['PATH']}"}
            with tempfile.TemporaryFile("w+") as output:
                command = ["bash", "-ec", script]
                done = subprocess.run(
                    command, cwd=cwd, env=environment | path | more, stdout=output, stderr=output, timeout=900
                )
                output.seek(0)
                said = output.read()
            assert done.returncode == status, said
            return said

        run.runs = home / "ical_runs"
        run.scratch = Path(scratch)
        yield run


def test_train_compare_and_tune_as_jobs(shell, tmp_path):
    work = tmp_path / "work"
    work.mkdir()
    shell(START, tmp_path)
    log = shell(SUBMIT, checkout(work, "jobs", "tune_spaces", "examples"))

    assert len(re.findall(r"Job '\w+' succeeded", log)) == 3
    for expected in "Training on 2 workers", "epoch 20/20", "Test accuracy", "[4/4] py:examples.focal:Focal", "[6/6]":
        assert expected in log
    assert not re.search(r"\x1b\[\?|\r|pid=|Dataset|Traceback|Warning", log), log
    assert ical_ray.evaluate(shell.runs / "digits")["metrics"]["test_accuracy"] >= 0.95
    assert [arm["status"] for arm in Study(locate(shell.runs / "focal")).findings()["arms"]] == ["finished"] * 2
    assert len(Study(locate(shell.runs / "search")).findings()["trials"]) == 6

    submit = f"{EXPORTS}ray job submit --working-dir . -- python -m ical_ray train jobs/digits.yaml"
    wild = "scaling.workers=1 scaling.backend=local train.optimizer=sgd train.learning_rate=1e30"
    with ThreadPoolExecutor() as pool:  # each submission mostly waits
        refused = [pool.submit(shell, f"{submit} {key}", work, 1) for key in IN_THE_WORKING_DIRECTORY]
        diverged = pool.submit(shell, f"{submit} {wild}", work, 1)
        unauthorised = pool.submit(shell, submit, work, 1, RAY_AUTH_TOKEN="another")
    assert all("is in this Ray job's temporary working directory" in log.result() for log in refused)
    assert re.search(r"(?s)Error: The loss is .*Job '\w+' failed", diverged.result())
    assert re.search(r"(?i)token", unauthorised.result())

    def files_in(folder):
        found = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
        return {path.relative_to(folder) for path in found}

    (copy,) = shell.scratch.glob("ray/session_latest/runtime_resources/working_dir_files/_ray_pkg_*/")
    assert files_in(copy) == files_in(work)


def test_the_runtime_env_installs_the_package_where_it_is_missing(shell, tmp_path):
    """This cluster's Python finds the libraries, so that nothing is downloaded, and not ical-ray."""
    bare = tmp_path / "bare"
    venv.create(bare, with_pip=False, symlinks=True)
    libraries = tmp_path / "libraries"
    libraries.mkdir()
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if "ical_ray" not in entry.name:
            (libraries / entry.name).symlink_to(entry)
    (next(bare.glob("lib/python*/site-packages")) / "libraries.pth").write_text(str(libraries))
    ray = bare / "bin/ray"
    ray.write_text(f"#!{bare}/bin/python\nfrom ray.scripts.scripts import main\nmain()\n")
    ray.chmod(0o755)
    offline = {"python": bare / "bin/python", "PYTHONPATH": "", "PIP_NO_INDEX": "1", "PIP_NO_BUILD_ISOLATION": "0"}
    assert "No module named ical_ray" in shell("python -m ical_ray", tmp_path, 1, **offline)

    work = tmp_path / "work"
    work.mkdir()
    checkout(work, "ical_ray", "jobs", "pyproject.toml", "README.md", "LICENSE", "runtime-env.yaml")
    shell(START, tmp_path, **offline)
    assert "Test accuracy" in shell(EXPORTS + INSTALL, work, **offline)
    assert list(shell.scratch.glob("ray/session_latest/runtime_resources/pip/*/virtualenv/bin/ical"))
