"""Code that only a stored folder names is never imported."""

import json
import shutil
from pathlib import Path

import pytest

import ical_ray
from ical_ray import JobError

FORMAT_1 = Path(__file__).parents[1] / "format_1"
CODE = "py:stowaway:Loss"


@pytest.fixture
def place(tmp_path, monkeypatch):
    """The keys that find the stored studies, beside a module that leaves a mark if it is imported."""
    for name in "search", "comparison":
        shutil.copytree(FORMAT_1 / "runs" / name, tmp_path / name)
    (tmp_path / "stowaway.py").write_text("open('imported', 'w').close()")
    monkeypatch.chdir(tmp_path)
    yield {"storage": tmp_path, "data.path": FORMAT_1 / "data/tickets.csv"}
    assert not (tmp_path / "imported").exists()


def plant(file, path, keys):
    record = target = json.loads(Path(file).read_text())
    for step in path:
        target = target[step]
    target.update(keys)
    Path(file).write_text(json.dumps(record))


@pytest.mark.parametrize("keys", [{"loss.name": CODE}, {"model.name": CODE}, {"loss": {"name": CODE, "lambda": 0}}])
@pytest.mark.parametrize(
    ("file", "path"),
    [("trials/0002/run.json", ["trial", "keys"]), ("run.json", ["trial", "keys"]), ("study.json", ["keys"])],
)
def test_in_a_search(place, file, path, keys):
    plant(f"search/{file}", path, keys)
    space = {"space": {"loss.lambda": {"log_uniform": [0.01, 10]}}, "first": [{"loss.name": "softmax"}]}
    with pytest.raises(JobError, match=f"uses {CODE}, and code is imported only if the command names it"):
        ical_ray.tune(space, place | {"name": "search", "tune.trials": 3})


def test_in_a_stored_space(place):
    plant("search/study.json", ["space"], {"first": [{"loss.name": CODE}]})
    with pytest.raises(JobError, match="the space differs"):
        ical_ray.tune(FORMAT_1 / "data/space.yaml", place | {"name": "search", "tune.trials": 3})


@pytest.mark.parametrize(
    "keys",
    [
        {"compare.losses": ["softmax", CODE]},
        {"compare.arms": {"a": {}, "b": {"loss": {"name": CODE}}}},
        {"compare.models": {CODE: {}}},
        {"compare": {"losses": ["softmax", CODE]}},
    ],
)
def test_in_a_comparison(place, keys):
    plant("comparison/study.json", ["keys"], keys)
    with pytest.raises(JobError, match=f"uses {CODE}"):
        ical_ray.compare(place | {"name": "comparison"})
