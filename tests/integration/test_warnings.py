"""One list of warnings about the data, in every command and wherever its result goes."""

import html
import logging
import socket
import subprocess
import sys

import pytest

import ical_ray
from ical_ray.config.given import given_keys
from ical_ray.report.of_run import write_run_report
from ical_ray.runs.resolved_job import JobResolver, resolve_job
from ical_ray.studies.design import design, design_warnings
from tests.support.samples import train_locally, write_csv, write_encoder

TINY = {"model.name": "cnn-rand", "model.args.dim": 8, "train.epochs": 1}
CLEAN = [(f"login {row}", "ab"[row % 2]) for row in range(320)]


def table(path, rows):
    return {"data.path": write_csv(path, [("text", "label"), *rows])}


def planned(keys):
    return resolve_job(given_keys(keys)).warnings.as_list()


@pytest.fixture
def faulty(tmp_path):
    rows = [(f"word {row}", "common" if row < 140 else "scarce") for row in range(151)]
    rows += [("see above", "common")] * 20 + [("word 0", "<script>rare"), ("no label", ""), ("long " * 41, "common")]
    return TINY | table(tmp_path / "t.csv", rows) | {"storage": tmp_path / "runs", "name": "faulty"}


def test_inspect_the_result_and_the_report_have_the_same_sentences(faulty):
    warnings = ical_ray.inspect(faulty)["warnings"]
    starts = ["1 of 174 rows have no label", "1 of 3 classes have too few", "The largest class has 161 times"]
    starts += ["20 rows are duplicates", "1 text has conflicting", "20 of 173 rows are copies of one text"]
    starts += ["The test split has only 15 rows", "1 of 173 texts have more than 40 tokens"]
    assert [warning[: len(start)] for warning, start in zip(warnings, starts, strict=True)] == starts

    run = train_locally(faulty)
    assert run.warnings() == warnings + run.result()["warnings"]
    write_run_report(run, None)
    page = (run.folder / "report.html").read().decode()
    assert "<script>" not in page
    assert [html.unescape(page).count(warning) for warning in warnings] == [1] * len(warnings)


def test_a_finished_run_shows_each_warning_once_more_without_its_data(faulty):
    warnings = train_locally(faulty).warnings()
    faulty["data.path"].unlink()
    with socket.create_server(("127.0.0.1", 0)) as closed:  # a tracker that is down costs less than one that works
        tracker = f"http://127.0.0.1:{closed.getsockname()[1]}"
    keys = f"storage={faulty['storage']}", "name=faulty", f"tracking.uri={tracker}"
    command = sys.executable, "-m", "ical_ray", "train", *keys
    shown = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=True).stdout
    assert [shown.count(warning) for warning in warnings] == [1] * len(warnings)


def test_streamed_data_and_a_quiet_log_give_the_same_list(faulty, caplog):
    expected = planned(faulty)
    caplog.set_level(logging.ERROR, "ical_ray")
    resolved = resolve_job(given_keys(faulty | {"scaling.stream_above_mb": 0}))
    assert (resolved.dataset.inputs, resolved.warnings.as_list()) == (None, expected)


def test_the_readers_warnings_are_shown_if_the_data_is_then_refused(tmp_path, caplog):
    with pytest.raises(ical_ray.JobError, match="none to spare"):
        planned(TINY | table(tmp_path / "t.csv", [("x", "a"), ("y", "b"), ("z", "")]))
    assert "1 of 3 rows have no label" in caplog.text


def test_folds_test_all_rows_and_each_data_set_is_named(faulty, tmp_path):
    def compared(keys):
        return design_warnings(design(given_keys(keys), JobResolver()))

    assert compared(faulty) == [warning for warning in planned(faulty) if "The test split" not in warning]
    assert compared(faulty | {"compare.folds": 1}) == planned(faulty)
    sets = {"faulty": {"data.path": str(faulty["data.path"])}, "clean": table(tmp_path / "clean.csv", CLEAN)}
    sets["clean"]["data.path"] = str(sets["clean"]["data.path"])
    assert compared(faulty | {"compare.data": sets}) == [f"faulty: {warning}" for warning in compared(faulty)]


