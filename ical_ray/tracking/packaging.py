"""A run's model as an MLflow model: its files, this package, a signature and pins. None of it is a pickle."""

import tempfile
import warnings
from dataclasses import asdict
from importlib.metadata import packages_distributions, version
from pathlib import Path

from ical_ray.environment import forced_attribute
from ical_ray.factories import imports_in, is_own
from ical_ray.io.paths import locate
from ical_ray.pipelines.model_config import ModelConfig
from ical_ray.pipelines.registry import pipeline_of
from ical_ray.runs.abstention import acceptance_rule
from ical_ray.runs.decisions import schema_of
from ical_ray.runs.folder import Run
from ical_ray.tracking.served import RULE
from ical_ray.tracking.signature import model_signature

# What `served.py` imports. A pipeline adds its own.
_PACKAGES = ("mlflow", "numpy", "pillow", "pyarrow", "pydantic", "pyyaml", "regex", "safetensors", "scipy", "torch")


def save_model(run: Run, path: Path, run_id: str, model_id: str) -> None:
    """Write the run's model to a folder, as an MLflow model that has these ids."""
    from mlflow import pyfunc
    from mlflow.models import Model
    from mlflow.utils import environment

    config = run.model_config()
    rule = acceptance_rule(run)
    # The pins are the installed versions, so MLflow need not spend a third of a second on comparing the two.
    unchecked = forced_attribute(environment, "warn_dependency_requirement_mismatches", lambda pins: None)
    with tempfile.TemporaryDirectory(prefix="ical-") as scratch, warnings.catch_warnings(), unchecked:
        # An example would put one of the user's rows in the tracker, and have the model loaded to try it.
        warnings.filterwarnings("ignore", ".*input example was not provided")
        locate(f"{scratch}/run").write_all(run.model_files())
        if rule:
            locate(f"{scratch}/run/{RULE}").write_json(asdict(rule))
        pyfunc.save_model(
            str(path),
            loader_module="ical_ray.tracking.served",
            data_path=f"{scratch}/run",
            code_paths=[str(Path(__file__).parents[1])],
            mlflow_model=Model(run_id=run_id, model_id=model_id),
            signature=model_signature(config, schema_of(config, run.has_reference, abstains=bool(rule))),
            pip_requirements=pinned_requirements(config),
        )


def pinned_requirements(config: ModelConfig) -> list[str]:
    """Return the packages that the model needs, each at the version that is installed."""
    names = {*_PACKAGES, *pipeline_of(config).requirements()}
    if is_own(config.backbone):
        names |= _packages_of_users_code(config)
    return [pinned(name) for name in sorted(names)]


def pinned(package: str) -> str:
    """Return a requirement for the installed version, without a local part such as `+cpu`, which is on no index."""
    return f"{package}=={version(package).partition('+')[0]}"


def _packages_of_users_code(config: ModelConfig) -> set[str]:
    """Return the installed packages that a `py:` backbone comes from or imports."""
    modules = [config.backbone.split(":")[1]]
    for path, source in config.code.items():
        modules += imports_in(path, source)
    imported = {module.partition(".")[0] for module in modules}
    stored = {path.removesuffix(".py").partition("/")[0] for path in config.code}
    external = imported - stored - {"ical_ray"}
    packages_by_module = packages_distributions()
    return {name.lower() for module in external for name in packages_by_module.get(module, ())}
