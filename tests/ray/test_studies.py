"""Whole comparisons and searches on a real Ray, with a real MLflow."""

import json
import shlex
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
import ray
from mlflow import MlflowClient
from typer.testing import CliRunner

import ical_ray
from ical_ray import JobError
from ical_ray.cli.app import app
from ical_ray.io.paths import locate
from ical_ray.metrics.paired import RowNoise, over_folds, over_seeds
from ical_ray.runs.folder import Run
from ical_ray.studies.folder import Study
from tests.support.browser import check_readable
from tests.support.commands import ROOT, Command, marking, wait_until
from tests.support.samples import train_locally

SPACE = ROOT / "tune_spaces/lambda_vs_margin.yaml"
CRIPPLED = {"train.learning_rate": 1e-9}
WILD = {"train.optimizer": "sgd", "train.learning_rate": 1e30}
ODD = "<img src=x> [red]遅い"


@pytest.fixture(scope="module")
def storage(tmp_path_factory):
    return tmp_path_factory.mktemp("studies")


def study_of(result):
    return Study(locate(result["run_dir"]))


def children(result):
    client = MlflowClient(result["tracking_uri"])
    assert client.get_run(result["run_id"]).info.status == "FINISHED"
    assert "report.html" in [file.path for file in client.list_artifacts(result["run_id"])]
    found = client.search_runs(["1"], f"tags.`mlflow.parentRunId` = '{result['run_id']}'")
    return sorted(found, key=lambda child: child.data.tags["ical.run_dir"])


def ical(*arguments):
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def signalled_midway(cluster, folder, number, verb, keys, arguments=()):
    """Run the command until two trials have finished. Returns its status, and the times of the trials' results."""
    place = {"storage": folder.parent, "name": folder.name}
    with marking() as variables:
        command = Command(verb, keys | place, variables | {"RAY_ADDRESS": cluster}, arguments)
        command.until(lambda: len(list(folder.glob("trials/*/result.json"))) >= 2)
        command.process.send_signal(number)
        status = command.process.wait(400)
    wait_until_the_cores_are_free()
    return status, {path: path.stat().st_mtime_ns for path in folder.glob("trials/*/result.json")}


def wait_until_the_cores_are_free():
    wait_until(lambda: ray.available_resources().get("CPU") == 2, 60)


@pytest.fixture(scope="module")
def comparison(cluster, tickets, storage):
    arms = {"plain": {"loss.name": "softmax"}, "wild": WILD, ODD: CRIPPLED, "short": {"data.max_tokens": 30}}
    compare = {"arms": arms, "seeds": 4, "published": {"path.csv": {"cnn-rand": {"plain": 0.912}}}}
    return ical_ray.compare(tickets, {"storage": storage, "name": "arms", "compare": compare})


def test_a_gap_is_found_and_an_arm_that_diverges_fails_alone(comparison):
    plain, wild, crippled, short = comparison["arms"]
    assert [arm["status"] for arm in comparison["arms"]] == ["finished", "failed", "finished", "finished"]
    assert [arm["verdict"] for arm in comparison["arms"]] == [None, None, "worse", "inconclusive"]
    assert (wild["mean"], wild["interval"], plain["published"]) == (None, None, 0.912)
    assert "The loss is" in wild["error"]
    assert len(wild["trials"]) < 4 == len(short["trials"])
    assert all(pair["errors"] > pair["baseline_errors"] for pair in crippled["pairs"])
    assert f"{ODD} (-" in comparison["finding"]

    def hits(arm):
        predictions = [study_of(comparison).trial(name).predictions("test") for name in arm["trials"]]
        return np.array([logits.argmax(axis=1) == labels for logits, labels in predictions], dtype=float)

    differences = hits(crippled) - hits(plain)
    by_row = differences.mean(axis=0)
    of_rows = RowNoise(by_row.var() / 30, np.mean(by_row**2) / 30, degrees_of_freedom=29)
    assert crippled["interval"] == pytest.approx(over_seeds(differences.mean(axis=1), of_rows).interval(comparisons=3))
    assert crippled["difference"] == pytest.approx(crippled["mean"] - plain["mean"])


