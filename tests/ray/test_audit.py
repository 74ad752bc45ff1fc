"""An audit whose folds train on two of Ray Train's workers."""

import csv

import pytest

import ical_ray
from tests.support.samples import write_csv, write_tickets

pytestmark = pytest.mark.usefixtures("cluster")


def test_two_workers_find_a_wrong_label(tmp_path):
    with open(write_tickets(tmp_path / "tickets.csv", 150), encoding="utf-8", newline="") as file:  # noqa: PTH123
        table = list(csv.reader(file))
    table[1][1] = table[2][1]
    keys = {"data.path": write_csv(tmp_path / "wrong.csv", table), "storage": tmp_path / "runs"}
    keys |= {"model.name": "cnn-rand", "model.args.dim": 16, "train.epochs": 8, "train.batch_size": 10}
    result = ical_ray.audit(keys | {"train.folds": 2, "scaling.workers": 2})
    assert result["backend"] == "ray"
    assert result["suspects"][0]["row"] == 0
