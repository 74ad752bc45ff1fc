"""Whole audits on the local backend."""

import csv
import json
import random
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import ical_ray
from ical_ray import JobError
from ical_ray.audits.folder import Audit
from ical_ray.audits.folds import job_of_a_fold, resolve_audit
from ical_ray.audits.worker import audit_worker
from ical_ray.backends.local import LocalBackend
from ical_ray.config.given import given_keys
from ical_ray.io.paths import locate
from ical_ray.runs.channel import Channel
from ical_ray.runs.preprocessor import Preprocessor
from ical_ray.training.group import Group
from tests.support.browser import check_readable
from tests.support.cli import ical
from tests.support.samples import FILLER, TOPICS, picture, write_csv, write_tickets

BILLING, LOGIN, DELIVERY = TOPICS
TWIN = "it's <b>$HOME</b>"
SMALL_MODEL = {"model.name": "cnn-rand", "model.args.dim": 16, "train.epochs": 4, "train.batch_size": 16}
WRONG_ROWS = {4: LOGIN, 101: DELIVERY, 200: DELIVERY}  # and their true classes


def write_export(path):
    """Tickets with three wrong labels, a class that was split, a class of one row, and a row without a label."""
    rng = random.Random(0)
    table = [("ticket", "text", "label", "split")]
    for row in range(240):
        label = list(TOPICS)[row % 3]
        text = " ".join(["=1+", *rng.choices(TOPICS[label], k=4), *rng.choices(FILLER, k=3), f"<i>{row}"])
        if label == BILLING and rng.random() < 0.35:
            label = "older name"
        label = {1: "", 2: "only one"}.get(row, BILLING if row in WRONG_ROWS else label)
        table.append((f"T-{row}", text, label, "test" if row % 4 == 0 else "train"))
    return write_csv(path, table)


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    folder = tmp_path_factory.mktemp("audit")
    keys = {"data.path": write_export(folder / "export.csv"), "storage": folder / "runs", "name": "first"}
    keys |= SMALL_MODEL | {"data.id_column": "ticket", "data.label_map": {"older name": TWIN}, "train.folds": 3}
    keys["scaling.cpus_per_worker"] = 1
    return keys, ical_ray.audit(keys, output=folder / "suspects.csv")


def test_it_names_the_wrong_rows_of_every_split_and_counts_those_it_cannot_judge(audited):
    _, result = audited
    found = {suspect["row"]: (suspect["id"], suspect["label"], suspect["suggested"]) for suspect in result["suspects"]}
    assert found == {row: (f"T-{row}", BILLING, true_class) for row, true_class in WRONG_ROWS.items()}
    assert (result["rows"], result["unjudged_rows"]) == (239, 1)
    assert any("1 of 239 rows cannot be judged" in warning and "line 4" in warning for warning in result["warnings"])
    assert result["run_id"]
    stored = {path.name for path in Path(result["run_dir"]).iterdir() if not path.name.startswith(".")}
    assert stored == {"job.yaml", "run.json", "result.json", "report.html", "ray.log"}


def test_the_printed_map_merges_the_classes_on_top_of_the_jobs_own(audited):
    keys, result = audited
    assert [merge["classes"] for merge in result["merges"]] == [[BILLING, TWIN]]
    printed = ical("audit", "name=first", f"storage={keys['storage']}").stdout
    (line,) = [line for line in printed.splitlines() if "data.label_map" in line]
    classes = ical_ray.inspect(keys, shlex.split(line))["classes"]
    assert set(classes) == {*TOPICS, "only one"}


def test_the_output_is_safe_in_a_spreadsheet_and_a_repeat_by_name_writes_it_again(audited, tmp_path):
    keys, result = audited
    with Path(result["output"]).open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["text"] for row in rows] == [f"'{suspect['text']}" for suspect in result["suspects"]]
    again = ical("audit", "name=first", f"storage={keys['storage']}", "--json", "--output", tmp_path / "again.jsonl")
    assert json.loads(again.stdout) == result | {"output": str(tmp_path / "again.jsonl")}
    assert list(map(json.loads, (tmp_path / "again.jsonl").read_text().splitlines())) == result["suspects"]


def test_its_folder_is_no_run_and_its_name_stands_for_one_body_of_data(audited, tmp_path):
    keys, result = audited
    for use in ical_ray.evaluate, ical_ray.load, lambda folder: ical_ray.predict(folder, keys["data.path"]):
        with pytest.raises(JobError, match="holds an audit"):
            use(result["run_dir"])
    with pytest.raises(JobError, match="made by `ical audit`"):
        ical_ray.train(keys)
    corrected = tmp_path / "corrected.csv"
    corrected.write_bytes(Path(keys["data.path"]).read_bytes().replace(b"only one", b"007"))
    with pytest.raises(JobError, match="has changed"):
        ical_ray.audit(keys, {"data.path": corrected})


def test_the_page_shows_users_text_as_text(audited, page):
    _, result = audited
    check_readable(page, result["report"])
    assert page.locator("#suspects blockquote").all_inner_texts() == [suspect["text"] for suspect in result["suspects"]]
    assert page.locator("#merges pre").inner_text() == result["label_map_argument"]


