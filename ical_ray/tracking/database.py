"""The SQLite database in which MLflow keeps its records when the job names no tracker."""

import os
import sqlite3
import uuid
from contextlib import closing, suppress
from pathlib import Path

from ical_ray.errors import StorageError
from ical_ray.io.paths import locate

FILE = "mlflow.db"


def database_uri(folder: Path) -> str:
    return "sqlite:///" + str(folder / FILE).replace("%", "%25").replace("?", "%3F")


def create_database(folder: Path) -> None:
    """Create MLflow's empty database, unless there is one. Where this fails, MLflow's client creates it or says why.

    On a disk, MLflow's migrations wait some 400 times for a write to last, which takes seconds, and a command that is
    killed meanwhile leaves a database that no later one can open. So they run in memory, and the file appears whole.
    """
    path = folder / FILE
    if path.exists():
        return
    from mlflow import MlflowClient

    name = f"ical-{uuid.uuid4().hex}"
    in_memory = f"file:{name}?mode=memory&cache=shared"
    with closing(sqlite3.connect(in_memory, uri=True)) as connection:
        MlflowClient(f"sqlite:///{in_memory}&uri=true")
        content = connection.serialize()
    staged = path.with_name(f".{name}.staged")
    with suppress(OSError, StorageError):
        locate(staged).write(content)
        try:
            os.link(staged, path)  # unlike a rename, it never replaces one that another command has just made
        finally:
            staged.unlink()
