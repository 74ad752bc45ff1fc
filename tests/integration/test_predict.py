"""`ical predict` and `ical evaluate` on new files, and the confidences that they give."""

import csv
import datetime
import io
import json
import os
import subprocess

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ical_ray
from ical_ray.metrics.calibration import softmax_scale
from ical_ray.metrics.scores import softmax
from ical_ray.report.of_run import write_run_report
from ical_ray.runs.folder import Run
from tests.support.cli import ical
from tests.support.samples import TOPICS, picture, train_locally, write_csv


def csv_rows(content):
    return list(csv.DictReader(io.StringIO(content.decode(), newline="")))


def test_predict_keeps_every_row_and_column_in_order(finished_run, tmp_path):
    rows = [
        ("id", "text", "prediction"),
        ("01", "refund, payment\ncharge", "x"),
        ("02", "", "y"),
        ("03", "login locked", "z"),
    ]
    source = write_csv(tmp_path / "new.csv", rows)
    printed = ical("predict", finished_run, source).stdout_bytes
    header, *table = csv.reader(io.StringIO(printed.decode(), newline=""))
    assert header == ["id", "text", "input_prediction", "prediction", "confidence", "familiarity"]
    assert [tuple(row[:3]) for row in table] == rows[1:]
    assert [table[0][3], table[2][3]] == list(TOPICS)[:2]
    assert all(1 / 3 <= float(row[4]) <= 1 for row in table)

    assert ical("predict", finished_run, source, "--output", tmp_path / "out.csv").stdout == ""
    assert (tmp_path / "out.csv").read_bytes() == printed
    assert json.loads(ical("predict", finished_run, source, "--json").stdout)["predictions"][2]["prediction"] == "007"


def test_predict_loses_nothing_on_bad_input(finished_run, tmp_path):
    source, output = write_csv(tmp_path / "new.csv", [("a", "b"), ("login", "x")]), tmp_path / "out.csv"
    output.write_text("earlier")
    assert "Set data.text_column" in ical("predict", finished_run, source, "--output", output).stderr
    assert output.read_text() == "earlier"
    assert "would overwrite" in ical("predict", finished_run, source, "data.text_column=a", "--output", source).stderr
    assert ical("predict", finished_run, source, "data.text_column=a").exit_code == 0


@pytest.mark.parametrize("content", ["id,label\n1,007\n", "my login is locked\nmy parcel\n"])
def test_predict_does_not_guess_at_a_column_that_may_hold_no_texts(finished_run, tmp_path, content):
    (tmp_path / "new.csv").write_text(content)
    result = ical("predict", finished_run, tmp_path / "new.csv")
    assert result.exit_code == 2
    assert "data.text_column" in result.stderr


def test_a_blank_line_in_a_single_column_is_a_row_and_a_pipe_stays_a_pipe(finished_run, tmp_path):
    (tmp_path / "new.csv").write_text(f"tweet\ninvoice\n\n{'parcel ' * 20_000}\n\n")
    rows = json.loads(ical("predict", finished_run, tmp_path / "new.csv", "--json").stdout)["predictions"]
    assert [row["tweet"][:7] for row in rows] == ["invoice", "", "parcel "]

    os.mkfifo(pipe := tmp_path / "pipe")
    with subprocess.Popen(["wc", "-l", pipe], stdout=subprocess.PIPE) as reader:
        ical("predict", finished_run, tmp_path / "new.csv", "--output", pipe)
        assert reader.communicate(timeout=10)[0].split()[0] == b"4"
    assert pipe.is_fifo()


def test_every_format_holds_the_same_answers(finished_run, tmp_path):
    day = datetime.date(2026, 1, 2)
    columns = {"text": ["=login locked", None], "day": [day] * 2, "blob": [b"ab", None], "n": [-1.5, float("nan")]}
    pq.write_table(pa.table(columns), source := tmp_path / "new.parquet")
    for name in "out.csv", "out.tsv", "out.jsonl", "deeper/out.parquet":
        assert ical("predict", finished_run, source, "--top-k", 2, "-o", tmp_path / name).exit_code == 0
    first, second = pq.read_table(tmp_path / "deeper/out.parquet").to_pylist()
    assert (first["text"], first["day"], first["blob"], first["prediction"]) == ("=login locked", day, b"ab", "007")
    assert (first["top_labels"][0], first["top_confidences"][0]) == ("007", first["confidence"])
    assert first["top_confidences"][0] > first["top_confidences"][1]

    lines = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert lines == [first | {"day": "2026-01-02", "blob": "<2 bytes>"}, second | {"day": "2026-01-02", "n": None}]
    row = csv_rows((tmp_path / "out.csv").read_bytes())[0]
    assert (row["text"], row["n"], json.loads(row["top_labels"])) == ("'=login locked", "-1.5", first["top_labels"])
    assert (tmp_path / "out.tsv").read_text().startswith("text\tday\t")
    assert ical_ray.predict(finished_run, source, top_k=9)["top_labels"][0].as_py()[:2] == first["top_labels"]


