"""The files that make an exported folder an MLflow model."""

import platform
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import yaml

from ical_ray.pipelines.model_config import ModelConfig
from ical_ray.tracking.packaging import pinned
from ical_ray.tracking.signature import model_signature


def write_mlflow_files(
    folder: Path, code: str, package: str, config: ModelConfig, answers: pa.Schema, requirements: Sequence[str]
) -> None:
    """Write `MLmodel` and its environments, for a package that lies in the folder `code` and has `_load_pyfunc`.

    The environments add MLflow to the pins of `requirements.txt`, which does without it.
    """
    from mlflow import pyfunc
    from mlflow.models import Model

    python = platform.python_version()
    pins = [*requirements, pinned("mlflow")]
    environments = {
        "python_env.yaml": {"python": python, "build_dependencies": ["pip"], "dependencies": pins},
        "conda.yaml": {"channels": ["conda-forge"], "dependencies": [f"python={python}", "pip", {"pip": pins}]},
    }
    for name, environment in environments.items():
        (folder / name).write_text(yaml.safe_dump(environment, sort_keys=False), encoding="utf-8")
    model = Model(signature=model_signature(config, answers))
    pyfunc.add_to_model(model, loader_module=package, code=code, conda_env="conda.yaml", python_env="python_env.yaml")
    model.save(str(folder / "MLmodel"))
