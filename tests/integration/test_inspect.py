import json

import pytest

import ical_ray
from tests.support.cli import ical, imported_by
from tests.support.samples import picture, prepare_locally, write_csv


def test_it_counts_what_is_wrong_and_says_where(tmp_path):
    rows = [(f"word {number}", "ab"[number % 2]) for number in range(40)]
    rows += [("WORD  0", "a"), ("word 1", "a"), ("unlabelled", ""), ("one two three four", "[red]rare")]
    train = write_csv(tmp_path / "t.csv", [("Ticket", "label"), *rows])
    test = write_csv(tmp_path / "u.csv", [("ticket", "label"), ("word 2", "a"), ("new", "b")])
    result = json.loads(ical("inspect", f"data.path={train}", f"data.test_path={test}", "--json").stdout)
    assert result | {"warnings": None} == {
        "task": "single-label",
        "modality": "text",
        "rows": 43,
        "splits": {"train": 39, "val": 4, "test": 2},
        "folds": 5,
        "groups": None,
        "times": None,
        "columns": {"text": "Ticket", "label": "label"},
        "classes": {"[red]rare": 1, "a": 22, "b": 20},
        "balance": {"min": 1, "median": 20, "p95": 22, "max": 22},
        "sizes": {
            "characters": {"min": 3, "median": 7, "p95": 7, "max": 18},
            "tokens": {"min": 1, "median": 2, "p95": 2, "max": 4},
        },
        "duplicates": 2,
        "conflicts": 1,
        "shared_with_train": {"val": 0, "test": 1},
        "model": "hf:sentence-transformers/all-MiniLM-L6-v2",
        "vector_coverage": None,
        "warnings": None,
    }
    places = ["t.csv, line 44", "'[red]rare' has 1", "t.csv, line 42", "t.csv, line 43", "u.csv, line 2"]
    places += ["only example of a class", "2 rows"]
    assert [place in warning for place, warning in zip(places, result["warnings"], strict=True)] == [True] * 7
    shown = ical("inspect", f"data.path={train}")
    assert ("[red]rare" in shown.stdout, shown.output.count("have no label")) == (True, 1)


def test_clean_data_has_no_warning_and_too_little_has_one(tickets, tmp_path):
    assert ical_ray.inspect(tickets)["warnings"] == []
    few = ical_ray.inspect({"data.path": write_csv(tmp_path / "t.csv", [("text", "label"), ("a", "x"), ("b", "y")])})
    assert (few["splits"], "`ical train` would refuse" in few["warnings"][0]) == (None, True)


def test_coverage_is_what_training_finds(tickets, tmp_path):
    (vectors := tmp_path / "v.txt").write_text("login 1 2\nmy 3 4\nelse 5 6\n")
    keys = tickets | {"model.vectors": vectors, "model.args.dim": 2}
    result = ical_ray.inspect(keys)
    assert result["vector_coverage"] == pytest.approx(prepare_locally(keys)[1].vector_coverage)
    assert "model.vectors covers only" in result["warnings"][0]


def test_single_label_and_multi_label_images(tmp_path, scenes):
    for name, size in {"a/1.png": (10, 40), "b/1.png": (30, 20), "b/2.png": (10, 40)}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(picture("red", size))
    result = ical_ray.inspect({"data.path": tmp_path})
    assert (result["sizes"]["width"]["max"], result["sizes"]["height"]["min"], result["conflicts"]) == (30, 20, 1)
    result = ical_ray.inspect(scenes)
    assert (result["task"], result["rows"], sum(result["classes"].values())) == ("multi-label", 41, 50)


def test_banking77_needs_neither_torch_nor_ray(real_data):
    done, modules = imported_by("-m", "ical_ray", "inspect", f"data.path={real_data}/text/banking77", "--json")
    result = json.loads(done.stdout)
    assert (result["rows"], len(result["classes"]), result["splits"]["test"]) == (13_083, 77, 3080)
    assert not modules & {"torch", "ray", "mlflow", "transformers"}