def test_a_trial_is_the_run_that_its_job_file_describes_and_keeps_no_model(comparison, tmp_path):
    trial = study_of(comparison).trial(comparison["arms"][3]["trials"][2])
    alone = train_locally(trial.keys() | {"storage": tmp_path})
    np.testing.assert_allclose(trial.predictions("test")[0], alone.predictions("test")[0], atol=1e-3)
    assert not {"model.safetensors", "checkpoints"} & set(trial.folder.names())
    for folder, message in (trial.folder, "holds a trial"), (comparison["run_dir"], "holds a comparison"):
        with pytest.raises(JobError, match=message):
            ical_ray.load(str(folder))


def test_mlflow_has_a_child_for_each_trial(comparison):
    found, trials = children(comparison), study_of(comparison).trials()
    assert [child.info.status for child in found] == [trial.status.upper() for trial in trials]
    assert found[0].data.params["loss.name"] == "softmax"
    assert found[0].data.metrics["test_accuracy"] == comparison["arms"][0]["scores"][0]


def test_a_comparisons_report(comparison, page):
    check_readable(page, comparison["report"])
    assert page.inner_text("h1") == comparison["finding"]
    assert page.locator("header .warning").all_text_contents() == comparison["warnings"]
    assert page.locator(".arms bdi").all_text_contents() == ["plain", "wild", ODD, "short"]
    assert page.locator(".arms td:last-child").all_text_contents() == ["baseline", "failed", "worse", "inconclusive"]
    assert page.locator(".forest circle").count() == 2
    assert page.locator(".changes .harmed").count() >= 1


def test_a_finished_comparison_is_printed_again_and_another_is_refused(comparison, tickets, storage):
    again = {"storage": storage, "name": "arms"}
    assert ical_ray.compare(again) == comparison
    assert ical_ray.compare(tickets, again | {"compare.folds": 1, "train.seed": 0, "scaling.workers": 9}) == comparison
    assert json.loads(ical("compare", f"storage={storage}", "name=arms", "--json")) == comparison
    screen = ical("compare", f"storage={storage}", "name=arms")
    assert all(word in screen for word in ("91.2%", "baseline", "worse", "wild failed. The loss is", "[red]"))
    with pytest.raises(JobError, match=r"compare\.seeds is 4 there and 5 here"):
        ical_ray.compare(again, ["compare.seeds=5"])
    with pytest.raises(JobError, match="content of the data"):
        ical_ray.compare(again, {"data.path": tickets["data.val_path"]})
    with pytest.raises(JobError, match="made by `ical compare`"):
        ical_ray.train(tickets, again)


def test_an_interrupted_comparison_on_folds_resumes(cluster, storage):
    keys = {"data.name": "digits", "train.epochs": 2, "compare.folds": 4, "compare.seeds": 2}
    status, finished = signalled_midway(cluster, storage / "folds", signal.SIGINT, "compare", keys)
    assert status == 130
    assert len(finished) < 16
    assert not MlflowClient(f"sqlite:///{storage}/mlflow.db").search_runs(["1"], "status = 'RUNNING'")

    result = ical_ray.compare({"storage": storage, "name": "folds"})
    assert {path: path.stat().st_mtime_ns for path in finished} == finished
    assert [child.info.status for child in children(result)] == ["FINISHED"] * 16
    softmax, ical = result["arms"]
    differences = np.subtract(ical["scores"], softmax["scores"]).reshape(4, 2)
    assert ical["interval"] == pytest.approx(over_folds(differences, rows=450).interval())


