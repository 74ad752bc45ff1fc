"""Searches whose trials are trained in this process, one at a time, on a clock that the test moves."""

import threading
from dataclasses import dataclass, replace

import pytest

import ical_ray
from ical_ray import JobError
from ical_ray.backends.deadline import OverdueError, WithDeadline
from ical_ray.backends.local import LocalBackend
from ical_ray.config.given import given_keys
from ical_ray.config.keys import merged
from ical_ray.config.space_file import read_space
from ical_ray.errors import TrainingError
from ical_ray.io import hub
from ical_ray.io.paths import Location, locate
from ical_ray.pipelines.candidates import Candidate
from ical_ray.report.formatting import percent_range
from ical_ray.report.score_sentences import describe_test_score
from ical_ray.runs.preprocessor import Preprocessor
from ical_ray.runs.progress import Progress
from ical_ray.runs.trainer import train_worker
from ical_ray.studies.budget import Budget
from ical_ray.studies.built_in import BuiltInSearch
from ical_ray.studies.held import HeldStudy
from ical_ray.studies.search import Search
from ical_ray.studies.search_queue import SECONDS_TO_CLOSE, SearchQueue
from ical_ray.tracking.logger import StudyLogger
from ical_ray.training.group import Group
from ical_ray.workflows.study import gather_facts
from ical_ray.workflows.tune import conclude_search

CRIPPLED = {"train.learning_rate": 1e-9}


@dataclass
class Clock:
    now: float = 0.0

    def __call__(self):
        return self.now


@pytest.fixture
def job(tickets, tmp_path):
    return tickets | {"storage": tmp_path, "name": "search", "train.epochs": 4, "loss.name": None}


def begin(space, keys, planned=None):
    file = read_space(space)
    keys = merged(file.job, given_keys(keys))
    search = BuiltInSearch(keys) if file.space.is_built_in else Search(keys, file.space)
    if planned:
        search.planned = lambda: planned
    study = HeldStudy(locate(keys["storage"]) / keys["name"])
    queue = SearchQueue(study, search, Budget(study, search.minutes, 0.0, Clock()))
    study.begin("tune", keys, gather_facts(search.resolved_jobs, {}) | {"space": search.space.model_dump()})
    return queue


def claim(queue, trial):
    resolved = queue.resolved_job(trial)
    data = Preprocessor(locate(trial.job.storage)).train_data(resolved, LocalBackend())
    trial.run.begin(trial.job, resolved.describe_data(data.vector_coverage), trial.info)
    return data if trial.with_test_rows else replace(data, split=replace(data.split, test=data.split.test[:0]))


def train(queue, trial, seconds=0):
    error = None
    try:
        train_worker(trial.job, claim(queue, trial), trial.run, Group(), channel=trial.channel)
    except TrainingError as failure:
        error = failure
    queue.budget.clock.now += seconds
    queue.record_end(trial, error, seconds)


def finish(queue, seconds=0):
    """Run the remaining trials, each of so many seconds, and return the findings."""
    for trial in iter(queue.next, None):
        train(queue, trial, 0 if trial.with_test_rows else seconds)
    conclude_search(queue)
    return queue.study.findings()


def labels_of(findings):
    return [trial["label"] for trial in findings["trials"]]


def test_the_budget_decides_how_many_trials_run_and_more_minutes_continue(job):
    first = finish(begin(None, job | {"tune.minutes": 4}), seconds=60)
    assert labels_of(first) == ["the job as it is", "model.args.dropout=0.7", "model.args.dropout=0.3"]
    assert first["complete"]
    assert (first["best"], first["control"]["kept"], first["control"]["trial"]) == ({}, True, "0001")
    assert "The control, the job as it is, is kept" in first["finding"]
    assert "within validation noise" in first["finding"]

    queue = begin(None, job | {"tune.minutes": 5})
    queue.study.copy_winner(queue.study.baseline("control"))  # as if it had lost in between
    more = finish(queue, seconds=60)
    assert list(queue.study.folder.local.rglob("model.safetensors")) == [queue.study.folder.local / "model.safetensors"]
    assert more["trials"][:3] == first["trials"]
    assert labels_of(more)[3:] == ["train.learning_rate=3.0"]


