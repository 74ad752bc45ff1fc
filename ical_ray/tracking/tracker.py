"""The conversation with MLflow: finding a folder's run there, and sending what that lacks."""

import logging
import re
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ical_ray.config.job import Tracking
from ical_ray.config.keys import Keys, section, without_credentials, without_none
from ical_ray.credentials import remember_secrets, scrub, scrub_uri
from ical_ray.environment import cache_dir, default_variables, forced_attribute, location_in
from ical_ray.io.paths import locate
from ical_ray.runs.folder import PIPELINE_FILES, Run
from ical_ray.tracking.entries import Entry
from ical_ray.tracking.packaging import save_model
from ical_ray.tracking.reach import reach

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run as TrackedRun

RUN_TAG = "ical.run"  # the id in the folder's record, by which a later command finds the same MLflow run
MODEL_TAG, MODEL_OF_TAG = "ical.model_uri", "ical.model_of"
MAX_VALUE_CHARACTERS = 5000
SECONDS_AFTER_A_FAILURE = 15
EPOCHS_IN_A_REQUEST = 50  # more would be split by the client, and a server that died could keep half an epoch
# MLflow's own defaults send telemetry, and wait four minutes for a server that is down.
SETTINGS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "10",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
}
_FOR_FILES = {"MLFLOW_HTTP_REQUEST_TIMEOUT": "120"}  # a server answers only once it has passed a file on to its store
log = logging.getLogger(__name__)