@pytest.fixture(scope="module")
def search(cluster, storage):
    """The shipped search, whose first driver is killed."""
    keys = {"tune.trials": 9, "train.epochs": 6}
    _, finished = signalled_midway(cluster, storage / "search", signal.SIGKILL, "tune", keys, [SPACE])
    assert 2 <= len(finished) < 9
    result = ical_ray.tune(SPACE, {"storage": storage, "name": "search"})
    assert {path: path.stat().st_mtime_ns for path in finished} == finished
    return result


def test_a_search_selects_on_validation_rows_and_no_trial_meets_test_rows(search):
    trials = search["trials"]
    assert search["vector_coverage"] is None  # one of train's keys
    assert [trial["keys"] for trial in trials[:5]] == [
        {"loss.name": "softmax"},
        {"loss.name": "ical", "loss.lambda": 1},
        *({"loss.name": "lsoftmax", "loss.margin": m} for m in (2, 3, 4)),
    ]
    assert len({trial["label"] for trial in trials}) == 9
    assert [trial["status"] for trial in trials[:5]] == ["finished"] * 5
    best = max(trials, key=lambda trial: trial["val_accuracy"])
    assert (search["best"], search["metrics"]["val_accuracy"]) == (best["keys"], best["val_accuracy"])
    for trial in study_of(search).trials():
        assert len(trial.rows("test")) == 0
        assert "checkpoints" not in trial.folder.names()
    control = search["control"]
    assert (control["trial"], control["val_accuracy"]) == ("0001", trials[0]["val_accuracy"])
    tracked = MlflowClient(search["tracking_uri"]).get_run(search["run_id"]).data.metrics
    assert tracked["control/test_accuracy"] == control["test_accuracy"]
    assert tracked["control/test_accuracy_interval/low"] == control["test_accuracy_interval"][0]
    statuses = [{"finished": "FINISHED", "stopped": "KILLED"}[trial["status"]] for trial in trials]
    assert [child.info.status for child in children(search)] == statuses


def test_a_searchs_report(search, page):
    check_readable(page, search["report"])
    drawn = [chart.get_attribute("alt").split()[-1] for chart in page.locator("#trials img").all()]
    assert drawn == ["loss.lambda", "loss.margin"]
    assert page.inner_text("pre") == search["compare_command"]
    assert page.locator("#trials tr").count() == 1 + 9
    assert page.locator(".matrix").count() == 8


def test_the_winner_is_an_ordinary_run_whose_job_file_trains_it_again(search, tmp_path):
    moved = shutil.copytree(search["run_dir"], tmp_path / "moved")
    assert ical_ray.evaluate(moved)["metrics"]["test_accuracy"] == search["metrics"]["test_accuracy"]
    assert ical_ray.evaluate(moved, {"data.name": "digits"})["seen_rows"] == 1455
    assert len(ical_ray.load(moved).predict(np.zeros((2, 8, 8), np.uint8))) == 2
    again = ical_ray.train(moved / "job.yaml", {"scaling.backend": "local"})
    assert again["run_dir"] != search["run_dir"]
    assert (Path(again["run_dir"]) / "model.safetensors").read_bytes() == (moved / "model.safetensors").read_bytes()


def test_the_printed_command_gives_the_verdict(search, storage):
    assert search["compare_command"] in ical("tune", SPACE, f"storage={storage}", "name=search")
    result = json.loads(ical(*shlex.split(search["compare_command"])[1:], "compare.seeds=2", "--json"))
    control, rival = (study_of(result).trial(arm["trials"][0]).keys() for arm in result["arms"])
    assert (control["loss.name"], control["train.epochs"], control["train.seed"]) == ("softmax", 6, 1000)
    assert search["best"].items() <= (control if search["best_trial"] == "0001" else rival).items()
    assert result["arms"][1]["interval"]


