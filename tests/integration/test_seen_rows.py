"""`ical evaluate` on data that holds rows of the run's own training."""

import csv
from pathlib import Path

import pytest

import ical_ray
from ical_ray import JobError
from tests.support.cli import ical
from tests.support.samples import picture, train_locally, write_csv, write_tickets

TINY = {"model.name": "cnn-rand", "model.args.dim": 8, "train.epochs": 1}


def rows_in(path):
    return list(csv.reader(Path(path).read_text(encoding="utf-8").splitlines()))[1:]


def table(path, rows):
    return write_csv(path, [("text", "label"), *rows])


def test_training_rows_are_left_out_whatever_their_case_spacing_and_label(finished_run, tickets, tmp_path):
    new = rows_in(write_tickets(tmp_path / "new.csv", 40))
    seen = [(text.upper().replace(" ", "  "), "007") for text, _ in rows_in(tickets["data.path"])[:25]]
    mixed = table(tmp_path / "mixed.csv", seen + new)
    result, alone = (ical_ray.evaluate(finished_run, {"data.path": path}) for path in (mixed, tmp_path / "new.csv"))
    assert (result["seen_rows"], alone["seen_rows"], alone["warnings"]) == (25, 0, [])
    assert (result["metrics"], result["classes"]) == (alone["metrics"], alone["classes"])
    assert result["warnings"][0].startswith("25 of 65 rows are left out")
    assert "25 rows seen in training" in ical("evaluate", finished_run, f"data.path={mixed}").stdout


def test_nothing_but_training_rows_is_refused(finished_run, tickets):
    with pytest.raises(JobError, match=r"All 101 rows .* are training rows"):
        ical_ray.evaluate(finished_run, {"data.path": tickets["data.path"]})


def test_validation_rows_are_scored_and_counted_aloud(finished_run, tickets):
    result = ical_ray.evaluate(finished_run, {"data.path": tickets["data.val_path"]})
    assert (result["seen_rows"], result["metrics"]["test_rows"]) == (0, 21)
    assert "21 of the 21 scored rows are the run's validation rows" in result["warnings"][0]


def test_the_runs_own_test_split_is_scored_whole(tmp_path):
    (data := tmp_path / "data").mkdir()
    trained = rows_in(write_tickets(data / "train.csv", 60))
    test = table(data / "test.csv", trained[:20] + rows_in(write_tickets(tmp_path / "new.csv", 20)))
    run = train_locally(TINY | {"data.path": data, "storage": tmp_path / "runs"})
    for keys in {}, {"data.path": data}, {"data.path": test}:
        result = ical_ray.evaluate(run.folder.local, keys)
        assert (result["seen_rows"], result["metrics"]["test_rows"]) == (0, 40)
        assert result["metrics"]["test_accuracy"] == run.result()["metrics"]["test_accuracy"]
        assert "of the 40 test rows are also training rows" in result["warnings"][0]


def test_other_data_has_its_own_column_of_splits(tmp_path):
    def with_splits(name, count):
        rows = rows_in(write_tickets(tmp_path / "rows.csv", count))
        marked = [(*row, "train" if number % 4 else "test") for number, row in enumerate(rows)]
        return write_csv(tmp_path / f"{name}.csv", [("text", "label", name), *marked])

    run = train_locally(TINY | {"data.path": with_splits("subset", 60), "storage": tmp_path / "runs"})
    for name in "subset", "split":
        assert ical_ray.evaluate(run.folder.local, {"data.path": with_splits(name, 40)})["metrics"]["test_rows"] == 10


def test_a_built_in_set_keeps_the_test_rows_that_repeat_training_rows(tmp_path):
    for name, word in ("rt-polarity.pos", "good"), ("rt-polarity.neg", "bad"):
        (tmp_path / name).write_text("".join(f"{word} film {row % 5}\n" for row in range(50)))
    run = train_locally(TINY | {"data.name": "mr", "data.path": tmp_path, "storage": tmp_path / "runs"})
    result = ical_ray.evaluate(run.folder.local, {"data.path": tmp_path})
    assert (result["seen_rows"], result["metrics"]["test_rows"]) == (90, 10)


def test_a_training_image_is_known_under_another_name(colours_run, tmp_path):
    (tmp_path / "red").mkdir()
    for number, image in enumerate((colours_run.parent / "set/red").iterdir()):
        (tmp_path / f"red/copy-{number}.png").write_bytes(image.read_bytes())
    (tmp_path / "red/new.png").write_bytes(picture((230, 0, 0)))
    result = ical_ray.evaluate(colours_run, {"data.path": tmp_path})
    assert (result["seen_rows"], result["metrics"]["test_rows"]) == (16, 5)


def test_the_readers_warnings_and_cut_texts_are_in_the_result(finished_run, tmp_path):
    rows = [*rows_in(write_tickets(tmp_path / "new.csv", 40)), ("no label", ""), ("login " * 41, "007")]
    unlabelled, cut = ical_ray.evaluate(finished_run, {"data.path": table(tmp_path / "t.csv", rows)})["warnings"]
    assert "1 of 42 rows have no label" in unlabelled
    assert cut.startswith("1 of 41 texts have more than 40 tokens")
    assert "Raise" not in cut


def test_evaluate_reads_by_the_first_rules_if_asked(finished_run, tmp_path):
    rows = [("text", "label", "split"), ("new invoice", "007", "train"), ("new login", "007", "test")]
    keys = {"data.path": write_csv(tmp_path / "new.csv", rows)}
    assert ical_ray.evaluate(finished_run, keys)["metrics"]["test_rows"] == 1
    assert ical_ray.evaluate(finished_run, keys | {"data.rules_version": 1})["metrics"]["test_rows"] == 2
