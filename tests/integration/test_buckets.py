"""Data, keys and leases on S3 and GCS."""

import pytest

import ical_ray
from ical_ray.config.job import Data
from ical_ray.data.sources import read_dataset
from ical_ray.data.text.vectors import load_vectors
from ical_ray.io import buckets
from ical_ray.io.lease import leased
from ical_ray.io.paths import locate
from tests.support.buckets import emulator_settings, gcs_bucket, gcs_uri, s3_bucket, upload
from tests.support.commands import free_port
from tests.support.samples import picture, write_scenes

ODD_KEYS = ["a b.png", "é.png", "50%.png", "no#1.png", "a%20b.png", "a+b.png", "R&D=1.png", "top10%best.png"]


@pytest.fixture(scope="module", params=[s3_bucket, gcs_bucket])
def bucket(request):
    with emulator_settings(), request.param() as uri:
        yield uri


def test_every_kind_of_data_reads_from_a_bucket_as_from_a_disk(bucket, real_data, tmp_path):
    data = locate(bucket("data"))
    for name, folder in (None, write_scenes(tmp_path / "scenes", 12)), ("trec", real_data / "text/trec"):
        there, here = (read_dataset(Data(name=name, path=path)) for path in (upload(folder, data).uri, str(folder)))
        assert there.fingerprint == here.fingerprint
    (data / "v.txt").write(b"my 1 2\n")
    assert load_vectors(bucket("data/v.txt")).matrix.tolist() == [[1, 2]]
    (data / "v.txt").write(b"")
    with pytest.raises(ical_ray.JobError, match=r"://ours/data/v\.txt holds no vectors"):
        load_vectors(bucket("data/v.txt"))


def test_a_key_may_be_written_as_it_is_or_percent_encoded(bucket):
    folder = locate(bucket("keys"))
    folder.write_all({key: key.encode() for key in ODD_KEYS})
    assert [locate(bucket(f"keys/{key}")).read().decode() for key in ODD_KEYS] == ODD_KEYS
    assert [locate(locate(bucket(f"keys/{key}")).uri).read().decode() for key in ODD_KEYS] == ODD_KEYS
    for key in ODD_KEYS:
        below = locate(bucket(f"keys/{key}")) / "né #2"
        assert locate(below.uri) == below
    (folder / "t=10%3A00/part.csv").write(b"")
    assert list(locate(bucket("keys/t=10%3A00/*.csv")).files()) == ["part.csv"]
    assert locate(bucket("keys/new%best.csv")).name == "new%best.csv"
    assert locate(bucket("keys/%C3%A9.png")).read().decode() == "é.png"
    assert locate(bucket("keys/a%2520b.png")).read() == b"a%20b.png"
    assert str(locate(bucket("keys/no#1.png"))).endswith("://ours/keys/no#1.png")


def test_a_tables_cells_name_keys_as_the_clouds_tools_print_them_and_share_one_client(bucket, tmp_path):
    images = {key: picture((30 * number, 0, 0), (8, 8)) for number, key in enumerate(ODD_KEYS)}
    locate(bucket("images")).write_all(images)
    locate(tmp_path / "images").write_all(images)

    def read(uri_of):
        rows = [f"{uri_of(f'images/{key}')},{'ab'[number % 2]}\n" for number, key in enumerate(ODD_KEYS)]
        (tmp_path / "table.csv").write_text("image,label\n" + "".join(rows), encoding="utf-8")
        return read_dataset(Data(path=str(tmp_path / "table.csv")))

    clients_before = buckets._client.cache_info().misses
    assert read(bucket).hashes.tolist() == read(tmp_path.joinpath).hashes.tolist()
    assert buckets._client.cache_info().misses == clients_before


def test_folders_are_listed_without_markers_and_an_absent_one_can_be_removed(bucket):
    folder = locate(bucket("tree"))
    folder.write_all({"file": b"", "a/b/c": b"1", "a/d": b"22", "ab/e": b"333"})
    assert (folder.names(), (folder / "a").names(), folder.size()) == (["a", "ab", "file"], ["b", "d"], 6)
    assert [entry.base_name for entry in folder.file_entries()] == ["file"]
    for _ in range(2):
        (folder / "a").remove_all()
    assert folder.names() == ["ab", "file"]


def test_a_name_is_held_once_and_a_missing_bucket_is_named(bucket, tickets):
    with leased(locate(bucket("runs")), "held"), pytest.raises(ical_ray.JobError, match="held is in use"):
        ical_ray.train(tickets, {"storage": bucket("runs"), "name": "held"})
    with pytest.raises(ical_ray.JobError, match="://absent/runs"):
        ical_ray.train(tickets, {"storage": bucket("runs").replace("ours", "absent"), "name": "held"})


def test_a_gcs_that_does_not_answer_is_named(monkeypatch):
    monkeypatch.setattr(buckets, "GCS_RETRY_SECONDS", 0.1)
    with pytest.raises(
        ical_ray.JobError, match=r"Cannot read gs://ours/runs: [^(]*\(\) - .*Could not connect to server\. Check"
    ):
        ical_ray.list_runs({"storage": gcs_uri(free_port(), "runs")})


@pytest.mark.parametrize("secret", ["hunter/2", "/hunter2", "12/hunter"])
def test_a_secret_with_a_slash_is_not_shown(secret):
    with pytest.raises(ical_ray.JobError, match=r"Cannot open s3://ours/runs: .* write / as %2F") as caught:
        locate(f"s3://id:{secret}@ours/runs")
    assert "hunter" not in str(caught.value)
