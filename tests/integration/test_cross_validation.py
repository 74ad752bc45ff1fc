"""Few rows on cached features: the folds choose and score, and the kept model trains on every row."""

import dataclasses
import random

import numpy as np
import pytest

import ical_ray
from ical_ray import JobError
from ical_ray.config.given import given_keys
from ical_ray.data.cross_validation import cross_validate, has_few_rows
from ical_ray.io.paths import locate
from ical_ray.runs.folder import Run
from ical_ray.runs.resolved_job import resolve_job
from ical_ray.tasks.metrics import micro_f1
from tests.support.samples import FILLER, fit_locally, prepare_locally, read, train_locally, write_csv, write_tickets


@pytest.fixture
def job(encoder, tmp_path):
    keys = {"data.path": write_tickets(tmp_path / "few.csv", 24), "storage": tmp_path / "runs"}
    return keys | {"model.name": f"hf:{encoder}", "model.hidden": 32, "train.epochs": 5}


def write_noise(path, rows):
    """Texts that say nothing of their labels, though a model can learn each by heart."""
    rng = random.Random(0)
    table = [(f"{' '.join(rng.choices(FILLER, k=6))} id{rng.getrandbits(40)}", "ab"[row % 2]) for row in range(rows)]
    return write_csv(path, [("text", "label"), *table]), table


def test_it_says_so_and_no_row_counts_as_unseen_afterwards(job, caplog):
    caplog.set_level("INFO")
    result = ical_ray.train(job)
    assert "24 rows, all trained on. Cross-validation in 5 folds chooses and scores" in caplog.text
    assert result["cross_validation"] == {"folds": 5, "gives_test_score": True}
    assert result["metrics"]["test_rows"] == 24
    assert result["metrics"]["test_accuracy"] > 0.8
    assert "on 24 cross-validated rows" in locate(result["report"]).read().decode()

    again = ical_ray.evaluate(result["run_dir"])
    assert again["metrics"]["test_accuracy"] == result["metrics"]["test_accuracy"]
    assert again["cross_validation"] == result["cross_validation"]
    with pytest.raises(JobError, match=r"All 24 rows .* are training rows"):
        ical_ray.evaluate(result["run_dir"], {"data.path": job["data.path"]})


def test_noise_scores_chance_though_the_kept_model_has_learnt_it(job, tmp_path):
    path, table = write_noise(tmp_path / "noise.csv", 120)
    run = train_locally(job | {"data.path": path, "train.epochs": 10, "model.probe": False})
    assert 0.35 < run.result()["metrics"]["test_accuracy"] < 0.62
    texts, labels = zip(*table, strict=True)
    predicted = [decision["prediction"] for decision in ical_ray.load(run.folder.local).predict(texts)]
    assert np.mean(np.array(predicted) == labels) > 0.7


def test_a_folds_own_labels_have_no_say_in_its_test_scores(job):
    resolved, data = prepare_locally(job | {"model.ngrams": False, "model.label_names": False})
    rows = data.folds[0].split.val
    labels = data.labels.copy()
    labels[rows] = (labels[rows] + 1) % 3
    # The other folds' models must stay as they were, so only the labels that validation reads are changed.
    scores = []
    for name, labelled in {"true": data, "wrong": dataclasses.replace(data, labels=labels)}.items():
        run = Run(locate(job["storage"]) / name)
        fit_locally(resolved.job, labelled, run)
        scores.append(run.predictions("test")[0][np.isin(run.rows("test"), rows)])
    np.testing.assert_array_equal(*scores)


def test_test_rows_of_the_users_are_scored_by_the_kept_model(job, tmp_path):
    job["data.test_path"] = write_tickets(tmp_path / "test.csv", 30)
    run = train_locally(job)
    assert run.result()["cross_validation"] == {"folds": 5, "gives_test_score": False}
    assert run.record()["data"]["rows"] == {"train": 24, "val": 24, "test": 30}
    evaluated = ical_ray.evaluate(run.folder.local, {"data.path": job["data.test_path"]})
    assert evaluated["classes"] == run.result()["classes"]
    assert "cross_validation" not in evaluated


@pytest.mark.parametrize("streamed", [False, True])
def test_a_resumed_run_trains_its_folds_again_and_ends_as_if_unbroken(job, streamed):
    def die(history):
        if len(history) == 3:
            raise KeyboardInterrupt

    resolved, data = prepare_locally(job | {"scaling.stream_above_mb": 0 if streamed else 100})
    unbroken, broken = (Run(locate(job["storage"]) / name) for name in ("unbroken", "broken"))
    fit_locally(resolved.job, data, unbroken)
    with pytest.raises(KeyboardInterrupt):
        fit_locally(resolved.job, data, broken, die)
    fit_locally(resolved.job, data, broken)
    assert broken.model_files() == unbroken.model_files()
    assert broken.result() == unbroken.result()


@pytest.mark.parametrize("keys", [{"train.folds": 1}, {"model.freeze": False}, {"data.rules_version": 1}], ids=str)
def test_other_jobs_hold_rows_out(job, keys):
    resolved = resolve_job(given_keys(job | {"model.hidden": None} | keys))
    assert not resolved.folds
    assert resolved.split.sizes() == {"train": 20, "val": 2, "test": 2}


def test_hcps_boxes_are_out_of_fold_too(scenes, tmp_path):
    run = train_locally(scenes | {"data.val_path": None, "data.test_path": None, "train.folds": 2, "storage": tmp_path})
    boxes = run.boxes("test")
    assert boxes.shape == (41, 3, 4)
    assert (boxes[..., 2:] > boxes[..., :2]).all()


def test_multi_label_f1_is_out_of_fold_in_its_thresholds_too(job, tmp_path):
    rng = random.Random(0)
    table = [(f"{' '.join(rng.choices(FILLER, k=6))} {row}", rng.choice("abcdef")) for row in range(40)]
    path = write_csv(tmp_path / "noise.csv", [("text", "tags"), *table])
    run = train_locally(job | {"data.path": path, "data.label_separator": "|", "train.epochs": 2})
    model = ical_ray.load(run.folder.local)
    fitted_on_them = micro_f1(model.task.outcomes(*run.predictions("test")))
    reported = run.result()["metrics"]["test_micro_f1"]
    assert reported < fitted_on_them
    assert ical_ray.evaluate(run.folder.local)["metrics"]["test_micro_f1"] == reported


def test_rows_without_a_label_do_not_stop_few_multi_label_rows(job, tmp_path):
    for draw in range(5):
        table = [(f"text {draw} {row}", ["a", "b", "a|b"][row % 3] if row < 6 else "") for row in range(15)]
        path = write_csv(tmp_path / f"{draw}.csv", [("text", "tags"), *table])
        assert len(resolve_job(given_keys(job | {"data.path": path, "data.label_separator": "|"})).split.test) == 15


def test_the_only_row_of_a_class_is_counted_as_unscored(job, tmp_path):
    table = [(f"my {row}", "ab"[row % 2] if row < 20 else f"lone {row}") for row in range(23)]
    warnings = ical_ray.inspect(job | {"data.path": write_csv(tmp_path / "t.csv", [("text", "label"), *table])})[
        "warnings"
    ]
    assert any(warning.startswith("3 of 23 training rows are the only example") for warning in warnings)


def test_vocs_small_val_half_joins_the_folds_unless_it_is_named(voc):
    dataset = read(voc)
    assert has_few_rows(dataset)
    assert cross_validate(dataset, 5, dataset.rows_in("test")).split.sizes() == {"train": 370, "val": 370, "test": 230}
    assert not has_few_rows(read(voc, val_path=str(voc)))