class Tracker(ABC):
    def __init__(self, keys: Keys) -> None:
        self.keys = without_none(keys)
        self.settings, self.storage = Tracking.model_validate(section(keys, "tracking")), keys["storage"]
        self.home = locate(self.storage).local or cache_dir("mlflow.db").parent
        self.uri = self.settings.uri or location_in("MLFLOW_TRACKING_URI") or self._own_database()
        remember_secrets(self.uri)
        self.failed_at: float | None = None
        self.is_there = False
        self.model_uri: str | None = None  # known after a `sync` that finishes a run with a model

    def _own_database(self) -> str:
        if locate(self.storage).local is None:
            log.warning(
                "SQLite cannot live on %s, so MLflow's records stay in %s. Set tracking.uri to share them.",
                scrub_uri(self.storage),
                self.home,
            )
        return "sqlite:///" + str(self.home / "mlflow.db").replace("%", "%25").replace("?", "%3F")

    @abstractmethod
    def update(self, status: str) -> str:
        """Send each entry, and return the first one's id."""

    def sync(self, status: str) -> str | None:
        """Send what MLflow lacks, and set the run's status. Returns its id, or None if the tracker failed."""
        is_last = status != "RUNNING"
        if not is_last and self.failed_at and time.monotonic() < self.failed_at + SECONDS_AFTER_A_FAILURE:
            return None
        with default_variables(**SETTINGS | (_FOR_FILES if is_last else {})):
            run_id = self._attempt(lambda: self.update(status), is_last)
        if run_id and self.failed_at:
            log.info("MLflow is back, and has what it missed")
            self.failed_at = None
        return run_id

    def check(self) -> None:
        """Warn if the tracker is not there, and send nothing."""
        self._attempt(lambda: None, is_last=False)

    def _attempt(self, send: Callable[[], str | None], is_last: bool) -> str | None:
        try:
            was_there, self.is_there = self.is_there, False
            reach(self.uri, was_there)
            self.is_there = True
            return send()
        except Exception as error:
            cause = scrub(str(error)).strip().partition("\n")[0][:200]
            remedy = f"To deliver the run later, repeat the command with name={self.keys['name']}"
            if is_last or not self.failed_at:
                outlook = remedy if is_last else "Training goes on."
                log.warning("MLflow at %s failed (%s). %s", scrub_uri(self.uri), cause, outlook)
            self.failed_at = time.monotonic()
            return None

    @cached_property
    def client(self) -> "MlflowClient":
        from mlflow import MlflowClient

        if self._has_server:
            return MlflowClient(self.uri)
        from mlflow.store.db import utils

        # MLflow would try for 100 s to open a database that refuses it. The next `sync` tries again anyway.
        with forced_attribute(utils, "MAX_RETRY_COUNT", 1):
            return MlflowClient(self.uri)

    @property
    def _has_server(self) -> bool:
        return self.uri.startswith(("http", "databricks"))

    @cached_property
    def experiment_id(self) -> str:
        if experiment := self.client.get_experiment_by_name(self.settings.experiment):
            return experiment.experiment_id
        # Without a server, MLflow would put files under the current directory.
        files = None if self._has_server else (self.home / ".mlflow-files").as_uri()
        return self.client.create_experiment(self.settings.experiment, files)

    def find_or_create(self, entry: Entry) -> "TrackedRun":
        identity = entry.record["id"]
        if found := self.client.search_runs([self.experiment_id], f"tags.`{RUN_TAG}` = '{identity}'", max_results=1):
            return found[0]
        return self.client.create_run(self.experiment_id, tags={RUN_TAG: identity}, run_name=scrub(entry.name)[:250])

    def send(self, entry: Entry, status: str) -> str:
        from mlflow.entities import Metric, Param, RunTag

        tracked = self.find_or_create(entry)
        run_id, known = tracked.info.run_id, tracked.data
        params = {_name(key): _value(value) for key, value in without_credentials(entry.params).items()}
        params = {key: value for key, value in params.items() if not key.startswith("tracking.")}
        tags = without_credentials(self.settings.tags) | {key: scrub(text) for key, text in entry.tags.items()}
        tags |= {"ical.run_dir": entry.folder.uri}
        tags |= {f"version.{name}": number for name, number in entry.record["versions"].items()}
        # A parameter cannot change. What a resumed run may change is also kept as a tag, which can.
        tags |= {
            f"latest.{key}": value
            for key, value in params.items()
            if key in known.params and (known.params[key] != value or f"latest.{key}" in known.tags)
        }

        logged = {metric.step for metric in self.client.get_metric_history(run_id, "loss")}
        epochs, now = [epoch for epoch in entry.epochs if epoch["epoch"] not in logged], int(time.time() * 1000)
        for start in range(0, len(epochs), EPOCHS_IN_A_REQUEST):
            figures = [
                Metric(name, value, now, epoch["epoch"])
                for epoch in epochs[start : start + EPOCHS_IN_A_REQUEST]
                for name, value in epoch.items()
                if name != "epoch"
            ]
            self.client.log_batch(run_id, figures, synchronous=True)
        metrics = [
            Metric(_name(name), value, now, 0)
            for name, value in entry.metrics.items()
            if value is not None and value != known.metrics.get(_name(name))
        ]
        new_params = [Param(key, value) for key, value in params.items() if key not in known.params]
        tags = {_name(key): _value(value) for key, value in tags.items()}
        new_tags = [RunTag(key, value) for key, value in tags.items() if value != known.tags.get(key)]
        if metrics or new_params or new_tags:  # a tracker that lacks nothing may be read-only
            self.client.log_batch(run_id, metrics, new_params, new_tags, synchronous=True)
        if status == "RUNNING":
            self.client.update_run(run_id, status)
        elif status != tracked.info.status or epochs or metrics:
            self._send_files(entry, run_id)
            self.client.set_terminated(run_id, status)
        return run_id

    def send_model(self, run: Run, run_id: str) -> None:
        """Once for each model. A search that is given more trials may get another."""
        from mlflow.entities import LoggedModelOutput

        tags, identity = self.client.get_run(run_id).data.tags, run.record()["id"]
        if tags.get(MODEL_OF_TAG) == identity:
            self.model_uri = tags[MODEL_TAG]
            return
        model = self.client.create_logged_model(self.experiment_id, "model", run_id)
        with tempfile.TemporaryDirectory(prefix="ical-") as scratch:
            save_model(run, Path(scratch, "model"), run_id, model.model_id)
            self.client.log_model_artifacts(model.model_id, f"{scratch}/model")
        self.client.finalize_logged_model(model.model_id, "READY")
        self.client.log_outputs(run_id, [LoggedModelOutput(model.model_id, 0)])
        self.client.set_tag(run_id, MODEL_TAG, model.model_uri)
        self.client.set_tag(run_id, MODEL_OF_TAG, identity)
        self.model_uri = model.model_uri

    def _send_files(self, entry: Entry, run_id: str) -> None:
        with tempfile.TemporaryDirectory() as staging:
            for name in set(entry.folder.names()) & set(entry.files):
                Path(staging, name).write_bytes((entry.folder / name).read())
            for name, content in Run(entry.folder).pipeline_files().items():
                Path(staging, PIPELINE_FILES).mkdir(exist_ok=True)
                Path(staging, PIPELINE_FILES, name).write_bytes(content)
            self.client.log_artifacts(run_id, staging)


def _name(text: str) -> str:
    """MLflow takes only some characters in a name, and none that could be read as a path out of its folder."""
    return re.sub(r"[^\w./ -]|^[./]|(?<=[./])[./]|[./]$", "_", text[:200])


def _value(value: Any) -> str:
    return str(value)[:MAX_VALUE_CHARACTERS]
