"""Reports, as a real browser shows them."""

import random
import shutil

import numpy as np
import pytest

import ical_ray
from ical_ray.report.of_run import write_run_report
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
