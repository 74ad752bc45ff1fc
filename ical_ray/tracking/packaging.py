"""A run's model as an MLflow model: its files, this package, a signature and pins. None of it is a pickle."""

import tempfile
import warnings
from importlib.metadata import packages_distributions, version
from pathlib import Path
from typing import Any

import pyarrow as pa

from ical_ray.factories import imports_in, is_own
from ical_ray.io.paths import locate
from ical_ray.pipelines.model_config import ModelConfig
from ical_ray.pipelines.registry import pipeline_of
from ical_ray.runs.decisions import schema_of
from ical_ray.runs.folder import Run

# What `served.py` imports. A pipeline adds its own.
_ALWAYS = ("mlflow", "numpy", "pillow", "pyarrow", "pydantic", "pyyaml", "regex", "safetensors", "scipy", "torch")


def save_model(run: Run, path: Path, run_id: str, model_id: str) -> None:
    from mlflow import pyfunc
    from mlflow.models import Model

    model_config = run.model_config()
    with tempfile.TemporaryDirectory(prefix="ical-") as scratch, warnings.catch_warnings():
        # An example would put one of the user's rows in the tracker, and have the model loaded to try it.
        warnings.filterwarnings("ignore", ".*input example was not provided")
        locate(f"{scratch}/run").write_all(run.model_files())
        pyfunc.save_model(
            str(path),
            loader_module="ical_ray.tracking.served",
            data_path=f"{scratch}/run",
            code_paths=[str(Path(__file__).parents[1])],
            mlflow_model=Model(run_id=run_id, model_id=model_id),
            signature=_signature(model_config),
            pip_requirements=pins(model_config),
        )


def pins(model_config: ModelConfig) -> list[str]:
    """The versions that are installed. A local part such as `+cpu` is on no index."""
    names = {*_ALWAYS, *pipeline_of(model_config).requirements()}
    if is_own(model_config.backbone):
        modules = [
            model_config.backbone.split(":")[1],
            *(n for own in model_config.code.items() for n in imports_in(*own)),
        ]
        carried = {"ical_ray", *(path.removesuffix(".py").partition("/")[0] for path in model_config.code)}
        providers = packages_distributions()
        for module in {module.partition(".")[0] for module in modules} - carried:
            names.update(name.lower() for name in providers.get(module, ()))
    return [f"{name}=={version(name).partition('+')[0]}" for name in sorted(names)]


def _signature(model_config: ModelConfig) -> Any:
    from mlflow.models import ModelSignature
    from mlflow.types.schema import Array, ColSpec, DataType, Schema

    def type_of(kind: pa.DataType) -> Any:
        plain = {pa.string(): DataType.string, pa.float64(): DataType.double, pa.int64(): DataType.long}
        return plain.get(kind) or Array(type_of(kind.value_type))

    modality = model_config.inputs.modality
    inputs = [ColSpec(DataType.string if modality == "text" else DataType.binary, modality)]
    return ModelSignature(
        Schema([*inputs]), Schema([ColSpec(type_of(c.type), c.name) for c in schema_of(model_config)])
    )
