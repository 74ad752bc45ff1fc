"""Emulators of S3 and GCS, each with the bucket `ours`. Each gives a function from a key to its URI."""

import os
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import requests

from tests.support.commands import free_port, serving


@contextmanager
def emulator_settings():
    """Tell this process and its children where S3's emulator will be. It need not run yet."""
    variables = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{free_port()}",
        "AWS_ACCESS_KEY_ID": "id",
        "AWS_SECRET_ACCESS_KEY": "key",
        "AWS_REGION": "us-east-1",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name in "AWS_PROFILE", "AWS_SESSION_TOKEN", "AWS_ENDPOINT_URL_S3":
            patch.delenv(name, raising=False)
        for name, value in variables.items():
            patch.setenv(name, value)
        yield


@contextmanager
def s3_bucket():
    port = urlsplit(os.environ["AWS_ENDPOINT_URL"]).port
    with serving(port, "moto.server", "-H", "127.0.0.1", "-p", port) as address:
        requests.put(f"{address}/ours", timeout=60).raise_for_status()
        yield lambda key: f"s3://ours/{key}"


@contextmanager
def gcs_bucket():
    port = free_port()
    options = "--host=127.0.0.1", f"--port={port}", "--in-memory", "--default-bucket=ours"
    with serving(port, "gcp_storage_emulator", "start", *options):
        yield partial(gcs_uri, port)


def gcs_uri(port, key):
    return f"gs://anonymous@ours/{key}?scheme=http&endpoint_override=127.0.0.1:{port}"


def upload(path, folder):
    """Copy a file or a folder into this location, as the clouds' own tools do: without markers for folders."""
    path = Path(path)
    for file in filter(Path.is_file, [path, *path.rglob("*")]):
        (folder / str(file.relative_to(path.parent))).write(file.read_bytes())
    return folder / path.name
