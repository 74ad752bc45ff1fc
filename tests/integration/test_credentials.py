"""Secrets in URIs reach neither the terminal nor a stored job."""

import json
import secrets
import shutil
import subprocess
import sys

import pytest

import ical_ray
from ical_ray import JobError
from ical_ray.config.space_file import read_space
from ical_ray.io.paths import locate
from ical_ray.studies.folder import Study
from ical_ray.studies.search import Search
from ical_ray.workflows.rerun import earlier_run, with_stored_keys, with_stored_study_keys
from tests.support.samples import begin_locally


@pytest.fixture
def secret():
    """One that no other test has had the process remember."""
    return secrets.token_hex(5)


@pytest.mark.parametrize("arguments", [[], ["train"]])
def test_a_usage_error_quotes_no_password(secret, arguments):
    uri = f"https://me:1 {secret}@host/x?jwt=a {secret}"
    done = subprocess.run([sys.executable, "-m", "ical_ray", *arguments, uri], capture_output=True, text=True)
    assert done.returncode == 2
    assert "https://host/x" in done.stderr
    assert secret not in done.stderr


def test_a_job_that_was_stored_with_a_field_that_is_now_dropped_resumes(tickets, web_server, tmp_path):
    folder, address = web_server
    shutil.copy(tickets["data.path"], folder / "t.csv")
    uri, place = f"{address}/t.csv?auth=abc", {"storage": str(tmp_path), "name": "old"}
    _, _, run = begin_locally(tickets | place | {"data.path": uri})
    assert run.keys()["data.path"] == f"{address}/t.csv"
    (run.folder / "job.yaml").write((run.folder / "job.yaml").read().replace(b"/t.csv", b"/t.csv?auth=abc"))
    assert with_stored_keys(place, earlier_run(place))["data.path"] == uri

    arms = {"compare.arms": {"a": {}, "b": {"data.path": uri}}}
    ((study := Study(locate(tmp_path / "study"))).folder / "study.json").write_json(
        {"format": 1, "shared": {}, "keys": arms}
    )
    assert with_stored_study_keys(arms, study)["compare.arms"] == arms["compare.arms"]


def test_a_trial_stores_no_secret_and_gets_its_own_back(tickets, web_server, secret):
    folder, address = web_server
    shutil.copy(tickets["data.path"], folder / "t.csv")
    uris = [f"{address}/t.csv?code={secret}{number}" for number in range(2)]
    file = read_space({"job": tickets | {"name": "x"}, "space": {"data.path": {"grid": uris}}})
    search = Search(file.job, file.space)
    for point in ({"data.path": uri} for uri in uris):
        record = search.info_of("0001", point, search.resolve(point))
        assert secret not in json.dumps(record)
        assert search.point_of(record) == point


def test_a_failed_download_tells_no_secret(web_server, secret):
    uri = web_server[1].replace("//", f"//me:{secret * 30}@") + f"/gone.csv?auth={secret}"
    with pytest.raises(JobError, match="Cannot read") as refusal:
        ical_ray.inspect({"data.path": uri})
    assert secret not in str(refusal.value)
