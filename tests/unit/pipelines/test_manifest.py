import json

import pytest

from ical_ray.io.paths import locate
from ical_ray.pipelines.manifest import MANIFEST, read_manifest, write_manifest

CONTENT = {"parts": "a", "row_bytes": 8, "files": [[0, 99]], "lexicon": ["one", "två"]}


@pytest.fixture
def cache(tmp_path):
    write_manifest(cache := locate(tmp_path / "cache"), CONTENT)
    assert read_manifest(cache) == CONTENT
    return cache


@pytest.mark.parametrize("key", [*CONTENT, "sha256"])
def test_a_changed_or_missing_key_is_damage(cache, key):
    whole = (cache / MANIFEST).read_json()
    for damaged in whole | {key: ["två", "one"]}, {name: whole[name] for name in whole if name != key}:
        (cache / MANIFEST).write(json.dumps(damaged).encode())
        with pytest.raises(ValueError, match="damaged"):
            read_manifest(cache)


@pytest.mark.parametrize("content", [b"", b"null", b"[]", b"{}", b"\xff\x00", b"[" * 100_000], ids=len)
def test_so_is_any_other_file(cache, content):
    (cache / MANIFEST).write(content)
    with pytest.raises(ValueError):  # noqa: PT011
        read_manifest(cache)


def test_and_the_manifest_of_another_cache(cache, tmp_path):
    ((other := locate(tmp_path / "other")) / MANIFEST).write((cache / MANIFEST).read())
    with pytest.raises(ValueError, match="damaged"):
        read_manifest(other)
