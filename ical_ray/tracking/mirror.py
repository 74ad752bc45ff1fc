"""Brings MLflow up to date with a run folder. It is safe to repeat, and never fails the run."""

import logging
import os
import re
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ical_ray.config.job import Job
from ical_ray.config.keys import keys_of, without_credentials
from ical_ray.credentials import scrub
from ical_ray.environment import cache_dir, default_variables
from ical_ray.runs.folder import FILES, Run
from ical_ray.runs.storage import Folder

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run as TrackedRun

RUN_TAG = "ical.run"  # the id in run.json, by which a later command finds the same MLflow run
MAX_VALUE_CHARACTERS = 5000
SECONDS_AFTER_A_FAILURE = 300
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
log = logging.getLogger(__name__)


class Mirror:
    def __init__(self, job: Job, run: Run) -> None:
        self.job, self.run = job, run
        self.home = Folder(job.storage).local or cache_dir()
        self.uri = job.tracking.uri or os.environ.get("MLFLOW_TRACKING_URI") or self._own_database()
        self.quiet_until = 0.0

    def _own_database(self) -> str:
        if Folder(self.job.storage).local is None:
            log.warning(
                "SQLite cannot live on %s, so MLflow's records stay in %s. Set tracking.uri to share them.",
                scrub(self.job.storage),
                self.home,
            )
        return "sqlite:///" + str(self.home / "mlflow.db").replace("%", "%25").replace("?", "%3F")

    def sync(self, status: str) -> str | None:
        """Send what MLflow lacks, and set the run's status. Returns its id, or None if the tracker failed."""
        if status == "RUNNING" and time.monotonic() < self.quiet_until:
            return None
        try:
            with default_variables(**SETTINGS):
                return self._sync(status)
        except Exception as error:
            cause = scrub(str(error).strip().partition("\n")[0])[:200]
            remedy = f"To deliver the run later, repeat the command with name={self.job.name}"
            outlook = "Training goes on." if status == "RUNNING" else remedy
            log.warning("MLflow at %s failed (%s). %s", scrub(self.uri), cause, outlook)
            self.quiet_until = time.monotonic() + SECONDS_AFTER_A_FAILURE
            return None

    def _sync(self, status: str) -> str:
        from mlflow import MlflowClient
        from mlflow.entities import Metric, Param, RunTag

        client, record = MlflowClient(self.uri), self.run.record()
        tracked = self._find_or_create(client, record["id"])
        run_id, known = tracked.info.run_id, tracked.data.params

        keys = {_name(key): _value(value) for key, value in without_credentials(keys_of(self.job)).items()}
        keys = {key: value for key, value in keys.items() if not key.startswith("tracking.")}
        keys |= {
            f"data.{name}": _value(value)
            for name, value in record["data"].items()
            if name.endswith("fingerprint") and value
        }
        tags = {_name(name): _value(value) for name, value in self.job.tracking.tags.items()}
        tags |= {f"version.{name}": number for name, number in record["versions"].items()}
        tags["ical.run_dir"] = _value(self.run.folder)
        # A parameter cannot change. What a resumed run may change is also kept as a tag, which can.
        tags |= {
            f"latest.{key}": value
            for key, value in keys.items()
            if key in known and (known[key] != value or f"latest.{key}" in tracked.data.tags)
        }

        logged = {metric.step for metric in client.get_metric_history(run_id, "loss")}
        now = int(time.time() * 1000)
        client.log_batch(
            run_id,
            metrics=[Metric(name, value, now, step) for name, value, step in self._metrics(logged, tracked)],
            params=[Param(key, value) for key, value in keys.items() if key not in known],
            tags=[RunTag(key, value) for key, value in tags.items()],
            synchronous=True,
        )
        if status == "RUNNING":
            client.update_run(run_id, status)
        elif (status, tracked.info.status) != ("FINISHED", "FINISHED"):
            self._send_files(client, run_id)
            client.set_terminated(run_id, status)
        return run_id

    def _find_or_create(self, client: "MlflowClient", identity: str) -> "TrackedRun":
        name = self.job.tracking.experiment
        if experiment := client.get_experiment_by_name(name):
            experiment_id = experiment.experiment_id
        else:
            # Without a server, MLflow would put files under the current directory.
            served = self.uri.startswith(("http", "databricks"))
            experiment_id = client.create_experiment(name, None if served else (self.home / ".mlflow-files").as_uri())
        found = client.search_runs([experiment_id], f"tags.`{RUN_TAG}` = '{identity}'", max_results=1)
        return found[0] if found else client.create_run(experiment_id, tags={RUN_TAG: identity}, run_name=self.job.name)

    def _metrics(self, logged_epochs: set[int], tracked: "TrackedRun") -> Iterator[tuple[str, float, int]]:
        for record in self.run.history():
            if record["epoch"] not in logged_epochs:
                yield from (
                    (name, value, record["epoch"])
                    for name, value in record.items()
                    if name not in ("epoch", "val_rows")
                )
        if not self.run.finished:
            return
        result = self.run.result()
        # Names that the epochs use too get a prefix: these describe the epoch that was kept, not the last one.
        final = {
            name if name.startswith("test_") else f"best_{name}": value for name, value in result["metrics"].items()
        }
        final["best_epoch"] = result["best_epoch"]
        final |= {
            f"vector_coverage/{name}": share
            for name, share in (self.run.record()["data"]["vector_coverage"] or {}).items()
        }
        # The class's number keeps apart names that differ only in characters that MLflow refuses.
        final |= {
            _name(f"test_recall/{number} {name.replace('/', '_')}"): scores["recall"]
            for number, (name, scores) in enumerate(result["classes"].items())
        }
        yield from (
            (name, value, 0) for name, value in final.items() if value is not None and name not in tracked.data.metrics
        )

    def _send_files(self, client: "MlflowClient", run_id: str) -> None:
        with tempfile.TemporaryDirectory() as staging:
            for name in set(self.run.folder.names()) & set(FILES):
                Path(staging, name).write_bytes(self.run.folder.read(name))
            client.log_artifacts(run_id, staging)


def _name(text: str) -> str:
    """MLflow takes only some characters in a name, and none that could be read as a path out of its folder."""
    return re.sub(r"[^\w./ -]|^[./]|(?<=[./])[./]|[./]$", "_", text[:200])


def _value(value: Any) -> str:
    return str(value)[:MAX_VALUE_CHARACTERS]
