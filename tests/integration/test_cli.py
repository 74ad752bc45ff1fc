"""The command's imports, refusals and output."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from ical_ray.report.score_sentences import describe_test_score
from tests.support.cli import ical, imported_by


@pytest.mark.parametrize(
    ("arguments", "status"), [(["--help"], 0), (["train", "--help"], 0), (["train", "epochs=3"], 2)]
)
def test_help_and_a_mistyped_key_import_neither_torch_nor_ray(arguments, status):
    done, modules = imported_by("-m", "ical_ray", *arguments)
    assert done.returncode == status
    assert "typer" in modules
    assert not modules & {"torch", "ray", "mlflow"}


def test_the_penalty_and_a_saved_model_need_neither_ray_nor_mlflow(finished_run):
    program = (
        "import sys, ical_ray; ical_ray.losses.ical_penalty; print(ical_ray.load(sys.argv[1]).predict('login locked'))"
    )
    done, modules = imported_by("-c", program, finished_run)
    assert "007" in done.stdout
    assert not modules & {"ray", "mlflow"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train"], "No data. Set data.path"),
        (["train", "nowhere.yaml"], "Cannot read the job file nowhere.yaml"),
        (["train", "data.name=trek"], "Did you mean trec?"),
        (["train", "data.name=trec", "data.path=/nowhere"], "/nowhere is not a folder"),
        (["train", "data.path=/nowhere.csv"], "Cannot read /nowhere.csv"),
        (["train", "data.name=digits", "model.name=lstm"], "no image model is called lstm"),
        (["train", "data.name=digits", "model.args.maps=0"], "maps must be positive"),
        (["train", "data.name=digits", "model.args.dropout=2"], "dropout"),
        (["train", "data.name=digits", "storage=/dev/null/runs"], "storage"),
        (["train", "data.name=digits", "storage=nonsense://x"], "Cannot open nonsense://x"),
        (["evaluate", "/nowhere"], "is not a run folder"),
        (["evaluate", "/nowhere", "train.epochs=2"], "train.epochs has no effect on evaluate"),
    ],
)
def test_a_mistake_exits_2_with_a_message_and_an_empty_stdout(arguments, message):
    result = ical(*arguments, "--json")
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_evaluate(finished_run):
    metrics = json.loads(ical("evaluate", finished_run, "--json").stdout)["metrics"]
    assert metrics["test_rows"] == 30
    assert f"{describe_test_score(metrics)} on 30 rows" in ical("evaluate", finished_run).stdout


def test_the_image_benchmark_needs_only_torch_and_torchvision():
    code = "import sys, benchmarks.images; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parents[2], text=True).split()
    assert not {"ray", "mlflow", "pyarrow", "pydantic", "safetensors", "timm", "sklearn", "yaml"} & set(loaded)
