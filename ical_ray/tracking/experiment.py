"""The calls of MLflow's client: finding a folder's run in the experiment, and sending what that run lacks."""

import re
import tempfile
import time
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ical_ray.config.job import Tracking
from ical_ray.config.keys import without_credentials
from ical_ray.credentials import scrub
from ical_ray.environment import forced_attribute
from ical_ray.runs import abstention
from ical_ray.runs.folder import FILES, REFERENCE, STUDY_RECORD, WEIGHTS, Run
from ical_ray.studies.folder import FAILURE
from ical_ray.studies.records import FINDINGS
from ical_ray.tracking.database import create_database, database_uri
from ical_ray.tracking.entries import Entry
from ical_ray.tracking.packaging import save_model

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Metric, RunData
    from mlflow.entities import Run as MlflowRun

RUN_TAG = "ical.run"  # the id in the folder's record, by which a later command finds the same MLflow run
RUN_DIR_TAG = "ical.run_dir"
MODEL_TAG = "ical.model_uri"
MODEL_OF_TAG = "ical.model_of"  # that model's `model_identity`
ARTIFACTS = {*FILES, STUDY_RECORD, FINDINGS, FAILURE} - {WEIGHTS, REFERENCE}  # the MLflow model has those two
MAX_NAME_CHARACTERS = 200
MAX_RUN_NAME_CHARACTERS = 250
MAX_VALUE_CHARACTERS = 5000
EPOCHS_IN_A_REQUEST = 50  # more would be split by the client, and a server that died could keep half an epoch
# MLflow takes only some characters in a name, and no dot or slash that could make it a path out of its folder.
_REFUSED_IN_A_NAME = re.compile(r"[^\w./ -]|^[./]|(?<=[./])[./]|[./]$")


