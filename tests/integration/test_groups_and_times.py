"""Whole commands on a ticket export with ids, customers, dates and labels to merge."""

import csv
from datetime import date, timedelta

import pytest

import ical_ray
from ical_ray import JobError
from ical_ray.config.given import given_keys
from ical_ray.runs.resolved_job import JobResolver
from ical_ray.studies.design import design
from ical_ray.workflows.rerun import with_stored_keys
from tests.support.cli import ical
from tests.support.samples import train_locally, write_csv

LABEL_MAP = {"no": "https://example.org/c?v=1#a", "a.b": "yes"}


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    labels = ["yes", "no", "a.b", "other"]
    rows = [
        (f"{n:04}", n // 5, date(2026, 1, 1) + timedelta(n), f"about {labels[n % 4]} ref{n}", labels[n % 4])
        for n in range(100)
    ]
    path = write_csv(folder / "t.csv", [("ref", "customer", "day", "text", "label"), *rows[::-1]])
    columns = {"data.id_column": "ref", "data.group_column": "customer", "data.time_column": "day"}
    model = {"model.name": "cnn-rand", "model.args.dim": 8, "train.epochs": 1}
    return (
        {"data.path": str(path), "data.label_map": LABEL_MAP, "storage": str(folder), "name": "run"} | columns | model
    )


@pytest.fixture(scope="module")
def run(keys):
    return train_locally(keys | {"train.folds": 3})


def test_inspect_shows_the_columns_the_groups_and_the_times(keys):
    result = ical_ray.inspect(keys)
    assert result["columns"] == {"text": "text", "label": "label", "id": "ref", "group": "customer", "time": "day"}
    assert (result["groups"], result["times"]["test"]) == (20, ["2026-04-01", "2026-04-10"])
    arguments = [f"{key}={keys[key]}" for key in ("data.path", "data.time_column", "model.name")]
    assert "2026-04-01 to 2026-04-10" in ical("inspect", *arguments).stdout


def test_a_cross_validated_run_is_tested_on_the_newest_rows(run):
    assert run.rows("test").tolist() == list(range(10))
    assert run.result()["cross_validation"] == {"folds": 3, "gives_test_score": False}
    assert len(set(run.groups("test"))) == 2


def test_resuming_may_change_the_ids_and_the_maps_order_alone(run, keys):
    reordered = dict(reversed(LABEL_MAP.items()))
    resumed = with_stored_keys(given_keys(keys | {"data.id_column": "day", "data.label_map": reordered}), run)
    assert (resumed["data.id_column"], run.keys()["data.label_map"]) == ("day", LABEL_MAP)
    for change in {"data.label_map": {"a.b": "yes"}}, {"data.group_column": "ref"}:
        with pytest.raises(JobError, match=next(iter(change))):
            with_stored_keys(given_keys(keys | change), run)


def test_next_weeks_file_needs_none_of_the_columns_and_may_have_old_or_new_names(run, tmp_path):
    path = write_csv(tmp_path / "new.csv", [("text", "label"), ("one", "a.b"), ("two", "yes"), ("three", "other")])
    assert ical_ray.evaluate(run.folder.local, {"data.path": path})["classes"]["yes"]["rows"] == 2
    with pytest.raises(JobError, match="no column 'customer'"):
        ical_ray.evaluate(run.folder.local, {"data.path": path, "data.group_column": "customer"})
    assert ical("predict", run.folder.local, path, "--output", tmp_path / "out.csv").exit_code == 0
    assert len(list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))) == 3


def test_an_arm_that_is_split_otherwise_cannot_be_paired(keys):
    arms = {"compare.arms": {"by-time": {}, "shuffled": {"data.time_column": None}}}
    with pytest.raises(JobError, match="cannot be paired"):
        design(given_keys(keys | arms), JobResolver())


@pytest.mark.parametrize("separator", [None, "|"])
def test_a_class_that_came_later_is_scored_as_errors_and_is_not_the_models(keys, tmp_path, separator):
    labels = [("yes", "other")[n % 2] if n < 86 or n % 3 else "new" for n in range(100)]
    rows = [(n, f"about {label} ref{n}", label) for n, label in enumerate(labels)]
    job = {key: value for key, value in keys.items() if key.startswith(("model.", "train."))}
    job |= {"data.path": write_csv(tmp_path / "t.csv", [("day", "text", "label"), *rows]), "data.time_column": "day"}
    run = train_locally(job | {"storage": tmp_path, "data.label_separator": separator})
    result = run.result()
    assert (result["unknown_label_rows"], result["metrics"]["test_rows"]) == (4, 10)
    assert (result["classes"]["new"]["rows"], result["classes"]["new"]["recall"]) == (4, 0)

    model = ical_ray.load(run.folder.local)
    assert (model.classes, model.probabilities("about new").shape) == (["other", "yes"], (1, 2))
    newest = write_csv(tmp_path / "newest.csv", [("day", "text", "label"), *rows[90:]])
    for again in ical_ray.evaluate(run.folder.local), ical_ray.evaluate(run.folder.local, {"data.path": newest}):
        assert again["metrics"]["test_macro_f1"] == pytest.approx(result["metrics"]["test_macro_f1"])
        assert again["known_labels"]["score"] == pytest.approx(result["known_labels"]["score"])