def test_an_empty_last_text_is_a_row_and_numbers_stay_as_they_are(finished_run, tmp_path):
    texts = ["", "-1,234.50", "-5%", "-5%+A1", ""]
    rows = csv_rows(ical("predict", finished_run, write_csv(tmp_path / "new.csv", zip(["text", *texts]))).stdout_bytes)
    assert [row["text"] for row in rows] == ["", "-1,234.50", "-5%", "'-5%+A1", ""]


def test_a_header_alone_gives_a_header(finished_run, tmp_path):
    source = write_csv(tmp_path / "new.csv", [("text",)])
    assert ical("predict", finished_run, source).stdout.split() == ["text,prediction,confidence,familiarity"]
    assert ical_ray.predict(finished_run, source, output=tmp_path / "out.parquet") == pq.read_table(
        tmp_path / "out.parquet"
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--top-k", 0], "--top-k cannot be 0"),
        (["-o", "out.xlsx"], ".xlsx files cannot be written"),
        (["-o", "."], "is a folder"),
        (["-o", "/dev/null/out.csv"], "cannot write"),
        (["-o", "RUN/predictions.parquet"], "would overwrite the run's own"),
    ],
)
def test_a_bad_option_is_refused(finished_run, tickets, arguments, message):
    result = ical(
        "predict",
        finished_run,
        tickets["data.path"],
        *(str(own).replace("RUN", str(finished_run)) for own in arguments),
    )
    assert (result.exit_code, message in result.stderr) == (2, True)


def test_a_late_bad_image_leaves_no_output_or_is_skipped_in_its_place(colours_run, tmp_path):
    (folder := tmp_path / "new").mkdir()
    for row in range(70):
        (folder / f"{row:02}.PNG").write_bytes(
            b"broken" if row == 68 else picture((230, 0, 0) if row % 2 else (0, 0, 230))
        )
    printed, written = (
        ical("predict", colours_run, folder),
        ical("predict", colours_run, folder, "-o", tmp_path / "o.csv"),
    )
    assert (printed.exit_code, printed.stdout, written.exit_code) == (2, "", 2)
    assert "68.PNG" in printed.stderr
    assert list(tmp_path.iterdir()) == [folder]

    rows = csv_rows(ical("predict", colours_run, folder, "data.skip_bad_images=true").stdout_bytes)
    assert [row["prediction"] for row in rows] == ["blue", "red"] * 34 + ["", "red"]


def test_a_runs_confidences_are_fitted_to_its_validation_rows(finished_run):
    model, scale = ical_ray.load(finished_run), softmax_scale(*Run.open_finished(finished_run).predictions("val"))
    assert abs(np.log(scale)) > 0.05
    assert model.predict("my login")[0]["confidence"] == pytest.approx(softmax(scale * model.logits("my login")).max())


@pytest.mark.parametrize("loss", ["ical", "cross-entropy"])
def test_multi_label_texts(tickets, tmp_path, loss):
    names = dict(zip("abc", TOPICS.values(), strict=True))
    sets = [[name for bit, name in enumerate(names) if row >> bit & 1] for row in range(240)]
    rows = [(f"n{n} " + " ".join(names[name][n // 8 % 4] for name in own), ";".join(own)) for n, own in enumerate(sets)]
    table = write_csv(tmp_path / "sets.csv", [("text", "label"), *rows])
    job = {key: value for key, value in tickets.items() if not key.startswith("data.")} | {"loss.name": loss}
    run = train_locally(job | {"data.path": table, "data.label_separator": ";", "storage": tmp_path})
    assert run.result()["metrics"]["test_map"] > 0.9
    again = ical_ray.evaluate(run.folder.local, {"data.path": table})
    assert again["metrics"]["test_rows"] + again["seen_rows"] == 240

    (row,) = ical_ray.predict(
        run.folder.local, write_csv(tmp_path / "new.csv", [["text"], ["refund parcel"]])
    ).to_pylist()
    assert (list(row), sorted(row["prediction"])) == (["text", "prediction", "confidence", "familiarity"], ["a", "c"])
    write_run_report(run, None)
    assert "micro-F1" in (run.folder / "report.html").read().decode()


def test_evaluate_takes_a_folder_that_lacks_a_class(colours_run, tmp_path):
    (tmp_path / "only/red").mkdir(parents=True)
    (tmp_path / "only/red/1.png").write_bytes(picture((230, 0, 0)))
    assert ical_ray.evaluate(colours_run, {"data.path": tmp_path / "only"})["metrics"]["test_accuracy"] == 1
