"""The folders in format_1/ were written by a release, and every later one must open them. Never write them anew.

Their reports and Ray's logs are left out, for size. A new format gets a folder of its own beside this one.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import ical_ray
from ical_ray.cli.summary import print_run
from ical_ray.config.keys import MEANING_OF_ABSENT, keys_of
from ical_ray.report.score_sentences import describe_test_score
from ical_ray.runs.folder import Run
from ical_ray.runs.resolved_job import resolve_job
from ical_ray.workflows.rerun import implied_by_its_folder
from tests.support.samples import read

FIXTURE = Path(__file__).parents[1] / "format_1"
TICKETS = FIXTURE / "data/tickets.csv"


@pytest.fixture
def storage(tmp_path):
    return shutil.copytree(FIXTURE / "runs", tmp_path / "runs")


@pytest.mark.parametrize(
    ("name", "data"), [("text", "tickets.csv"), ("search", "tickets.csv"), ("images", "colours"), ("hcp", "scenes")]
)
def test_a_model_gives_the_scores_that_it_gave_then(name, data):
    run = Run.open_finished(folder := FIXTURE / "runs" / name)
    inputs = read(FIXTURE / "data" / data).inputs.take(run.rows("test"))
    np.testing.assert_allclose(ical_ray.load(folder).logits(inputs), run.predictions("test")[0], atol=1e-4)
    stored = {key: value for key, value in run.result()["metrics"].items() if not key.startswith("val_")}
    scored = ical_ray.evaluate(folder)["metrics"]
    for key, value in stored.items():
        assert scored[key] == pytest.approx(value), key


def test_evaluate_says_that_it_cannot_tell_the_training_rows():
    result = ical_ray.evaluate(FIXTURE / "runs/text", {"data.path": TICKETS})
    assert (result["seen_rows"], result["metrics"]["test_rows"]) == (None, len(read(TICKETS).labels))
    assert "cannot tell" in result["warnings"][0]


def test_finished_work_is_printed_again_and_reaches_the_report_and_mlflow(storage, capsys):
    again = {"storage": storage, "data.path": TICKETS}
    result = ical_ray.train(again | {"name": "text"})
    assert result["metrics"] == Run.open_finished(FIXTURE / "runs/text").result()["metrics"]
    assert result["rescored"]["metrics"]["test_accuracy"] == result["metrics"]["test_accuracy"]
    score = describe_test_score(result["rescored"]["metrics"])
    print_run(result)
    assert "95% interval" in score
    assert score in capsys.readouterr().out
    assert score in Path(result["report"]).read_text()
    assert result["model_uri"]
    assert [arm["name"] for arm in ical_ray.compare(again | {"name": "comparison"})["arms"]] == ["softmax", "ical"]


def test_an_interrupted_run_goes_on_from_its_checkpoint(storage):
    result = ical_ray.train({"storage": storage, "name": "interrupted", "data.path": TICKETS})
    ours, unbroken = (Run.open_finished(folder).history() for folder in (result["run_dir"], storage / "text"))
    assert [epoch["loss"] for epoch in ours] == pytest.approx([epoch["loss"] for epoch in unbroken], rel=1e-3)
    assert ours[:2] == json.loads((FIXTURE / "runs/interrupted/history.json").read_text())  # with their speeds
    assert ical_ray.evaluate(result["run_dir"], {"data.path": TICKETS})["seen_rows"]


@pytest.mark.parametrize(("name", "data"), [("images", "colours"), ("hcp", "scenes")])
def test_a_stored_study_of_images_gets_the_data_defaults_without_which_it_would_not_resume(name, data):
    stored = Run.open_finished(FIXTURE / "runs" / name).keys()
    given = {"data.path": str(FIXTURE / "data" / data), "model.name": "resnet-20"}
    current = keys_of(resolve_job(MEANING_OF_ABSENT | given).job)
    defaults = {key: value for key, value in stored.items() if key.startswith("data.") and key not in given}
    assert defaults.items() <= current.items()


def test_a_runs_job_file_trains_by_its_releases_rules_unless_it_gets_other_data(storage, tmp_path):
    job_file = storage / "text/job.yaml"
    job_file.write_text(job_file.read_text().replace("/srv/ical/data/tickets.csv", str(TICKETS)))
    again = Run.open_finished(ical_ray.train(job_file, {"storage": tmp_path, "name": "again"})["run_dir"])
    assert again.keys()["data.rules_version"] == 1
    assert again.rows("test").tolist() == Run.open_finished(storage / "text").rows("test").tolist()
    assert implied_by_its_folder(job_file, {"data.path": "other.csv"}) == {}
    assert implied_by_its_folder(again.folder.local / "job.yaml", {}) == {}
