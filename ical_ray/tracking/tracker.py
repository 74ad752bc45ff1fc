"""Which MLflow tracker a job logs to, and what happens when it fails: a warning, and another attempt later."""

import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from ical_ray.config.job import Tracking
from ical_ray.config.keys import Keys, section, without_none
from ical_ray.config.registration import RegistryName
from ical_ray.credentials import remember_secrets, scrub, scrub_uri
from ical_ray.environment import default_variables, location_in
from ical_ray.errors import JobError
from ical_ray.io.paths import Location, locate
from ical_ray.runs.folder import Run
from ical_ray.runs.records import Registered
from ical_ray.tracking import database
from ical_ray.tracking.experiment import Experiment
from ical_ray.tracking.reach import check_reachable
from ical_ray.tracking.registry import register_model
from ical_ray.tracking.uri import needs_plugin

SECONDS_AFTER_A_FAILURE = 15
MOST_CHARACTERS_OF_A_CAUSE = 200
# MLflow's own defaults send telemetry, and wait four minutes for a server that is down.
MLFLOW_VARIABLES = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "10",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
}
# The last sync sends files, and a server answers only once it has passed a file on to its store.
_VARIABLES_OF_THE_LAST_SYNC = MLFLOW_VARIABLES | {"MLFLOW_HTTP_REQUEST_TIMEOUT": "120"}
log = logging.getLogger(__name__)


class Tracker(ABC):
    """A subclass says what to send. A status is MLflow's: `RUNNING`, `FINISHED`, `FAILED` or `KILLED`."""

    def __init__(self, keys: Keys) -> None:
        self.keys = without_none(keys)
        self.storage = keys["storage"]
        settings = Tracking.model_validate(section(keys, "tracking"))
        storage = locate(self.storage)
        self.uri = settings.uri or location_in("MLFLOW_TRACKING_URI") or self._default_uri(storage)
        remember_secrets(self.uri)
        self.experiment = Experiment(self.uri, settings, storage)
        self.failed_at: float | None = None  # None again once a sync has succeeded
        self.is_reachable = False
        self.model_uri: str | None = None  # known after a `sync` that finishes a run with a model

    @abstractmethod
    def update(self, status: str) -> str:
        """Send each entry, and return the id of the main one's MLflow run."""

    def sync(self, status: str) -> str | None:
        """Send what MLflow lacks, and set the run's status. Return the run's id, or None if the tracker failed."""
        is_last = status != "RUNNING"
        has_just_failed = self.failed_at and time.monotonic() < self.failed_at + SECONDS_AFTER_A_FAILURE
        if has_just_failed and not is_last:
            return None
        variables = _VARIABLES_OF_THE_LAST_SYNC if is_last else MLFLOW_VARIABLES
        with default_variables(**variables):
            run_id = self._attempt(lambda: self._send_all(status), is_last)
        if run_id and self.failed_at:
            log.info("MLflow is back, and has what it missed")
            self.failed_at = None
        return run_id

    def register(self, run: Run, target: RegistryName | None) -> Registered | None:
        """Register the model that the last `sync` logged. Return None if there is no target, or MLflow failed."""
        if target is None or self.model_uri is None:
            return None
        try:
            with default_variables(**_VARIABLES_OF_THE_LAST_SYNC), self._for_plugins():
                return register_model(self.experiment, run, self.model_uri, target)
        except Exception as error:
            self._warn(error, f"To register the model later, repeat the command with name={self.keys['name']}")
            return None

    def check(self) -> None:
        """Warn if the tracker does not answer, and send nothing."""
        self._attempt(lambda: None, is_last=False)

    def _default_uri(self, storage: Location) -> str:
        """Return the URI of the storage's SQLite database."""
        local_folder = database.folder_of_database(storage)
        if storage.local is None:
            log.warning(
                "SQLite cannot live on %s, so MLflow's records stay in %s. Set tracking.uri to share them.",
                scrub_uri(self.storage),
                local_folder,
            )
        return database.database_uri(local_folder)

    def _send_all(self, status: str) -> str:
        with self._for_plugins():
            self.experiment.open()  # it may have been deleted since the last sync
            run_id = self.update(status)
            self.experiment.send_postponed_files()
        return run_id

    def _for_plugins(self) -> AbstractContextManager[None]:
        """SageMaker's plugin signs its requests for the process's tracker, and fails if that is another."""
        return self.experiment.as_process_tracker() if needs_plugin(self.uri) else nullcontext()

    def _attempt(self, send: Callable[[], str | None], is_last: bool) -> str | None:
        """Return what `send` returns, or None if anything goes wrong."""
        was_reachable = self.is_reachable
        self.is_reachable = False
        try:
            check_reachable(self.uri, was_reachable)
            self.is_reachable = True
            return send()
        except Exception as error:
            if is_last:
                self._warn(error, f"To deliver the run later, repeat the command with name={self.keys['name']}")
            elif not self.failed_at:
                self._warn(error, "Training goes on.")
            self.failed_at = time.monotonic()
            return None

    def _warn(self, error: Exception, outlook: str) -> None:
        log.warning("MLflow at %s failed (%s). %s", scrub_uri(self.uri), _cause_of(error), outlook)


def _cause_of(error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError):  # a database's driver, or the client of an artifact store
        return f"it needs the module {error.name}. Install that"
    first_line = scrub(str(error)).strip().partition("\n")[0]
    return first_line if isinstance(error, JobError) else first_line[:MOST_CHARACTERS_OF_A_CAUSE]
