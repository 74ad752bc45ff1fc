"""Where a new experiment's artifacts and models go. Left to itself, MLflow's client takes the current directory."""

import logging
from pathlib import Path

from ical_ray.errors import JobError
from ical_ray.io.paths import Location
from ical_ray.tracking.uri import has_server, local_path

FOLDER = ".mlflow-files"
_MLFLOWS_SCHEMES = {"s3://": "s3://", "gs://": "gs://", "gcs://": "gs://"}  # by Arrow's
log = logging.getLogger(__name__)


def choose_artifact_root(uri: str, storage: Location) -> str | None:
    """Return a place that lasts as long as the tracker's records do, or None if the tracker's server chooses one."""
    if has_server(uri):
        return None
    database = local_path(uri)
    if storage.local:
        folder = storage.local / FOLDER
        if not database:
            log.warning("The new experiment's files go to %s. All who share the tracker must mount that path.", folder)
        return folder.as_uri()
    if database:
        return Path(database).with_name(FOLDER).as_uri()
    # MLflow reads no settings from a bucket's URI, and would send the files to a bucket of that name at AWS or Google.
    if storage.scheme not in _MLFLOWS_SCHEMES or "endpoint_override=" in storage.given_uri:
        raise JobError(
            f"it cannot write to {storage}. Create the experiment with `mlflow experiments create "
            "--artifact-location`, or name an MLflow server"
        )
    return _MLFLOWS_SCHEMES[storage.scheme] + (storage / FOLDER).path
