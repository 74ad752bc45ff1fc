import json
import secrets

import pytest

from ical_ray import JobError
from ical_ray.config.defaults import fresh_name
from ical_ray.config.given import given_keys
from ical_ray.config.keys import without_credentials
from ical_ray.credentials import remember_secrets, scrub, scrub_uri


@pytest.fixture
def secret():
    """One that no other test has had the process remember."""
    return secrets.token_hex(5)


@pytest.mark.parametrize(
    ("uri", "stored"),
    [
        ("postgresql://me:p@ss/word@db:5432/mlflow", "postgresql://db:5432/mlflow"),
        ("postgresql://me:123/abc@db/mlflow", "postgresql://db/mlflow"),
        ("postgresql://me:a b#c?d@db/mlflow?password=e@f&sslmode=require", "postgresql://db/mlflow?sslmode=require"),
        ("postgresql://db:5432/mlflow?password=e@f", "postgresql://db:5432/mlflow"),
        ("mssql:///?odbc_connect=PWD%3Dx", "mssql:///"),
        ("mssql://db;user=me;password=x", "mssql://db"),
        ("https://token@host/path", "https://host/path"),
        ("http://host:5000?email=a@b.c", "http://host:5000"),
        ("https://host/t.csv?auth=a&jwt=b&code=c&anything", "https://host/t.csv"),
        ("https://host/t.csv;jsessionid=a", "https://host/t.csv"),
        ("https://host/t.csv#access=a&region=b", "https://host/t.csv"),
        ("s3://bucket/runs?secret_key=abc&region=eu;token=x", "s3://bucket/runs?region=eu"),
        ("s3://bucket?endpoint_override=me%3Apw%40host&scheme=http", "s3://bucket?scheme=http"),
        ("https://proxy/https://me:pw@host/t.csv", "https://proxy/https://host/t.csv"),
    ],
)
def test_credentials_are_dropped(uri, stored):
    assert scrub_uri(uri) == stored
    assert scrub(f"Cannot read '{uri}': it is gone.") == f"Cannot read '{stored}': it is gone."


@pytest.mark.parametrize(
    "uri",
    [
        "abfss://container@account/runs",
        "http://host:5000/team@x",
        "s3://bucket/day=1/runs?endpoint_override=localhost%3A9000&scheme=http&region=eu-west-1",
        "mssql+pyodbc://db/mlflow?driver=ODBC+Driver+18+for+SQL+Server",
        "postgresql://db/mlflow?options=-csearch_path%3Dml",
        "sqlite:////home/me@work/c#;a=b/mlflow.db",
        "file:///data/part-?.csv",
        "/data/what?x=1#2",
    ],
)
def test_what_is_harmless_stays(uri):
    assert scrub_uri(uri) == scrub(uri) == uri


def test_a_message_keeps_what_follows_a_uri():
    for message in "s3://bucket: ask me@work", "http://host:5000 failed for me@work":
        assert scrub(message) == message


def test_a_secret_is_recognised_once_a_library_has_cut_or_respelt_it(secret):
    uri = f"https://me:{secret} {secret}@host/t.csv?auth=Bearer {secret}"
    remember_secrets(uri)
    for text in uri, uri[:20], uri.replace("//", "/"), uri.replace(" ", "%20"), uri.partition("host")[2]:
        assert secret[:6] not in scrub(f"It failed: {text}")


@pytest.mark.parametrize("password", ["{0}", "{0} {0}", "{0}" * 40, "{0}={0}", "1 {0}'\"\\{0}"])
@pytest.mark.parametrize(
    "override", ["{}", "{}=1", "train.epochs={}", "name={}", "data={}", "compare.arms.a={}", "compare.losses=[[{}"]
)
def test_no_refusal_quotes_a_password(secret, password, override):
    uri = f"https://me:{password.format(secret)}@host/job.yaml"
    for ask in (lambda: given_keys(None, [override.format(uri)])), (lambda: given_keys(uri)):
        with pytest.raises(JobError) as refusal:
            ask()
        assert secret not in str(refusal.value)


def test_lists_and_arms_are_scrubbed_and_names_of_classes_are_not():
    uri, classes = "https://host/a?code=1", {"data.class_names": ["http://terms/x#cat", "http://terms/x#dog"]}
    keys = {"model.args.files": [[uri]], "compare.arms": {"a": {"data.path": uri} | classes}} | classes
    assert without_credentials(keys) == json.loads(json.dumps(keys).replace("?code=1", ""))


def test_a_fresh_name_comes_from_the_path_alone():
    assert fresh_name({"data.path": "https://me:pw@host/tickets?jwt=a.b/c.d&region=eu"}, "x").startswith("tickets-x-2")
