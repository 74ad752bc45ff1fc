"""`tracking.register`, and how often the tracker stores a model's weights."""

import json
import shutil
import socket
from pathlib import Path

import pytest
from mlflow import MlflowClient

import ical_ray
from ical_ray import JobError
from ical_ray.config.given import given_keys, keys_for
from tests.support.cli import ical

CHAMPION = {"tracking.register": "router@champion"}
FORMAT_1 = Path(__file__).parents[1] / "format_1"


def champion(result):
    return MlflowClient(result["tracking_uri"]).get_model_version_by_alias("router", "champion")


def mentions_the_key(folder):
    return any("router" in file.read_text() for file in folder.rglob("*") if file.suffix in (".yaml", ".json"))


def test_the_alias_moves_only_when_a_command_asks_and_each_model_has_one_version(tickets, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    storage = tmp_path / "runs"

    def train(name, *keys):
        return ical_ray.train({"storage": storage, "name": name}, {k: v for own in keys for k, v in own.items()})

    job = tickets | {"train.epochs": 1}
    old, new = train("old", job, CHAMPION), train("new", job, CHAMPION, {"abstain.precision": 0.8})
    assert old["registered"] == {"name": "router", "version": 1, "alias": "champion"}
    assert new["registered"] == old["registered"] | {"version": 2}
    assert not mentions_the_key(storage / "old")
    assert train("old")["registered"] is None
    assert train("old", {"tracking.register": "router"})["registered"] == old["registered"] | {"alias": None}
    assert (champion(new).source, champion(new).run_id) == (new["model_uri"], new["run_id"])

    (storage / "old").rename(storage / "moved")
    assert train("moved", CHAMPION)["registered"] == old["registered"]
    assert champion(old).tags["ical.run_dir"] == str(storage / "moved")

    results = []
    for precision in 0.9, 0.8:
        results.append(train("new", CHAMPION, {"abstain.precision": precision}))
        (among_artifacts,) = storage.glob(f".mlflow-files/{new['run_id']}/artifacts/job.yaml")
        assert f"precision: {precision}" in among_artifacts.read_text()
    assert [result["registered"]["version"] for result in results] == [3, 2]
    assert (champion(new).source, champion(new).tags["abstain.precision"]) == (new["model_uri"], "0.8")
    assert results[1]["model_uri"] == new["model_uri"]
    for name in "model.safetensors", "reference.safetensors":
        assert len(list(storage.rglob(name))) == 2 + 3  # the run folders, and the MLflow models

    MlflowClient(old["tracking_uri"]).delete_logged_model(old["model_uri"].removeprefix("models:/"))
    logged_anew = train("moved", CHAMPION)
    assert champion(old).source == logged_anew["model_uri"] != old["model_uri"]
    assert [path.name for path in tmp_path.iterdir()] == ["runs"]


def test_a_searchs_winner_is_registered_and_its_artifacts_and_model_make_a_run_folder(tmp_path):
    folder = shutil.copytree(FORMAT_1 / "runs/search", tmp_path / "search")
    done = ical(
        "tune", FORMAT_1 / "data/space.yaml", f"storage={tmp_path}", "name=search", "tracking.register=router@a"
    )
    assert done.exit_code == 0, done.output
    assert "models:/router/1, and models:/router@a" in done.stdout
    assert not mentions_the_key(folder)

    client = MlflowClient(f"sqlite:///{tmp_path}/mlflow.db")
    version = client.get_model_version_by_alias("router", "a")
    (tmp_path / "copy").mkdir()
    copy = client.download_artifacts(version.run_id, "", str(tmp_path / "copy"))
    model = client.get_model_version_download_uri("router", version.version).removeprefix("file://")
    shutil.copytree(f"{model}/data/run", copy, dirs_exist_ok=True)
    assert ical_ray.load(copy).predict("my card") == ical_ray.load(folder).predict("my card")


def test_a_failure_to_register_has_status_1_and_leaves_the_run_whole(finished_run, tmp_path):
    shutil.copytree(finished_run, tmp_path / "done")
    command = "train", f"storage={tmp_path}", "name=done", "--json"
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        down = f"tracking.uri=http://127.0.0.1:{closed.getsockname()[1]}"
        assert ical(*command, down).exit_code == 0
        failed = ical(*command, down, "tracking.register=router")
    assert failed.exit_code == 1
    result = json.loads(failed.stdout)
    assert result["registered"] is None

    # MLflow keeps prompts among its models, and refuses a model under a prompt's name.
    MlflowClient(f"sqlite:///{tmp_path}/mlflow.db").register_prompt("taken", "Hello")
    refused = ical(*command, "tracking.register=taken")
    assert refused.exit_code == 1
    assert json.loads(refused.stdout)["model_uri"]
    mended = json.loads(ical(*command, "tracking.register=router").stdout)
    assert (mended["registered"]["version"], mended["metrics"]) == (1, result["metrics"])


def test_weights_without_a_checksum_that_are_cut_short_are_not_registered(tmp_path, caplog):
    weights = shutil.copytree(FORMAT_1 / "runs/text", tmp_path / "text") / "model.safetensors"
    whole = weights.read_bytes()
    job = {"storage": tmp_path, "name": "text"} | CHAMPION
    weights.write_bytes(whole[:-100])
    assert ical_ray.train(job)["registered"] is None
    assert "model.safetensors is damaged" in caplog.text

    weights.write_bytes(whole)
    assert ical_ray.train(job)["registered"]["version"] == 1
    assert {file.read_bytes() for file in tmp_path.rglob("model.safetensors")} == {whole}


@pytest.mark.parametrize(
    "text", ["@a", "a@", "a@b@c", "a/b", "a:b", "a'b", "a?b", " a", "..", "a@Latest", "a@v2", "a@b c", "a" * 256]
)
def test_a_name_or_alias_that_cannot_be_used_is_refused_at_once(text):
    with pytest.raises(JobError, match=r"tracking\.register cannot be"):
        given_keys(None, [f"tracking.register={text}"])


@pytest.mark.parametrize("verb", ["compare", "audit"])
def test_a_verb_without_a_model_says_that_it_ignores_the_key(verb, caplog):
    assert keys_for(verb, CHAMPION) == {}
    assert f"`ical {verb}` takes no notice of tracking.register" in caplog.text
