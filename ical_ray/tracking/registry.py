"""MLflow's model registry: one version for each of a run's models, and the alias that points at one."""

import logging
from typing import TYPE_CHECKING

from ical_ray.config.registration import RegistryName
from ical_ray.runs import abstention
from ical_ray.runs.folder import Run
from ical_ray.runs.records import Registered
from ical_ray.tracking.experiment import RUN_DIR_TAG, Experiment

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities.model_registry import ModelVersion

log = logging.getLogger(__name__)


def register_model(experiment: Experiment, run: Run, model_uri: str, target: RegistryName) -> Registered:
    """Give the run's logged model a version unless it has one, and point the alias at that."""
    client = experiment.client
    tags = {RUN_DIR_TAG: run.folder.uri}
    precision = run.keys().get(abstention.KEY)
    if precision:
        tags[abstention.KEY] = str(precision)

    aliases = _aliases_of(client, target.name)
    version = _find_version(client, target.name, model_uri)
    if version is None:
        version = _create_version(experiment, target.name, model_uri, tags)
    number = int(version.version)
    for key, value in tags.items():
        if version.tags.get(key) != value:  # the folder has moved, or the version was registered by hand
            client.set_model_version_tag(target.name, str(number), key, value)

    if target.alias and aliases.get(target.alias) != number:
        client.set_registered_model_alias(target.name, target.alias, str(number))
        if target.alias in aliases:
            log.info("%s has moved from version %d to version %d", target, aliases[target.alias], number)
    return Registered(name=target.name, version=number, alias=target.alias)


def _aliases_of(client: "MlflowClient", name: str) -> dict[str, int]:
    """Return the version of each alias of the registered model, which is created if it is missing."""
    from mlflow import MlflowException

    try:
        model = client.get_registered_model(name)
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        model = client.create_registered_model(name)
    return {alias: int(version) for alias, version in model.aliases.items()}


def _find_version(client: "MlflowClient", name: str, model_uri: str) -> "ModelVersion | None":
    """Return the logged model's version, if it has one."""
    page_token = None
    while True:
        page = client.search_model_versions(f"name = '{name}'", page_token=page_token)
        for version in page:
            if version.source == model_uri and version.status == "READY":
                return version
        page_token = page.token
        if not page_token:
            return None


def _create_version(experiment: Experiment, name: str, model_uri: str, tags: dict[str, str]) -> "ModelVersion":
    model = experiment.client.get_logged_model(model_uri.removeprefix("models:/"))
    # A registry without a server looks the model up at the process's tracker, and not at its own client's.
    with experiment.as_process_tracker():
        return experiment.client.create_model_version(
            name, model_uri, model.source_run_id, tags, model_id=model.model_id
        )
