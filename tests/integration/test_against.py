"""`ical evaluate` with labels that a model does not know, and against another run."""

import csv
import json
import random
from pathlib import Path

import pytest

import ical_ray
from ical_ray import JobError
from tests.support.browser import check_readable
from tests.support.cli import ical
from tests.support.samples import train_locally, write_csv

WORDS = {"bills": "invoice charge", "post": "parcel courier", "login": "password locked", "<b>new</b>": "crypto wallet"}
LEARNS = {"model.name": "cnn-rand", "model.args.dim": 16, "train.epochs": 8, "train.batch_size": 16}
LEARNS |= {"train.optimizer": "adamw", "train.learning_rate": 0.02}
OLD_CLASSES = ["bills", "post", "login"]


def tickets(week, count, classes):
    """Rows of id, subject, text and label. The subject and the text each tell the label."""
    rng = random.Random(week)
    labels = [classes[row % len(classes)] for row in range(count)]
    words = [(rng.choice(WORDS[label].split()), rng.choice(WORDS[label].split())) for label in labels]
    return [
        (f"T{week}-{row}", f"{subject} s{week}x{row}", f"about my {text} t{week}x{row}", label)
        for row, (label, (subject, text)) in enumerate(zip(labels, words, strict=True))
    ]


def table(path, rows):
    return write_csv(path, [("id", "subject", "text", "label"), *rows])


def train(folder, name, rows, **keys):
    keys = {key.replace("__", "."): value for key, value in keys.items()}
    job = {"data.path": table(folder / f"{name}.csv", rows), "data.text_column": "text", "data.id_column": "id"}
    return train_locally(LEARNS | job | {"storage": folder, "name": name} | keys).folder.local


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("against")


@pytest.fixture(scope="module")
def old(folder):
    return train(folder, "old", tickets(1, 120, OLD_CLASSES))


@pytest.fixture(scope="module")
def new(folder):
    return train(folder, "new", tickets(2, 160, list(WORDS)), train__metric="macro-f1")


@pytest.fixture(scope="module")
def this_week(folder):
    return {"data.path": table(folder / "this_week.csv", tickets(3, 80, list(WORDS)))}


def test_an_unknown_label_is_an_error_and_the_score_without_it_stands_beside(old, this_week):
    result = ical_ray.evaluate(old, this_week)
    assert (result["unknown_label_rows"], result["metrics"]["test_rows"]) == (20, 80)
    assert result["metrics"]["test_accuracy"] == 0.75
    assert (result["known_labels"]["rows"], result["known_labels"]["score"]) == (60, 1)
    assert result["classes"]["<b>new</b>"] == {"rows": 20, "precision": None, "recall": 0, "f1": 0}
    assert "20 of the 80 scored rows have a label that the model was not trained on" in result["warnings"][0]


def test_labels_that_look_like_a_mistake_are_refused(old, tmp_path):
    rows = tickets(3, 30, OLD_CLASSES)
    respelt = {
        "data.path": table(tmp_path / "respelt.csv", [(*row[:3], row[3].replace("post", "Post")) for row in rows])
    }
    with pytest.raises(JobError, match="line 3: the model was not trained on the label 'Post', but on 'post'"):
        ical_ray.evaluate(old, respelt)
    assert ical_ray.evaluate(old, respelt | {"data.similar_labels": "merge"})["metrics"]["test_accuracy"] == 1
    with pytest.raises(JobError, match=r"nor on any other of these rows\. Check data\.label_column"):
        ical_ray.evaluate(old, {"data.path": table(tmp_path / "other.csv", [(*row[:3], "open") for row in rows])})


def test_a_new_class_wins_the_verdict_and_the_shared_classes_show_why(new, old, this_week):
    result = ical_ray.evaluate(new, this_week, against=old)
    against = result["against"]
    assert (against["metric"], against["verdict"], against["rows"]) == ("macro-f1", "better", 80)
    assert against["score"] == result["metrics"]["test_macro_f1"] == 1
    assert against["other_score"] == ical_ray.evaluate(old, this_week)["metrics"]["test_macro_f1"]
    assert 0 < against["interval"][0] < against["difference"] == pytest.approx(1 - against["other_score"])
    assert (result["unknown_label_rows"], against["unknown_label_rows"]) == (0, 20)
    shared = against["shared_classes"]
    assert (shared["rows"], shared["difference"], shared["verdict"]) == (60, 0, "inconclusive")
    assert (against["gained"][0], against["lost"]) == ({"name": "<b>new</b>", "rows": 20, "f1": 1, "other_f1": 0}, [])

    back = ical_ray.evaluate(old, this_week | {"train.metric": "macro-f1"}, against=new)["against"]
    assert (back["verdict"], back["lost"][0]["name"]) == ("worse", "<b>new</b>")
    assert back["interval"] == pytest.approx([-end for end in reversed(against["interval"])])