def test_the_control_finishes_however_short_the_budget_and_others_are_stopped_until_there_is_more(job):
    queue = begin(None, job | {"tune.minutes": 1})
    control, other = queue.next(), queue.next()
    claim(queue, other)
    queue.budget.clock.now = 60 - SECONDS_TO_CLOSE
    assert not queue.is_overdue()
    train(queue, control, seconds=30)
    assert queue.is_overdue()
    queue.record_overdue(other)
    findings = finish(queue)
    assert [trial["status"] for trial in findings["trials"]] == ["finished", "unfinished"]
    assert findings["complete"]
    assert "No other trial finished" in findings["finding"]

    more = finish(begin(None, job | {"tune.minutes": 2}), seconds=30)
    assert [trial["status"] for trial in more["trials"]] == ["finished", "finished"]


@pytest.mark.parametrize("is_continued", [False, True])
def test_a_trial_that_clearly_beats_the_control_wins_and_both_have_test_scores(job, is_continued):
    space = {"space": {"train.learning_rate": {"grid": [1.0]}}, "tune": {"keep_control": True}}
    job |= CRIPPLED | {"train.epochs": 8}
    if is_continued:
        assert finish(begin(space, job | {"tune.trials": 1}))["control"]["kept"]
    queue = begin(space, job)
    findings = finish(queue)
    control = findings["control"]
    assert labels_of(findings) == ["the job as it is", "train.learning_rate=1.0"]
    assert (findings["best_trial"], control["kept"], control["verdict"]) == ("0002", False, "better")
    assert control["val_accuracy"] == findings["trials"][0]["val_accuracy"]

    folder = queue.study.folder.local
    scores = [ical_ray.evaluate(run)["metrics"] for run in (folder / "control", folder)]
    assert control["test_accuracy"] == scores[0]["test_accuracy"] < scores[1]["test_accuracy"]
    assert all(describe_test_score(score) in findings["finding"] for score in scores)
    page = (folder / "report.html").read_text()
    assert all(f">{percent_range(score['test_accuracy_interval'])}<" in page for score in scores)
    assert not list(folder.glob("**/checkpoints"))


def test_a_files_winner_is_its_best_trial_and_is_held_against_its_control_and_the_job_as_it_is(job):
    space = {"first": [CRIPPLED], "space": {"train.learning_rate": {"grid": [1e-8]}}}
    findings = finish(begin(space, job | {"train.epochs": 8}))
    assert len(findings["trials"]) == 2
    assert findings["control"]["kept"]
    unchanged = findings["unchanged_job"]
    assert (unchanged["trial"], unchanged["challenger"], unchanged["verdict"]) == (None, "0001", "worse")
    assert "the job as it is scores" in findings["finding"]
    assert "points worse there" in findings["finding"]


def test_a_control_that_diverges_leaves_the_best_trial(job):
    wild = job | {"train.optimizer": "sgd", "train.learning_rate": 1e30}
    findings = finish(begin({"space": {"train.learning_rate": {"grid": [0.1]}}}, wild))
    assert (findings["best_trial"], findings["control"]["test_accuracy"]) == ("0001", None)
    assert "as that failed" in findings["finding"]