@pytest.mark.parametrize(
    ("path", "output"),
    [
        ("data/a.csv", "data/a.csv"),
        ("data/a.csv", "link.csv"),
        ("link.csv", "data/a.csv"),
        ("data", "data/new.csv"),
        ("data/*.csv", "data/new.csv"),
        ("links", "data/a.csv"),
    ],
)
def test_an_output_among_the_data_is_refused_before_any_work(tmp_path, path, output):
    for folder in "data", "links":
        (tmp_path / folder).mkdir()
    content = Path(write_tickets(tmp_path / "data/a.csv", 30)).read_bytes()
    for link in "link.csv", "links/a.csv":
        (tmp_path / link).symlink_to(tmp_path / "data/a.csv")
    with pytest.raises(JobError, match=r"would change data\.path"):
        ical_ray.audit({"data.path": tmp_path / path, "storage": tmp_path / "runs"}, output=tmp_path / output)
    assert [file.read_bytes() for file in (tmp_path / "data").iterdir()] == [content]
    assert not (tmp_path / "runs").exists()


def test_copies_share_a_fold_and_a_folds_labels_have_no_say_in_its_scores(encoder, tmp_path):
    path = Path(write_tickets(tmp_path / "few.csv", 30))
    lines = path.read_text(encoding="utf-8").splitlines()
    path.write_text("\n".join(lines + [lines[1]] * 40), encoding="utf-8")
    keys = {"data.path": path, "storage": tmp_path, "model.name": f"hf:{encoder}", "model.hidden": 8}
    resolved = resolve_audit(given_keys(keys | {"train.epochs": 2, "train.folds": 2}))
    assert sorted(np.concatenate([fold.val for fold in resolved.folds])) == list(range(70))
    assert sorted(np.isin(range(30, 70), fold.val).sum() for fold in resolved.folds) == [0, 40]

    def logits(name, labels):
        relabelled = replace(resolved, dataset=replace(resolved.dataset, labels=labels))
        data = Preprocessor(locate(tmp_path)).train_data(relabelled, LocalBackend())
        audit, channel = Audit(locate(tmp_path / name)), Channel()
        audit_worker(job_of_a_fold(resolved), data, audit, Group(), channel=channel)
        return audit.out_of_fold_logits(channel.close(), resolved.folds, 3)

    first, second = (fold.val for fold in resolved.folds)
    changed = resolved.dataset.labels.copy()
    changed[first] = (changed[first] + 1) % 3
    before = logits("before", resolved.dataset.labels)
    after = logits("after", changed)
    assert np.array_equal(before[first], after[first])
    assert not np.allclose(before[second], after[second])

    # A resumed audit trains only the folds that it lacks.
    (tmp_path / "before/checkpoints/logits-0.safetensors").unlink()
    assert np.array_equal(logits("before", changed), before)


def test_a_group_stays_in_one_fold_and_the_oldest_rows_are_judged_too(tmp_path):
    rows = [(f"text {row}", "ab"[row % 2], f"customer {row // 6}", row) for row in range(60)]
    path = write_csv(tmp_path / "dated.csv", [("text", "label", "customer", "day"), *rows])
    keys = {"data.path": path, "data.group_column": "customer", "data.time_column": "day"}
    folds = resolve_audit(given_keys(keys | SMALL_MODEL)).folds
    assert sorted(np.concatenate([fold.val for fold in folds])) == list(range(60))
    assert [len(set(fold.val // 6)) for fold in folds] == [2] * 5


def test_no_fold_trains_on_a_stock_phrase_that_it_scores(tmp_path):
    def folds_of(texts):
        rows = [(text, "ab"[row % 2], f"customer {row // 3}") for row, text in enumerate(texts)]
        path = write_csv(tmp_path / "stock.csv", [("text", "label", "customer"), *rows])
        return resolve_audit(given_keys({"data.path": path, "data.group_column": "customer"} | SMALL_MODEL)).folds

    texts = np.array([f"text {row}" if row % 3 else "thanks" for row in range(120)])
    folds = folds_of(texts)
    assert sorted(np.concatenate([fold.val for fold in folds])) == list(range(120))
    for fold in folds:
        assert set(texts[fold.train]) == set(texts) - set(texts[fold.val])
    with pytest.raises(JobError, match="none can be judged"):
        folds_of(["thanks", "hello", "bye"] * 40)


def test_streamed_images_are_named_and_shown(tmp_path):
    for row in range(60):
        is_red = row % 2 == 0
        folder = tmp_path / "set" / ("red" if is_red or row == 7 else "blue")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{row}.png").write_bytes(picture((190 + row, row, 9) if is_red else (9, row, 190 + row)))
    keys = {"data.path": tmp_path / "set", "model.name": "small-cnn", "storage": tmp_path / "runs"}
    keys |= {"train.epochs": 4, "train.batch_size": 4, "train.folds": 2, "scaling.cpus_per_worker": 1}
    result = ical_ray.audit(keys | {"scaling.stream_above_mb": 0, "scaling.backend": "local"})
    named = [(suspect["image"], suspect["suggested"]) for suspect in result["suspects"]]
    assert named == [(str(tmp_path / "set/red/7.png"), "blue")]
    assert "data:image/jpeg" in Path(result["report"]).read_text(encoding="utf-8")


def test_hcp_gives_every_image_out_of_fold_scores(scenes, tmp_path):
    keys = scenes | {"storage": tmp_path, "train.epochs": 1, "train.folds": 2, "hypotheses.count": 4}
    keys |= {"data.val_path": None, "data.test_path": None, "hypotheses.max_side": 80, "scaling.cpus_per_worker": 1}
    result = ical_ray.audit(keys, output=tmp_path / "suspects.parquet")
    assert (result["task"], result["rows"], result["unjudged_rows"]) == ("multi-label", 41, 0)
    assert locate(result["output"]).exists()
