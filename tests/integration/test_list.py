"""`ical list`."""

import json
import os
import shutil
from pathlib import Path

import pytest

import ical_ray
from ical_ray.io import lease
from ical_ray.io.paths import locate
from tests.support.cli import ical, imported_by
from tests.support.samples import write_files

FORMAT_1 = Path(__file__).parents[1] / "format_1/runs"


def by_name(storage):
    return {run["name"]: run for run in ical_ray.list_runs({"storage": storage})["runs"]}


def test_every_kind_is_listed_newest_first_without_torch_and_nothing_changes(finished_run, tickets, tmp_path):
    storage = shutil.copytree(FORMAT_1, tmp_path / "runs")
    shutil.copytree(finished_run, storage / "[red]done")
    ical_ray.audit(tickets | {"storage": storage, "name": "audit", "train.epochs": 1, "train.folds": 2})
    write_files(storage, {"notes/a.txt": "mine", "sacred/run.json": '{"status": "done"}', "other/job.yaml": "a: 1"})
    os.mkdir(os.fsencode(storage) + b"/\xff")  # noqa: PTH102
    before = {path: path.stat().st_mtime_ns for path in storage.rglob("*")}

    done, modules = imported_by("-m", "ical_ray", "list", f"storage={storage}", "--json")
    assert not modules & {"torch", "ray", "mlflow"}
    assert json.loads(done.stdout) == ical_ray.list_runs([f"storage={storage}"])
    assert before == {path: path.stat().st_mtime_ns for path in storage.rglob("*")}

    runs = by_name(storage)
    started = [run["started"] for run in runs.values()]
    assert started == sorted(started, reverse=True)
    assert {name: (run["kind"], run["state"]) for name, run in runs.items()} == {
        **dict.fromkeys(["[red]done", "text", "images", "hcp"], ("train", "finished")),
        "interrupted": ("train", "unfinished"),
        "search": ("tune", "finished"),
        "comparison": ("compare", "finished"),
        "audit": ("audit", "finished"),
    }
    run = runs["[red]done"]
    assert (run["data"], run["model"]) == (tickets["data.path"], "cnn-rand")
    assert (run["metric"], run["score"]) == ("accuracy", ical_ray.evaluate(finished_run)["metrics"]["test_accuracy"])
    assert runs["hcp"]["metric"] == "map"
    assert all(runs[name]["finding"] for name in ("search", "comparison", "audit"))
    files = [file for file in (storage / "search").rglob("*") if file.is_file()]
    assert runs["search"]["size_bytes"] == sum(file.stat().st_size for file in files)
    assert {run["state"] for run in by_name(storage / "search/trials").values()} == {"finished"}
    (line,) = [line for line in ical("list", f"storage={storage}").stdout.splitlines() if line.startswith("[red]done")]
    assert all(word in line for word in ("finished", "path.csv", "cnn-rand", "% accuracy", "B")), line


def test_damaged_and_newer_folders_are_told_of_and_do_not_stop_it(finished_run, tmp_path):
    record = json.loads((finished_run / "run.json").read_text())
    faults = [
        ("run.json", None),
        ("run.json", "{"),
        ("run.json", json.dumps(record | {"started": 5})),
        ("job.yaml", "a: ["),
        ("result.json", "[]"),
        ("result.json", '{"metrics": {}}'),
        ("result.json", '{"metrics": {"metric": "accuracy", "test_accuracy": NaN}}'),
        ("checksums.json", "7"),
        ("model.safetensors", None),
        ("reference.safetensors", ""),
    ]
    for number, (name, content) in enumerate(faults):
        file = shutil.copytree(finished_run, tmp_path / str(number)) / name
        file.unlink()
        if content is not None:
            file.write_text(content)
    (shutil.copytree(finished_run, tmp_path / "newer") / "run.json").write_text('{"format": 99}')
    shutil.copytree(finished_run, tmp_path / "whole")

    runs = by_name(tmp_path)
    assert (runs.pop("whole")["state"], runs.pop("newer")["state"]) == ("finished", "newer format")
    for number, (name, _) in enumerate(faults):
        assert runs[str(number)]["state"] == "damaged"
        assert name in runs[str(number)]["problem"]
    printed = ical("list", f"storage={tmp_path}")
    assert printed.exit_code == 0
    assert "Upgrade ical-ray" in printed.stdout


def test_a_run_is_running_while_its_lease_lasts(tmp_path):
    shutil.copytree(FORMAT_1 / "interrupted", tmp_path / "run")
    write_files(tmp_path, {"preprocessing/ray.log": ""})
    with lease.leased(locate(tmp_path), "run"), lease.leased(locate(tmp_path), "preprocessing"):
        assert [run["state"] for run in by_name(tmp_path).values()] == ["running", "running"]
        claims = [file.name for file in tmp_path.glob(".lease-*")]
    assert [run["state"] for run in by_name(tmp_path).values()] == ["unfinished"]

    write_files(tmp_path, dict.fromkeys(claims, "{}"))  # without a lock file here, these are another machine's
    assert by_name(tmp_path)["run"]["state"] == "running"
    for name in claims:
        os.utime(tmp_path / name, (0, 0))
    assert by_name(tmp_path)["run"]["state"] == "unfinished"


def test_a_storage_that_is_absent_is_empty_and_other_keys_are_refused(tmp_path):
    assert "There are no runs" in ical("list", f"storage={tmp_path}/absent").stdout
    assert not list(tmp_path.iterdir())
    with pytest.raises(ical_ray.JobError, match="takes only storage"):
        ical_ray.list_runs(["name=a"])