def test_a_costly_candidate_waits_for_its_turn_and_is_skipped_aloud_if_it_cannot_be_tried(job, encoder):
    job |= {"model.name": f"hf:{encoder}", "model.args.dim": None, "tune.minutes": 5, "tune.trials": 2}
    planned = [
        Candidate({}),
        Candidate({"model.name": "hf:nobody/slow"}, feature_passes=1e9, repository="nobody/slow"),
        Candidate({"model.name": "hf:nobody/absent"}, feature_passes=1, repository="nobody/absent"),
        Candidate({"model.freeze": False}, epoch_passes=3),
    ]
    queue = begin(None, job, planned)
    control = queue.next()
    assert queue.next() is None
    train(queue, control, seconds=1)
    findings = finish(queue, seconds=1)
    slow, absent = (skipped["reason"] for skipped in findings["skipped"])
    assert "minutes here" in slow
    assert "cannot be downloaded" in absent
    assert labels_of(findings) == ["the job as it is", "model.freeze=false"]


def test_a_trial_that_will_be_late_is_stopped_in_time_to_replace_its_worker(job):
    queue = begin(None, job | {"tune.minutes": 1})
    train(queue, queue.next(), seconds=1)
    trial = queue.next()
    queue.budget.clock.now = 60 - SECONDS_TO_CLOSE - 10
    for seconds_to_go, is_overdue in (5, False), (50, True):
        trial.channel.report(Progress(1, 100, 4, [], seconds_to_go, None, [], "attempt", 0))
        assert queue.is_overdue() == is_overdue
    queue.record_overdue(trial)
    assert queue.next().run == queue.study.winner


@pytest.mark.parametrize(("workers", "has_time"), [(1, False), (2, True)])
def test_time_is_kept_for_the_folds_of_the_winner_and_the_control(job, workers, has_time):
    """After the control's 100 s, another trial takes 100 s, and the folds of each 50 s more."""
    queue = begin(None, job | {"tune.minutes": 5, "train.folds": 2, "train.epochs": 1, "data.val_path": None})
    queue.workers = workers
    train(queue, queue.next(), seconds=100)
    assert queue.next().with_test_rows != has_time


@pytest.mark.parametrize(("folds", "is_resumed"), [(1, True), (2, False)])
def test_resuming_a_trial_counts_the_time_for_its_folds_to_catch_up(job, folds, is_resumed):
    job |= {"tune.minutes": 1, "train.folds": folds, "train.epochs": 1, "data.val_path": None}
    queue = begin(None, job)
    train(queue, queue.next(), seconds=1)
    interrupted = queue.next()
    claim(queue, interrupted)
    interrupted.channel.report(Progress(90, 100, 1, [], 20, None, [], "attempt", 0))
    queue.record_overdue(interrupted)
    assert (begin(None, job).next().run.folder == interrupted.run.folder) == is_resumed


def test_a_finished_trial_is_not_read_again(job, monkeypatch):
    queue = begin(None, job | {"tune.trials": 3})
    first = queue.next()
    train(queue, first)
    logger = StudyLogger(queue.study.record()["keys"], queue.study)
    assert logger.sync("RUNNING")

    asked = []
    for method in "open", "exists", "entries":
        original = getattr(Location, method)
        monkeypatch.setattr(Location, method, lambda place, call=original: asked.append(place) or call(place))
    for _ in range(2):
        train(queue, queue.next())
        assert logger.sync("RUNNING")
    assert [run.status for run in queue.study.finished_trials()] == ["finished"] * 3
    assert asked
    assert not [place for place in asked if first.run.folder in (place, place.parent) and place.name != "checkpoints"]
    assert first.run.folder.parent not in asked


def test_a_hub_that_does_not_answer_is_left_behind():
    answer = threading.Event()
    with pytest.raises(JobError, match="no answer"):
        hub._within(0.01, answer.wait, "no answer")
    answer.set()


def test_preprocessing_is_given_up_at_the_deadline_and_leaves_nothing(job, tmp_path):
    resolved = BuiltInSearch(given_keys(job)).control
    with pytest.raises(OverdueError):
        Preprocessor(locate(tmp_path)).train_data(resolved, WithDeadline(LocalBackend(), lambda: True))
    assert not list((tmp_path / ".prepared").iterdir())