def test_a_search_may_grow_and_then_promotes_a_better_winner(cluster, tickets, storage):
    space = {
        "job": tickets,
        "first": [CRIPPLED],
        "space": {"train.learning_rate": {"grid": [1e-8, 1.0, 0.9, 2e-8, 1e30]}},
    }
    place = {"storage": storage, "name": "grows", "scaling.trials_at_once": 1}
    first = ical_ray.tune(space, place | {"tune.trials": 2})
    more = ical_ray.tune(space, place | {"tune.trials": 5})
    assert more["trials"][:2] == first["trials"]
    assert (more["best"], more["run_id"]) == ({"train.learning_rate": 1.0}, first["run_id"])
    assert (more["trials"][4]["status"], more["trials"][4]["epochs"]) == ("stopped", 3)  # the first after a third of 8
    assert ical_ray.evaluate(more["run_dir"])["metrics"]["test_accuracy"] > 0.8 > first["metrics"]["test_accuracy"]
    tracked = MlflowClient(more["tracking_uri"]).get_run(more["run_id"]).data
    assert tracked.metrics["test_accuracy"] == more["metrics"]["test_accuracy"]
    assert children(more)[4].data.tags["ical.status"] == "stopped"
    with pytest.raises(JobError, match="may only grow"):
        ical_ray.tune(space, place | {"tune.trials": 3})
    with pytest.raises(JobError, match="the space differs"):
        ical_ray.tune(space | {"first": [WILD]}, place)


def test_asha_stops_a_trial_of_two_workers_and_the_next_gets_them(cluster, tickets, storage):
    space = {"job": tickets, "space": {"train.learning_rate": {"grid": [1.0, 1e-9]}}}
    result = ical_ray.tune(space, {"storage": storage, "scaling.workers": 2, "train.epochs": 60, "tune.grace": 0.1})
    assert [trial["status"] for trial in result["trials"]] == ["finished", "stopped"]
    assert Run.open_finished(result["run_dir"]).keys()["scaling.workers"] == 2
    assert result["metrics"]["test_accuracy"] > 0.8
    wait_until_the_cores_are_free()


def test_a_search_without_a_space_finishes_its_control_and_repeats_its_result(cluster, tickets, storage):
    keys = tickets | {"storage": storage, "name": "hurried", "tune.minutes": 0.01}
    result = ical_ray.tune(keys)
    assert [trial["label"] for trial in result["trials"]] == ["the job as it is"]
    assert result["control"]["test_accuracy"] == result["metrics"]["test_accuracy"] > 0.8
    assert "is kept" in ical("tune", f"storage={storage}", "name=hurried")
    with pytest.raises(JobError, match=r"tune\.minutes .* may only grow"):
        ical_ray.tune(keys | {"tune.minutes": 0.001})
    with pytest.raises(JobError, match="is the built-in one there"):
        ical_ray.tune(SPACE, keys)


def test_trials_that_can_never_be_scheduled_are_refused_and_leave_nothing(cluster, tickets, tmp_path):
    with pytest.raises(JobError, match="needs 3 workers"):
        ical_ray.compare(tickets, {"storage": tmp_path, "compare.arms": {"a": {}, "b": {"scaling.workers": 3}}})
    assert not list(tmp_path.iterdir())


def test_a_submitted_comparison_resumes_from_another_copy_of_the_working_directory(cluster, tickets, tmp_path):
    def submit(package):
        copy = tmp_path / "runtime_resources/working_dir_files" / package
        copy.mkdir(parents=True)
        sets = {"ours": {"data.path": shutil.copy(tickets["data.path"], copy)}}
        keys = {key: value for key, value in tickets.items() if not key.startswith("data.")}
        keys |= {"compare.data": sets, "compare.folds": 2, "train.epochs": 2, "storage": tmp_path, "name": "moved"}
        result = ical_ray.compare(keys)
        shutil.rmtree(copy)
        return result

    first = submit("_ray_pkg_1")
    study = study_of(first)
    (study.folder.local / "findings.json").unlink()
    (study.trial(4).folder.local / "result.json").unlink()
    assert submit("_ray_pkg_2")["arms"] == first["arms"]