class Experiment:
    """The job's experiment at one tracker. MLflow is imported, and the tracker is met, when something is first sent."""

    def __init__(self, uri: str, settings: Tracking, local_folder: Path) -> None:
        self.uri = uri
        self.settings = settings
        self.local_folder = local_folder  # for the artifacts of a tracker that has no server
        self.has_server = uri.startswith(("http", "databricks"))

    @cached_property
    def client(self) -> "MlflowClient":
        from mlflow import MlflowClient

        if self.has_server:
            return MlflowClient(self.uri)
        from mlflow.store.db import utils

        if self.uri == database_uri(self.local_folder):
            create_database(self.local_folder)
        # MLflow would try for 100 s to open a database that refuses it. The next sync tries again anyway.
        with forced_attribute(utils, "MAX_RETRY_COUNT", 1):
            return MlflowClient(self.uri)

    @cached_property
    def id(self) -> str:
        """The id of the experiment, which is created if it is missing."""
        experiment = self.client.get_experiment_by_name(self.settings.experiment)
        if experiment:
            return experiment.experiment_id
        # Without a server, MLflow would put files under the current directory.
        artifact_location = None if self.has_server else (self.local_folder / ".mlflow-files").as_uri()
        return self.client.create_experiment(self.settings.experiment, artifact_location)

    def find_or_create_run(self, entry: Entry) -> "MlflowRun":
        folder_id = entry.record["id"]
        found = self.client.search_runs([self.id], f"tags.`{RUN_TAG}` = '{folder_id}'", max_results=1)
        if found:
            return found[0]
        run_name = scrub(entry.name)[:MAX_RUN_NAME_CHARACTERS]
        return self.client.create_run(self.id, tags={RUN_TAG: folder_id}, run_name=run_name)

    def send(self, entry: Entry, status: str) -> str:
        """Send what the entry's MLflow run lacks, set that run's status, and return its id."""
        from mlflow.entities import Param, RunTag

        mlflow_run = self.find_or_create_run(entry)
        run_id = mlflow_run.info.run_id
        logged = mlflow_run.data
        timestamp = int(time.time() * 1000)
        has_new_epochs = self._send_new_epochs(entry, run_id, timestamp)

        params = _params_of(entry)
        tags = self._tags_of(entry, params, logged)
        new_metrics = _changed_metrics(entry, logged, timestamp)
        new_params = [Param(key, value) for key, value in params.items() if key not in logged.params]
        new_tags = [RunTag(key, value) for key, value in tags.items() if value != logged.tags.get(key)]
        if new_metrics or new_params or new_tags:  # a tracker that lacks nothing may be read-only
            self.client.log_batch(run_id, new_metrics, new_params, new_tags, synchronous=True)

        # A new precision changes a finished run's job file and report.
        changed_keys = {param.key for param in new_params} | {tag.key.removeprefix("latest.") for tag in new_tags}
        has_new_precision = abstention.KEY in changed_keys
        if status == "RUNNING":
            self.client.update_run(run_id, status)
        elif status != mlflow_run.info.status or has_new_epochs or new_metrics or has_new_precision:
            self._send_artifacts(entry, run_id)
            self.client.set_terminated(run_id, status)
        return run_id

    def send_model(self, run: Run, run_id: str) -> str:
        """Log the run's model unless it is there, and return its URI. More trials, or a new precision, give another."""
        from mlflow.entities import RunTag

        identity = model_identity(run)
        tags = self.client.get_run(run_id).data.tags
        model_uri = self._find_model(run_id, tags, identity) or self._log_model(run, run_id, identity)
        if (tags.get(MODEL_TAG), tags.get(MODEL_OF_TAG)) != (model_uri, identity):
            self.client.log_batch(
                run_id, tags=[RunTag(MODEL_TAG, model_uri), RunTag(MODEL_OF_TAG, identity)], synchronous=True
            )
        return model_uri

    def _find_model(self, run_id: str, run_tags: dict[str, str], identity: str) -> str | None:
        """Return the URI of the model with this identity, so that going back to a precision stores no more weights."""
        # The previous release tagged only the run.
        named_by_run = run_tags.get(MODEL_TAG) if run_tags.get(MODEL_OF_TAG) == identity else None
        for model in self.client.search_logged_models([self.id], f"source_run_id = '{run_id}'"):
            is_wanted = model.model_uri == named_by_run or model.tags.get(MODEL_OF_TAG) == identity
            if is_wanted and model.status == "READY":
                return model.model_uri
        return None

    def _log_model(self, run: Run, run_id: str, identity: str) -> str:
        from mlflow.entities import LoggedModelOutput

        model = self.client.create_logged_model(self.id, "model", run_id, tags={MODEL_OF_TAG: identity})
        with tempfile.TemporaryDirectory(prefix="ical-") as scratch:
            path = Path(scratch, "model")
            save_model(run, path, run_id, model.model_id)
            self.client.log_model_artifacts(model.model_id, str(path))
        self.client.finalize_logged_model(model.model_id, "READY")
        self.client.log_outputs(run_id, [LoggedModelOutput(model.model_id, 0)])
        return model.model_uri

    def _send_new_epochs(self, entry: Entry, run_id: str, timestamp: int) -> bool:
        """Send the epochs that MLflow lacks, and return whether there were any."""
        from mlflow.entities import Metric

        logged_epochs = {metric.step for metric in self.client.get_metric_history(run_id, "loss")}
        new_epochs = [epoch for epoch in entry.epochs if epoch not in logged_epochs]
        for start in range(0, len(new_epochs), EPOCHS_IN_A_REQUEST):
            metrics = [
                Metric(name, value, timestamp, step=epoch)
                for epoch in new_epochs[start : start + EPOCHS_IN_A_REQUEST]
                for name, value in entry.epochs[epoch].items()
            ]
            self.client.log_batch(run_id, metrics, synchronous=True)
        return bool(new_epochs)

    def _tags_of(self, entry: Entry, params: dict[str, str], logged: "RunData") -> dict[str, str]:
        tags = without_credentials(self.settings.tags)
        tags |= {key: scrub(text) for key, text in entry.tags.items()}
        tags[RUN_DIR_TAG] = entry.folder.uri
        tags |= {f"version.{package}": version for package, version in entry.record["versions"].items()}
        # A parameter cannot change. What a resumed run has changed is also kept as a tag, which can.
        for key, value in params.items():
            tag = f"latest.{key}"
            if key in logged.params and (logged.params[key] != value or tag in logged.tags):
                tags[tag] = value
        return {_valid_name(key): _valid_value(value) for key, value in tags.items()}

    def _send_artifacts(self, entry: Entry, run_id: str) -> None:
        with tempfile.TemporaryDirectory() as staging:
            for name in ARTIFACTS.intersection(entry.folder.names()):
                Path(staging, name).write_bytes((entry.folder / name).read())
            self.client.log_artifacts(run_id, staging)


def model_identity(run: Run) -> str:
    """Return a text that is equal for the models that give the same answers: the run's id, and its precision."""
    run_id = run.record()["id"]
    precision = run.keys().get(abstention.KEY)
    return f"{run_id} at {precision}" if precision else run_id


def _params_of(entry: Entry) -> dict[str, str]:
    keys = without_credentials(entry.params)
    return {_valid_name(key): _valid_value(value) for key, value in keys.items() if not key.startswith("tracking.")}


def _changed_metrics(entry: Entry, logged: "RunData", timestamp: int) -> list["Metric"]:
    from mlflow.entities import Metric

    metrics = []
    for key, value in entry.metrics.items():
        name = _valid_name(key)
        if value is not None and value != logged.metrics.get(name):
            metrics.append(Metric(name, value, timestamp, step=0))
    return metrics


def _valid_name(text: str) -> str:
    return _REFUSED_IN_A_NAME.sub("_", text[:MAX_NAME_CHARACTERS])


def _valid_value(value: Any) -> str:
    return str(value)[:MAX_VALUE_CHARACTERS]
