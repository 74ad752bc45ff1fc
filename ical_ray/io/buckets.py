"""S3 and GCS through Arrow: from a URI to a client and a key, and the listing that Arrow lacks for GCS."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from urllib.parse import parse_qs, unquote

from pyarrow import fs

SCHEMES = ("s3://", "gs://", "gcs://")
GCS_RETRY_SECONDS = 15  # Arrow's own default is to try for 15 minutes, without a word
_CLIENT_VARIABLES = ("AWS_", "GOOGLE_", "CLOUD_STORAGE_")
_GCS_STATUS = re.compile(r"google::cloud::Status\(.*?(?:last message of |: (?!.*last message of ))(.*?) error_info=.*")


def open_key(uri: str) -> tuple[fs.FileSystem, str, str]:
    """Return the bucket's client, the path that it takes, and a URI that leads to the same path again."""
    address, mark, query = uri.partition("?")
    scheme, _, rest = address.partition("://")
    authority, _, written_key = rest.partition("/")
    if ":" in authority and "@" not in authority:
        raise ValueError("a bucket's name has no colon. In a secret key, write / as %2F")
    bucket_uri = f"{scheme}://{authority}"
    variables = frozenset(item for item in os.environ.items() if item[0].startswith(_CLIENT_VARIABLES))
    store, bucket = _client(bucket_uri, query.partition("#")[0], variables)

    written_key = written_key.rstrip("/")
    key = _key_meant_by(written_key, store, bucket)
    encoded_key = key.replace("%", "%25") if key == written_key else written_key
    encoded_key = encoded_key.replace("#", "%23")
    return store, f"{bucket}/{key}".rstrip("/"), f"{bucket_uri}/{encoded_key}".rstrip("/") + mark + query


def _key_meant_by(written_key: str, store: fs.FileSystem, bucket: str) -> str:
    """A key may be written as the clouds' own tools print it, or percent-encoded. What exists as written is meant."""
    try:
        decoded = unquote(written_key, errors="strict")
    except UnicodeDecodeError:  # as in `top10%best.csv`
        return written_key
    if decoded == written_key:
        return written_key
    # What follows the last part that has a % may be a glob, or a file that is yet to be written.
    before, percent, after = written_key.rpartition("%")
    doubtful_part = before + percent + after.partition("/")[0]
    return written_key if _exists(store, f"{bucket}/{doubtful_part}") else decoded


@lru_cache(64)
def _client(bucket_uri: str, query: str, variables: frozenset[tuple[str, str]]) -> tuple[fs.FileSystem, str]:
    """A new client fetches credentials and asks for the region. So it is kept, while the `variables` stay the same."""
    fields = [query] if query else []
    if not bucket_uri.startswith("s3://") and "retry_limit_seconds" not in parse_qs(query):
        fields.append(f"retry_limit_seconds={GCS_RETRY_SECONDS}")
    return fs.FileSystem.from_uri(f"{bucket_uri}?{'&'.join(fields)}" if fields else bucket_uri)


def _exists(store: fs.FileSystem, path: str) -> bool:
    with suppress(OSError, ValueError):  # whoever uses the location will hear of it
        return store.get_file_info(path).type != fs.FileType.NotFound
    return False


def plain_message(message: str) -> str:
    """Return an error's text. Of one from GCS, that is the cause without the client's report on its retries."""
    return _GCS_STATUS.sub(r"\1", message)


def hides_folders(store: fs.FileSystem | None) -> bool:
    """Whether a folder's listing lacks the folders in it. On GCS, Arrow lists only those with a marker object."""
    return isinstance(store, fs.GcsFileSystem)


def children_among(folder: str, descendants: Iterable[fs.FileInfo]) -> list[fs.FileInfo]:
    """Return what lies directly in the folder, given all that lies below it. A folder has its newest file's time."""
    files = []
    folder_times: dict[str, int] = {}
    for entry in descendants:
        name, is_deeper, _ = entry.path.removeprefix(f"{folder}/").partition("/")
        if entry.is_file and not is_deeper:
            files.append(entry)
        else:
            folder_times[name] = max(folder_times.get(name, 0), entry.mtime_ns or 0)
    folders = [
        fs.FileInfo(f"{folder}/{name}", fs.FileType.Directory, mtime_ns=time) for name, time in folder_times.items()
    ]
    return files + folders
