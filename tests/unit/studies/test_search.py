"""What a search will train, and the space files that are refused."""

import itertools
import math
from pathlib import Path

import pytest

from ical_ray import JobError
from ical_ray.config.given import given_keys
from ical_ray.config.keys import merged
from ical_ray.config.space_file import read_space
from ical_ray.studies.sampler import proposals
from ical_ray.studies.search import Search

SPACES = Path(__file__).parents[3] / "tune_spaces"


def search(source, *overrides):
    file = read_space(source)
    return Search(merged(file.job, given_keys(None, ["name=x", *overrides])), file.space)


def first_points(found, count):
    sampled = (point for point, _ in found.sampled([], 0))
    return list(itertools.islice(itertools.chain(found.first, sampled), count))


def test_the_control_the_default_lambda_and_each_margin_come_before_the_sampler():
    found = search(SPACES / "lambda_vs_margin.yaml", "train.epochs=3")
    jobs = [found.resolve(point).job for point in first_points(found, 60)]
    losses = [(job.loss.name, job.loss.ical_lambda, job.loss.margin) for job in jobs]
    assert losses[:5] == [("softmax", 0, None), ("ical", 1, None), *(("lsoftmax", 0, m) for m in (2, 3, 4))]
    assert {margin for name, weight, margin in losses[5:] if name == "lsoftmax" and weight == 0} == {2, 3, 4}
    weights = [weight for name, weight, margin in losses[5:] if name == "ical" and margin is None]
    assert len(set(weights)) > 15
    assert 0.01 <= min(weights) < 0.05 < 2 < max(weights) <= 10
    assert {job.train.epochs for job in jobs} == {3}


@pytest.mark.parametrize("file", ["lambda_vs_margin.yaml", "text.yaml"])
def test_the_jobs_lambda_does_not_reach_the_control(file, tickets):
    own = "data.name=", f"data.path={tickets['data.path']}", "model.name=cnn-rand"
    found = search(SPACES / file, *own, "loss.lambda=7")
    assert [resolved.job.loss.ical_lambda for resolved in found.resolved_jobs[:2]] == [0, 7]
    assert not any(
        resolved.job.loss.ical_lambda for resolved in found.resolved_jobs if resolved.job.loss.name != "ical"
    )


def test_a_key_that_one_branch_searches_keeps_the_jobs_value_in_the_others():
    space = {"space": {"loss.name": {"grid": {"softmax": None, "ical": {"train.epochs": {"grid": [3, 4]}}}}}}
    assert [
        resolved.job.train.epochs for resolved in search(space, "data.name=digits", "train.epochs=2").resolved_jobs
    ] == [2, 3, 4]


def test_ical_without_its_term_is_the_control_and_no_further_trial():
    space = {"first": [{"loss.name": "softmax"}], "space": {"loss.lambda": {"grid": [0, 0.1]}}}
    assert search(space, "data.name=digits", "loss.name=ical").trials == 2


def test_fractions_for_a_models_whole_number_are_refused_before_any_work(tickets):
    with pytest.raises(JobError, match=r"With model.args.maps=38\.6"):
        search({"job": tickets, "space": {"model.args.maps": {"uniform": [10, 100]}}})


def test_a_space_that_also_fine_tunes_holds_validation_rows_out_for_all(tickets, encoder):
    job = {"data.path": tickets["data.path"], "model.name": f"hf:{encoder}"}
    found = search({"job": job, "space": {"model.freeze": [True, False]}})
    assert [resolved.job.train.folds for resolved in found.resolved_jobs] == [1, 1]


def test_figure_2_is_its_whole_grid_and_nothing_is_stopped():
    found = search(SPACES / "figure_2.yaml", "data.name=digits")
    assert (found.trials, found.settings.early_stopping) == (8, False)
    points = first_points(found, 8)
    assert [point.get("loss.margin") or point.get("loss.lambda") for point in points] == [
        None,
        2,
        3,
        4,
        1.4,
        1.6,
        1.8,
        2,
    ]


def test_the_sampler_learns_from_the_scores_and_keeps_no_state():
    space = read_space({"space": {"loss.lambda": {"log_uniform": [0.01, 10]}}}).space
    scored = []
    for number in range(40):
        point = next(proposals(space, scored, number, seed=0))
        assert point == next(proposals(space, scored, number, seed=0))
        scored.append((point, -abs(math.log10(point["loss.lambda"] / 2))))
    assert sum(1 < point["loss.lambda"] < 4 for point, _ in scored[20:]) >= 8  # twice as many as by chance


def test_a_space_files_job_is_found_beside_it_and_text_values_stay_text(tmp_path):
    (tmp_path / "job.yaml").write_text("data: {name: digits}\ntune: {trials: 3}")
    (tmp_path / "space.yaml").write_bytes(
        "job: job.yaml\r\ntune.trials: 5\r\nspace:\r\n  data.label_column: [no, 007]\r\n".encode("utf-8-sig")
    )
    file = read_space(tmp_path / "space.yaml")
    assert file.job == {"data.name": "digits", "tune.trials": 5}
    assert file.space.dimensions["data.label_column"].values == ["no", "007"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("data: {name: digits}", "needs `space:`"),
        ("space: {loss.lambda: [1]}\nfrist: []", "Did you mean first"),
        ("space: {loss.lamda: [1, 2]}", "Did you mean loss.lambda"),
        ("space: {loss.lambda: {loguniform: [1, 2]}}", "takes one of uniform, log_uniform"),
        ("space: {loss.lambda: {log_uniform: [0, 2]}}", "cannot reach 0"),
        ("space: {loss.lambda: {uniform: [2, 1]}}", "two numbers in order"),
        ("space: {train.epochs: {uniform: [1, 3]}}", "train.epochs takes whole numbers"),
        ("space: {loss.lambda: [1, 1.0]}", "lists a value twice"),
        ("space: {name: [a, b]}", "all trials share"),
        ("space: {loss.name: [ical, sofmax]}", "With loss.name=sofmax.*Did you mean softmax"),
        ("space: {loss.margin: [2, 3]}", "With loss.margin=2.*L-Softmax's m"),
        ("space: {loss: {lambda: [1, 2]}}", "line 1: a space takes its keys whole"),
        ("space: [", "Not valid YAML"),
    ],
)
def test_a_mistake_in_a_space_is_named_before_any_work(tmp_path, text, message):
    (tmp_path / "space.yaml").write_text(text)
    with pytest.raises(JobError, match=message):
        search(tmp_path / "space.yaml", "data.name=digits")
