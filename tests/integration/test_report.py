"""Reports, as a real browser shows them."""

import random
import shutil

import numpy as np
import pytest

import ical_ray
from ical_ray.report.formatting import whole_percent
from ical_ray.report.of_run import write_run_report
from ical_ray.report.score_sentences import describe_test_score
from ical_ray.runs.abstention import abstention_on_test_rows
from ical_ray.runs.resolved_job import resolve_job
from tests.support.browser import check_readable
from tests.support.samples import train_locally, write_csv

NAMES = ["<script>document.title='run'</script>", "عربي (1)", "配送 $x^$ {{7*7}}", "\"'><img src=x>", "long_" * 40]


def reported(keys):
    run = train_locally(keys)
    write_run_report(run, resolve_job(run.keys()).dataset)
    return run


def sections(page):
    return [section.get_attribute("id") for section in page.locator("section").all()]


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
    assert describe_test_score(result["metrics"]) in page.inner_text("h1")
    assert sections(page) == ["scores", "classes", "confidence", "confused", "angles", "epochs"]
    assert "°" not in "".join(page.locator("header, dl, #confused").all_text_contents())
    assert page.locator(".matrix").count() == 8
    assert page.locator(".matrix").first.locator("tbody tr").count() == min(classes, 12)
    assert page.locator("#correlation").count() == (classes >= 5)
    assert sorted(page.locator("#classes bdi").all_text_contents()) == sorted(result["classes"])

    dataset = resolve_job(run.keys()).dataset
    labels = dict(zip(dataset.inputs.to_pylist(), dataset.labels, strict=True))
    text, model = page.locator(".example blockquote").first.text_content(), ical_ray.load(run.folder.local)
    decision, (true,) = model.predict(text)[0], page.locator(".example").first.locator(".true bdi").all_text_contents()
    assert dataset.classes[labels[text]] == true != decision["prediction"]
    assert page.locator(".score").first.text_content() == decision["prediction"] + whole_percent(decision["confidence"])
    assert page.locator(".example .id").first.text_content() == dataset.id_of(dataset.inputs.to_pylist().index(text))


def test_an_image_report_shows_the_misclassified_images_and_counts_every_row(page, tmp_path):
    keys = {"loss.name": "mma", "abstain.precision": 0.8}
    run = reported({"data.name": "digits", "storage": tmp_path, "train.epochs": 1} | keys)
    check_readable(page, run.report)
    assert sections(page)[:3] == ["scores", "angles", "classes"]
    assert "°" in page.inner_text("h1")
    abstention = abstention_on_test_rows(run)
    promise = page.inner_text("#promise")
    assert f"from a confidence of {abstention['threshold']:g}. On rows like" in promise
    assert f"It accepts {whole_percent(abstention['accepted_share'])} of the test rows" in promise
    assert "too little confusion" in page.inner_text("#angles")
    assert page.locator(".example img").count() >= 3
    counts = page.locator(".confusion").first.locator("tbody td").all_text_contents()
    matrix = np.array([int(count or 0) for count in counts]).reshape(10, 10)
    assert matrix.sum(axis=1).tolist() == [scores["rows"] for scores in run.result()["classes"].values()]
    assert matrix.trace() / matrix.sum() == run.result()["metrics"]["test_accuracy"]


def test_a_multi_label_report_quotes_its_mistakes_by_id(page, tmp_path):
    rows = [(f"T-{row}", f"w{row % 3} x{row}", ["a;b", "b", "c"][row % 3]) for row in range(150)]
    odd = [("T-odd", "w2 y", "a"), ("T-odder", "w2 z", "a")]
    header = ("ticket", "text", "label")
    keys = {
        "data.path": write_csv(tmp_path / "train.csv", [header, *rows[:120]]),
        "data.test_path": write_csv(tmp_path / "test.csv", [header, *rows[120:], *odd]),
        "data.id_column": "ticket",
        "data.label_separator": ";",
    }
    run = reported(keys | {"storage": tmp_path, "model.name": "cnn-rand", "model.args.dim": 16, "train.epochs": 10})
    check_readable(page, run.report)
    assert page.locator(".swaps td").all_text_contents() == ["a", "c", "2"]
    assert set(page.locator(".example .id").all_text_contents()) == {"T-odd", "T-odder"}
    assert page.locator("#precision tr").last.locator("td").nth(2).text_content() == f"{30 / 32:.0%}"


def test_a_run_that_lacks_its_report_gets_one_without_its_data(finished_run, tmp_path):
    shutil.copytree(finished_run, tmp_path / "done")
    assert ical_ray.train({"storage": tmp_path, "name": "done"})["report"] == str(tmp_path / "done/report.html")
    assert "The weakest classes" in (tmp_path / "done/report.html").read_text()


def test_the_angles_say_that_they_leave_out_the_errors_of_a_class_that_came_later(page, tmp_path):
    labels = ["new" if day >= 95 else "abcde"[day % 5] for day in range(100)]
    rows = [(day, f"about {label} ref{day}", label) for day, label in enumerate(labels)]
    keys = {"data.path": write_csv(tmp_path / "t.csv", [("day", "text", "label"), *rows]), "data.time_column": "day"}
    run = reported(keys | {"model.name": "cnn-rand", "model.args.dim": 16, "train.epochs": 1, "storage": tmp_path})
    check_readable(page, run.report)
    assert "among the trained classes, there is too little confusion" in page.inner_text("#angles")
