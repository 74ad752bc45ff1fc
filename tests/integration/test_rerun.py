import re
import shutil

import pytest

import ical_ray
from ical_ray import JobError
from ical_ray.config.given import given_keys
from ical_ray.io.paths import locate
from ical_ray.runs.resolved_job import resolve_job
from ical_ray.runs.resumption import warn_if_it_will_differ
from ical_ray.studies.folder import Study
from ical_ray.workflows.rerun import earlier_run, with_stored_keys, with_stored_study_keys
from tests.support.samples import begin_locally, fit_locally, write_tickets


@pytest.fixture(scope="module")
def again(finished_run, tmp_path_factory):
    storage = tmp_path_factory.mktemp("moved")
    shutil.copytree(finished_run, storage / "done")
    return {"storage": storage, "name": "done"}


def test_the_same_job_prints_the_finished_result(again, tickets, tmp_path):
    first = ical_ray.train(again)
    assert first["run_dir"] == str(again["storage"] / "done")
    assert ical_ray.train(tickets, again) == first
    assert ical_ray.train(again, ["scaling.workers=64", "tracking.tags.x=y", "train.seed=0", "loss.lambda=.1"]) == first
    assert ical_ray.train(again, {"data.path": shutil.copy(tickets["data.path"], tmp_path)}) == first


def test_an_argument_that_was_given_as_a_text_is_the_same_job(again):
    assert ical_ray.train(again, {"model.args.dim": "16", "model.args.windows": ["3", 4, 5]})["name"] == "done"
    with pytest.raises(JobError, match="dim is 16 there and 17 here"):
        ical_ray.train(again, {"model.args.dim": "17"})


def test_another_job_is_refused_with_the_keys_that_differ(again):
    message = "train.epochs is 8 there and 9 here; model.name is cnn-rand there and lstm here"
    with pytest.raises(JobError, match=message):
        ical_ray.train(again, ["train.epochs=9", "model.name=lstm", "train.batch_size=10"])


def test_other_data_is_another_job(again, tmp_path):
    with pytest.raises(JobError, match=r"content of the data \(data.path"):
        ical_ray.train(again, {"data.path": write_tickets(tmp_path / "t.csv", 102)})


def test_other_vectors_are_another_job(tickets, tmp_path):
    (vectors := tmp_path / "v.txt").write_text("my 1 2\n")
    keys = tickets | {"storage": tmp_path, "name": "v", "model.vectors": vectors, "model.args.dim": 2}
    begin_locally(keys)
    vectors.write_text("my 1 3\n")
    with pytest.raises(JobError, match=r"model\.vectors holds other vectors"):
        ical_ray.train(keys)


def test_a_new_number_of_workers_gets_a_new_share_of_the_cores(tickets, tmp_path):
    place = {"storage": tmp_path, "name": "x"}
    begin_locally(tickets | place | {"scaling.workers": 1, "scaling.cpus_per_worker": 2})
    same, more = given_keys(place, ["scaling.wait_minutes=5"]), given_keys(place, ["scaling.workers=2"])
    assert with_stored_keys(same, earlier_run(same))["scaling.cpus_per_worker"] == 2
    assert "scaling.cpus_per_worker" not in with_stored_keys(more, earlier_run(more))


def test_a_run_whose_job_has_no_word_of_streaming_did_not_stream(tickets, tmp_path, caplog):
    job, data, run = begin_locally(keys := tickets | {"storage": tmp_path, "name": "x", "train.epochs": 1})
    fit_locally(job, data, run)
    (run.folder / "job.yaml").write(re.sub(rb".*stream_above_mb.*\n", b"", (run.folder / "job.yaml").read()))
    resolved = resolve_job(given_keys(keys, ["scaling.stream_above_mb=0"]))
    warn_if_it_will_differ(run, resolved.job, resolved)
    assert "scaling.stream_above_mb was unset and is now 0.0, so the result" in caplog.text


@pytest.mark.parametrize("file", ["thesis.txt", "job.yaml"])
def test_a_folder_that_is_not_a_run_is_left_alone(tickets, tmp_path, file):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / file).write_text("precious")
    with pytest.raises(JobError, match="exists and is not a run"):
        ical_ray.train(tickets, {"storage": tmp_path, "name": "mine"})
    assert (tmp_path / "mine" / file).read_text() == "precious"


@pytest.mark.parametrize(("stored_format", "centre_crop"), [(1, True), (2, None)])
def test_only_a_study_of_format_1_means_the_centre_crop_by_lacking_the_key(tmp_path, stored_format, centre_crop):
    study = Study(locate(tmp_path))
    (study.folder / "study.json").write_json({"format": stored_format, "shared": {}, "keys": {}})
    assert with_stored_study_keys({}, study).get("model.centre_crop") == centre_crop
