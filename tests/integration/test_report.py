"""Reports, as a real browser shows them."""

import random
import shutil

import numpy as np
import pytest
from scipy.stats import spearmanr

import ical_ray
from ical_ray.metrics.confusion import angle_and_confusion
from ical_ray.report.charts import pen
from ical_ray.report.of_run import write_run_report
from ical_ray.report.sentences import comparison_finding
from ical_ray.runs.resolved_job import resolve_job
from tests.support.browser import check_readable
from tests.support.samples import train_locally, write_csv

NAMES = ["<script>document.title='run'</script>", "عربي (1)", "配送 $x^$ {{7*7}}", "\"'><img src=x>", "long_" * 40]


def reported(keys):
    run = train_locally(keys)
    write_run_report(run, resolve_job(run.keys()).dataset)
    return run


def noisy_texts(folder, classes):
    """Neighbouring classes share their words, so that some rows are always misclassified."""
    rng, names = random.Random(0), [*NAMES, *(f"class {number}" for number in range(5, classes))][:classes]
    model = {"model.name": "cnn-rand", "model.args.dim": 16, "model.args.maps": 16}
    keys = model | {"storage": folder, "train.epochs": 5, "data.max_tokens": 12}
    for key, rows in ("path", max(4 * classes, 200)), ("val_path", classes + 40), ("test_path", 2 * classes + 40):
        table = [
            (f"w{(row + rng.randrange(2)) % classes} <b>{key}{row}</b> &amp;", names[row % classes])
            for row in range(rows)
        ]
        keys[f"data.{key}"] = write_csv(folder / f"{key}.csv", [("text", "label"), *table])
    return keys


@pytest.mark.parametrize("classes", [2, 77, 1000])
def test_a_report_stays_readable_and_users_text_stays_text(page, tmp_path, classes):
    run = reported(noisy_texts(tmp_path, classes))
    result = run.result()
    check_readable(page, run.report)
    assert f"{result['metrics']['test_accuracy']:.1%}" in page.inner_text("h1")
    assert page.locator("#matrices table").count() == 8
    assert page.locator("#matrices table").first.locator("tbody tr").count() == min(classes, 12)
    assert page.locator("#correlation").count() == (classes >= 5)
    assert sorted(page.locator("#classes bdi").all_text_contents()) == sorted(result["classes"])

    dataset = resolve_job(run.keys()).dataset
    labels = dict(zip(dataset.inputs.to_pylist(), dataset.labels, strict=True))
    text, model = page.locator(".example blockquote").first.text_content(), ical_ray.load(run.folder.local)
    decision, (true,) = model.predict(text)[0], page.locator(".example").first.locator(".true bdi").all_text_contents()
    assert dataset.classes[labels[text]] == true != decision["prediction"]
    assert page.locator(".score").first.text_content() == f"{decision['prediction']}{decision['confidence']:.1%}"


def test_an_image_report_shows_the_misclassified_images_and_counts_every_row(page, tmp_path):
    run = reported({"data.name": "digits", "storage": tmp_path, "train.epochs": 1})
    check_readable(page, run.report)
    assert page.locator(".example img").count() >= 3
    counts = page.locator(".confusion").first.locator("tbody td").all_text_contents()
    matrix = np.array([int(count or 0) for count in counts]).reshape(10, 10)
    assert matrix.sum(axis=1).tolist() == [scores["rows"] for scores in run.result()["classes"].values()]
    assert matrix.trace() / matrix.sum() == run.result()["metrics"]["test_accuracy"]


def test_a_run_that_lacks_its_report_gets_one_without_its_data(finished_run, tmp_path):
    shutil.copytree(finished_run, tmp_path / "done")
    assert ical_ray.train({"storage": tmp_path, "name": "done"})["report"] == str(tmp_path / "done/report.html")
    assert "The model labels" in (tmp_path / "done/report.html").read_text()


def test_the_rank_correlation_of_angle_and_confusion():
    radians = np.radians([0, 10, 40, 100, 170])
    vectors, truth = np.stack([np.cos(radians), np.sin(radians)], axis=1), np.repeat(range(5), 10)
    predicted = truth.copy()
    predicted[:3], predicted[10], predicted[20:22] = 1, 0, 1
    degrees, errors = [10, 40, 100, 170, 30, 90, 160, 60, 130, 70], [4, 0, 0, 0, 2, 0, 0, 0, 0, 0]
    assert angle_and_confusion(truth, predicted, vectors).correlation == pytest.approx(spearmanr(degrees, errors)[0])
    assert angle_and_confusion(truth, truth, vectors) is None
    assert angle_and_confusion(truth[:40], predicted[:40], vectors) is None


def test_a_sweeps_finding_says_where_the_baseline_failed():
    baseline = {"name": "a", "baseline": None, "status": "finished", "verdict": None}
    rival = baseline | {"name": "b", "baseline": "a", "verdict": "inconclusive"}
    assert "failed" not in comparison_finding([baseline, rival] * 2)
    assert "In 1 table the baseline failed" in comparison_finding(
        [baseline | {"status": "failed"}, rival, baseline, rival]
    )


@pytest.mark.parametrize(
    ("gaps", "interval", "finding"),
    [
        (
            [1, -2, 3],
            [-0.1, 0.1],
            "a (+1.00 points), b (-2.00 points) and c (+3.00 points) cannot be told apart from base on this data.",
        ),
        (
            [1, -2, 3, 0],
            [-0.1, 0.1],
            "4 arms, from b (-2.00 points) to c (+3.00 points), cannot be told apart from base on this data.",
        ),
        ([1], None, "One seed gives no interval, so a (+1.00 points) has no verdict."),
        (
            [1, -2, 3, 0],
            None,
            "One seed gives no interval, so 4 arms, from b (-2.00 points) to c (+3.00 points), have no verdict.",
        ),
    ],
)
def test_a_finding_names_a_few_arms_and_counts_many(gaps, interval, finding):
    baseline = {"name": "base", "baseline": None, "status": "finished", "verdict": None}
    rival = baseline | {"baseline": "base", "verdict": "inconclusive", "interval": interval}
    rivals = [rival | {"name": name, "difference": gap / 100} for name, gap in zip("abcd", gaps, strict=False)]
    assert comparison_finding([baseline, *rivals]) == finding


def test_nineteen_arms_are_each_drawn_differently():
    assert len({pen(number) for number in range(19)}) == 19