def test_rows_that_either_was_trained_on_are_left_out(new, old, folder):
    rows = tickets(1, 120, OLD_CLASSES) + tickets(2, 160, list(WORDS)) + tickets(3, 40, list(WORDS))
    result = ical_ray.evaluate(new, {"data.path": table(folder / "all.csv", rows)}, against=old)
    trained = sum(json.loads((run / "run.json").read_text())["data"]["rows"]["train"] for run in (new, old))
    assert (result["seen_rows"], result["against"]["rows"]) == (trained, 320 - trained)
    assert sum("are validation rows of" in warning for warning in result["warnings"]) == 2
    assert ical_ray.evaluate(new, against=old)["against"]["rows"] == 16  # its own test rows


def test_a_model_from_before_a_merge_is_right_by_naming_either_part(old, folder, this_week):
    merged = train(folder, "merged", tickets(2, 120, OLD_CLASSES), data__label_map={"post": "bills"})
    result = ical_ray.evaluate(merged, this_week, against=old)
    assert (result["against"]["score"], result["against"]["other_score"]) == (0.75, 0.75)
    alone = ical_ray.evaluate(old, this_week | {"data.label_map": {"post": "either", "bills": "either"}})
    assert (alone["metrics"]["test_accuracy"], alone["classes"]["either"]["recall"]) == (0.75, 1)


def test_a_class_that_only_the_other_run_renamed_is_still_that_class(old, folder, this_week):
    renamed = train(folder, "renamed", tickets(2, 120, OLD_CLASSES), data__label_map={"post": "shipping"})
    against = ical_ray.evaluate(old, this_week, against=renamed)["against"]
    assert (against["score"], against["other_score"], against["unknown_label_rows"]) == (0.75, 0.75, 20)


def test_each_model_reads_the_columns_that_it_was_trained_on(old, folder):
    by_subject = train(folder, "subject", tickets(2, 120, OLD_CLASSES), data__text_column="subject")
    rows = tickets(3, 30, OLD_CLASSES)
    rows[6:] = [(name, subject, f"parcel {name}", label) for name, subject, _, label in rows[6:]]
    keys = {"data.path": table(folder / "misleading.csv", rows)}
    against = ical_ray.evaluate(by_subject, keys, against=old)["against"]
    assert (against["score"], against["other_score"]) == (1, ical_ray.evaluate(old, keys)["metrics"]["test_accuracy"])
    assert against["other_score"] < 0.7


def test_multi_label_models_with_other_classes(folder, new):
    def tagged(week, count, classes):
        pairs = zip(tickets(week, count, classes), tickets(week + 10, count, classes[::-1]), strict=True)
        return [(*one[:2], f"{one[2]} {two[2]}", "|".join({one[3], two[3]})) for one, two in pairs]

    few = train(folder, "few-tags", tagged(1, 120, OLD_CLASSES), data__label_separator="|")
    many = train(folder, "more-tags", tagged(2, 160, list(WORDS)), data__label_separator="|")
    keys = {"data.path": table(folder / "tagged.csv", tagged(3, 80, list(WORDS)))}
    alone = ical_ray.evaluate(few, keys)
    assert (alone["unknown_label_rows"], alone["classes"]["<b>new</b>"]["ap"]) == (40, 0)
    assert alone["metrics"]["test_map"] == pytest.approx(alone["known_labels"]["score"] * 3 / 4)
    against = ical_ray.evaluate(many, keys, against=few)["against"]
    assert (against["metric"], against["verdict"], against["unknown_label_rows"]) == ("map", "better", 40)
    assert against["other_score"] == pytest.approx(alone["metrics"]["test_map"])
    assert against["shared_classes"]["other_score"] == pytest.approx(alone["known_labels"]["score"])
    with pytest.raises(JobError, match="and that of --against one label for each row"):
        ical_ray.evaluate(many, keys, against=new)


def test_the_verdict_goes_by_whole_groups(new, old, folder):
    rows = [(f"customer {row[3]}", *row[1:]) for row in tickets(3, 80, list(WORDS))]
    keys = {"data.path": table(folder / "customers.csv", rows), "data.group_column": "id"}
    result = ical_ray.evaluate(new, keys, against=old)
    assert (result["metrics"]["test_groups"], result["against"]["verdict"]) == (4, "inconclusive")
    grouped = train(folder, "grouped", tickets(1, 120, OLD_CLASSES), data__group_column="id", train__epochs=1)
    assert ical_ray.evaluate(new, {"data.path": keys["data.path"]}, against=grouped)["metrics"]["test_groups"] == 4


def test_the_terminal_and_the_page(new, old, this_week, page):
    printed = ical("evaluate", new, f"data.path={this_week['data.path']}", "--against", old).stdout
    assert "new is better than old on 80 rows: macro-F1 +" in printed
    assert "0% → 100%" in printed
    check_readable(page, printed.rpartition("Report")[2].strip())
    assert page.locator("#classes td").first.inner_text() == "<b>new</b>"
    with Path(this_week["data.path"]).open(encoding="utf-8") as file:
        texts = {row["id"]: row["text"] for row in csv.DictReader(file)}
    example = page.locator("#mended .example").first
    assert texts[example.locator(".id").inner_text()] == example.locator("blockquote").inner_text()
