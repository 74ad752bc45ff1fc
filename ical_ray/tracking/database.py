"""The SQLite database in which MLflow keeps its records when the job names no tracker."""

import os
import sqlite3
import uuid
from contextlib import closing, suppress
from importlib.metadata import version
from pathlib import Path

from ical_ray.environment import cache_dir
from ical_ray.errors import IcalError, StorageError
from ical_ray.io.paths import Location, locate

FILE = "mlflow.db"


def folder_of_database(storage: Location) -> Path:
    """Return the storage's folder. SQLite cannot live in a bucket, so for one of those, this machine's cache."""
    return storage.local or cache_dir(FILE).parent


def database_uri(folder: Path) -> str:
    return "sqlite:///" + str(folder / FILE).replace("%", "%25").replace("?", "%3F")


def create_database(folder: Path) -> None:
    """Create MLflow's empty database, unless there is one. Where this fails, MLflow's client creates it or says why.

    The file appears whole. A command that was killed while MLflow made it would leave one that nobody can open.
    """
    path = folder / FILE
    if path.exists():
        return
    staged = path.with_name(f".{uuid.uuid4().hex}.staged")
    with suppress(OSError, IcalError):
        locate(staged).write(_empty_database())
        try:
            os.link(staged, path)  # unlike a rename, it never replaces one that another command has just made
        finally:
            staged.unlink()


def _empty_database() -> bytes:
    """Return an empty database's content, which this machine's cache keeps for each version of MLflow.

    Its migrations take a second in memory. On a disk they take five, since they wait 400 times for a write to last.
    """
    cached = locate(cache_dir(f"mlflow-{version('mlflow')}-empty.db"))
    if cached.exists():
        return cached.read()
    from mlflow import MlflowClient

    in_memory = f"file:ical-{uuid.uuid4().hex}?mode=memory&cache=shared"
    with closing(sqlite3.connect(in_memory, uri=True)) as connection:
        MlflowClient(f"sqlite:///{in_memory}&uri=true")
        content = connection.serialize()
    with suppress(StorageError):
        cached.write(content)
    return content
