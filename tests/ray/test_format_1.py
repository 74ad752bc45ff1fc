"""A search that a release of format 1 stored goes on."""

import shutil
from pathlib import Path

import pytest

import ical_ray

FIXTURE = Path(__file__).parents[1] / "format_1"


TICKETS = FIXTURE / "data/tickets.csv"


@pytest.fixture
def storage(tmp_path):
    return shutil.copytree(FIXTURE / "runs", tmp_path / "runs")


def test_a_search_keeps_its_finished_trials_and_grows(cluster, storage):
    space, again = FIXTURE / "data/space.yaml", {"storage": storage, "name": "search", "data.path": TICKETS}
    before, after = (ical_ray.tune(space, again | {"tune.trials": trials})["trials"] for trials in (2, 3))
    assert (len(after), after[:2]) == (3, before)
    assert "too few for its score" in " ".join(ical_ray.tune(space, {"storage": storage, "name": "search"})["warnings"])