def test_a_given_test_split_is_warned_of_as_it_is(tmp_path):
    rows = CLEAN[:8:2] + [("canned", "a")] * 10 + [(f"new {row}", "a") for row in range(30)]
    keys = TINY | table(tmp_path / "t.csv", CLEAN) | {"data.test_path": table(tmp_path / "u.csv", rows)["data.path"]}
    _, shared, swayed, unscored = planned(keys)
    assert shared.startswith("4 of the 44 test rows are also training rows")
    assert swayed.startswith("10 of the 44 test rows are copies of one text")
    assert unscored.startswith("No test row has the label 'b'")


def test_the_errors_that_canned_texts_hide_from_the_score_are_counted(tmp_path):
    canned = [("see above", "a")] * 50 + [("See  above", "b")] * 30
    warning = planned(TINY | table(tmp_path / "t.csv", CLEAN + canned))[-1]
    assert warning.startswith("80 of 400 rows are copies of one text")
    assert warning.endswith("at least 30 of them wrong, which is 7.5% of all rows")


def test_a_stored_job_of_the_first_rules_holds_out_what_it_did(faulty):
    old, new = (resolve_job(given_keys(faulty | {"data.rules_version": version})) for version in (1, 2))
    assert old.split.test.tolist() != new.split.test.tolist() or old.split.val.tolist() != new.split.val.tolist()
    assert not any("would dominate" in warning for warning in old.warnings.as_list())


@pytest.mark.parametrize(
    ("kind", "freeze", "max_tokens", "limit", "advice"),
    [
        ("bert", False, 10, 10, "Raise data.max_tokens, up to 32"),
        ("bert", False, 1000, 32, "With model.freeze=true it reads whole texts"),
        ("roberta", False, 1000, 31, "With model.freeze=true it reads whole texts"),
        ("bert", True, 100, 100, "Leave data.max_tokens out to read whole texts"),
    ],
)
def test_cuts_are_counted_in_the_encoders_tokens_up_to_its_limit(tmp_path, kind, freeze, max_tokens, limit, advice):
    just_fits, one_more = (" ".join(["my"] * words) for words in (limit - 1, limit))  # it adds one special token
    keys = table(tmp_path / "t.csv", [*CLEAN, (just_fits, "a"), (one_more, "b"), ("help " * 5000, "a")])
    keys |= {"model.name": f"hf:{write_encoder(tmp_path / 'encoder', kind)}", "data.max_tokens": max_tokens}
    keys |= {"model.freeze": freeze}
    warnings = ical_ray.inspect(keys)["warnings"]
    warning = warnings[-1]
    assert warning.startswith(f"2 of 323 texts have more than {limit} tokens")
    assert warning.endswith(advice)
    assert planned(keys) == warnings


def test_few_words_may_be_many_tokens(tmp_path, pretrained_encoder):
    keys = table(tmp_path / "t.csv", [*((f"the {text}", label) for text, label in CLEAN), ("здравствуйте " * 30, "a")])
    assert ical_ray.inspect(keys)["warnings"] == []
    (warning,) = ical_ray.inspect(keys | {"model.freeze": False})["warnings"]
    assert warning.startswith("1 of 321 texts have more than 256 tokens")


@pytest.mark.parametrize("model", ["hf:nobody/nothing", "hf:/nowhere"])
def test_inspect_says_when_it_cannot_count_the_cuts(tmp_path, model):
    keys = table(tmp_path / "t.csv", [*CLEAN, ("help " * 300, "a")]) | {"model.name": model, "model.freeze": False}
    (warning,) = ical_ray.inspect(keys)["warnings"]
    assert warning.startswith("Cut texts are not counted")
