import pytest
from pyarrow import fs

from ical_ray import JobError
from ical_ray.io.paths import Location, locate
from ical_ray.tracking.artifact_root import choose_artifact_root
from ical_ray.tracking.uri import local_path
from ical_ray.workflows.claims import claimed

SERVERS = [
    "http://mlflow:5000",
    "HTTPS://mlflow",
    "databricks",
    "databricks://profile",
    "azureml://westeurope.api.azureml.ms/mlflow/v1.0/subscriptions/1",
    "arn:aws:sagemaker:eu-west-1:123456789012:mlflow-tracking-server/ours",
]
DATABASES = ["postgresql://db/mlflow", "postgresql+psycopg://me:a[b@db/mlflow", "mysql+pymysql://db/mlflow"]
RELATIVE = ["records", "http-records", "databricks-records", "file:records", "sqlite:///records"]


def in_a_bucket(scheme, query=""):
    """`locate` may send the bucket a request. This location has no client that could."""
    return Location("ours/my runs", fs.LocalFileSystem(), scheme, f"{scheme}ours/my%20runs{query}")


@pytest.fixture
def in_a_ray_job(tmp_path, monkeypatch):
    folder = tmp_path / "runtime_resources/working_dir_files/_ray_pkg_1"
    folder.mkdir(parents=True)
    monkeypatch.chdir(folder)


@pytest.mark.parametrize("uri", [*SERVERS, *DATABASES, "sqlite:////lasting/mlflow.db", "file:///lasting/records"])
def test_a_ray_job_takes_a_tracker_that_outlasts_it(uri, in_a_ray_job, tmp_path):
    with claimed({"storage": str(tmp_path / "runs"), "name": "held", "tracking.uri": uri}):
        assert (tmp_path / "runs").is_dir()


@pytest.mark.parametrize("uri", RELATIVE)
def test_a_ray_job_refuses_a_tracker_in_its_working_directory(uri, in_a_ray_job, tmp_path):
    with (
        pytest.raises(JobError, match=r"tracking\.uri: .*records is in this Ray job's"),
        claimed({"storage": str(tmp_path / "runs"), "tracking.uri": uri}),
    ):
        pass


@pytest.mark.parametrize(
    "uri", ["/a b/c", "file:///a%20b/c", "file://localhost/a b/c", "sqlite+pysqlite:////a b/c?x=1"]
)
def test_each_spelling_of_a_file_gives_its_path(uri):
    assert local_path(uri) == "/a b/c"


@pytest.mark.parametrize("uri", SERVERS)
def test_a_server_chooses_where_its_files_go(uri):
    assert choose_artifact_root(uri, locate("/runs")) is None
    assert choose_artifact_root(uri, in_a_bucket("s3://")) is None


@pytest.mark.parametrize("uri", DATABASES)
def test_a_shared_databases_files_go_to_the_storage(uri, caplog):
    assert choose_artifact_root(uri, in_a_bucket("s3://")) == "s3://ours/my runs/.mlflow-files"
    for scheme in "gs://", "gcs://":
        assert choose_artifact_root(uri, in_a_bucket(scheme)) == "gs://ours/my runs/.mlflow-files"
    assert not caplog.text
    assert choose_artifact_root(uri, locate("/runs")) == "file:///runs/.mlflow-files"
    assert "must mount that path" in caplog.text


def test_sqlites_files_stay_on_a_disk():
    assert choose_artifact_root("sqlite:////shared/a.db", locate("/runs")) == "file:///runs/.mlflow-files"
    assert choose_artifact_root("sqlite:////shared/a.db", in_a_bucket("s3://")) == "file:///shared/.mlflow-files"


def test_files_meant_for_another_s3_service_are_not_sent_to_aws():
    with pytest.raises(JobError, match="--artifact-location"):
        choose_artifact_root(DATABASES[0], in_a_bucket("s3://", "?endpoint_override=minio:9000"))
