"""The calls of MLflow's client: finding a folder's run in the experiment, and sending what that run lacks."""

import itertools
import logging
import re
import tempfile
import time
from contextlib import AbstractContextManager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ical_ray.config.job import Tracking
from ical_ray.config.keys import without_credentials
from ical_ray.credentials import scrub
from ical_ray.environment import forced_attribute
from ical_ray.errors import JobError
from ical_ray.io.paths import Location
from ical_ray.runs import abstention
from ical_ray.runs.folder import FILES, REFERENCE, STUDY_RECORD, WEIGHTS, Run
from ical_ray.studies.folder import FAILURE
from ical_ray.studies.records import FINDINGS
from ical_ray.tracking.artifact_root import choose_artifact_root
from ical_ray.tracking.database import create_database, database_uri, folder_of_database
from ical_ray.tracking.databricks import workspace_path
from ical_ray.tracking.entries import Entry
from ical_ray.tracking.packaging import save_model
from ical_ray.tracking.uri import has_server, scheme_of

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Metric, RunData
    from mlflow.entities import Run as MlflowRun

RUN_TAG = "ical.run"  # the id in the folder's record, by which a later command finds the same MLflow run
RUN_DIR_TAG = "ical.run_dir"
MODEL_TAG = "ical.model_uri"
MODEL_OF_TAG = "ical.model_of"  # that model's `model_identity`
LACKS_FILES_TAG = "ical.lacks_files"  # on a run that has ended, until its artifacts have arrived
ARTIFACTS = {*FILES, STUDY_RECORD, FINDINGS, FAILURE} - {WEIGHTS, REFERENCE}  # the MLflow model has those two
MAX_NAME_CHARACTERS = 200
MAX_RUN_NAME_CHARACTERS = 250
MAX_VALUE_CHARACTERS = 5000
EPOCHS_IN_A_REQUEST = 50  # more would be split by the client, and a server that died could keep half an epoch
# MLflow takes only some characters in a name, and no dot or slash that could make it a path out of its folder.
_REFUSED_IN_A_NAME = re.compile(r"[^\w./ -]|^[./]|(?<=[./])[./]|[./]$")
_PLUGINS = {"arn": "sagemaker-mlflow", "azureml": "azureml-mlflow"}
log = logging.getLogger(__name__)


class Experiment:
    """The job's experiment at one tracker. MLflow is imported, and the tracker is met, when something is first sent."""

    def __init__(self, uri: str, settings: Tracking, storage: Location) -> None:
        self.uri = uri
        self.settings = settings
        self.storage = storage
        self.id = ""  # known after `open`
        self.lacking_files: dict[str, tuple[Entry, str]] = {}  # by a folder's id, its entry and its MLflow run's id

    @cached_property
    def client(self) -> "MlflowClient":
        from mlflow import MlflowClient, MlflowException

        if has_server(self.uri):
            try:
                return MlflowClient(self.uri)
            except MlflowException as error:
                if not hasattr(error, "supported_uri_schemes"):  # that error's class differs between releases
                    raise
                scheme = scheme_of(self.uri)
                remedy = f"Install {_PLUGINS[scheme]}" if scheme in _PLUGINS else "A server's URI starts with http://"
                raise JobError(f"it has no plugin for {scheme}: URIs. {remedy}") from None
        from mlflow.store.db import utils

        default_folder = folder_of_database(self.storage)
        if self.uri == database_uri(default_folder):
            create_database(default_folder)
        # MLflow would try for 100 s to open a database that refuses it. The next sync tries again anyway.
        with forced_attribute(utils, "MAX_RETRY_COUNT", 1):
            return MlflowClient(self.uri)

    @cached_property
    def name(self) -> str:
        if scheme_of(self.uri) == "databricks":
            return workspace_path(self.uri, self.settings.experiment)
        return self.settings.experiment

    def as_process_tracker(self) -> AbstractContextManager[None]:
        """Make this tracker the whole process's for the length of a block, for code that ignores its client's."""
        from mlflow.tracking._tracking_service import utils

        return forced_attribute(utils, "_tracking_uri", self.uri)

    def open(self) -> None:
        """Find the experiment, or create it.

        A deleted experiment keeps its name and takes no runs, so `NAME (2)` succeeds it. Restoring it instead would
        bring back all the runs that its owner has deleted.
        """
        successors = (f"{self.name} ({number})" for number in itertools.count(2))
        for name in itertools.chain([self.name], successors):
            found = self.client.get_experiment_by_name(name)
            if found is None or found.lifecycle_stage != "deleted":
                break
        earlier_id = self.id
        if found:
            self.id = found.experiment_id
        else:
            self.id = self.client.create_experiment(name, choose_artifact_root(self.uri, self.storage))
        if name != self.name and self.id != earlier_id:
            log.warning(
                "MLflow's experiment %r is deleted, so this goes to %r. Restore it, or set tracking.experiment.",
                self.name,
                name,
            )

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
        has_changed = status != mlflow_run.info.status or has_new_epochs or new_metrics or has_new_precision
        if status == "RUNNING":
            self.client.update_run(run_id, status)
            return run_id
        if LACKS_FILES_TAG in logged.tags:
            self.lacking_files[entry.record["id"]] = (entry, run_id)
        elif has_changed:
            self._send_or_postpone_files(entry, run_id)
        if has_changed:
            self.client.set_terminated(run_id, status)
        return run_id

    def send_postponed_files(self) -> None:
        """Send the files that `send` could not, or raise what keeps them from the artifact store."""
        for folder_id, (entry, run_id) in list(self.lacking_files.items()):
            self._send_files(entry, run_id)
            self.client.delete_tag(run_id, LACKS_FILES_TAG)
            del self.lacking_files[folder_id]

    def send_model(self, run: Run, run_id: str) -> str:
        """Log the run's model unless it is there, and return its URI. More trials, or a new precision, give another."""
        from mlflow.entities import RunTag

        self.send_postponed_files()  # a store that refuses those would leave an empty model behind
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

    def _send_or_postpone_files(self, entry: Entry, run_id: str) -> None:
        """The artifact store can fail while the tracker works. That must leave no run, or other trial, `RUNNING`."""
        if not self.lacking_files:  # else each trial of a study would wait for the same failure
            with suppress(Exception):  # `send_postponed_files` reports it
                self._send_files(entry, run_id)
                return
        self.client.set_tag(run_id, LACKS_FILES_TAG, "true", synchronous=True)
        self.lacking_files[entry.record["id"]] = (entry, run_id)

    def _send_files(self, entry: Entry, run_id: str) -> None:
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
