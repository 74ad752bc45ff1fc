"""Chooses the pipeline, from a job or from `model.json`. A new kind of model adds its spec to `SPECS`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ical_ray.config.keys import Keys
from ical_ray.data.dataset import Dataset
from ical_ray.errors import JobError
from ical_ray.pipelines.hcp.spec import HcpSpec
from ical_ray.pipelines.images.spec import ImageSpec
from ical_ray.pipelines.model_config import ModelConfig
from ical_ray.pipelines.spec import PipelineSpec, has_first_defaults
from ical_ray.pipelines.text_encoder.spec import TextEncoderSpec
from ical_ray.pipelines.words.spec import WordsSpec

if TYPE_CHECKING:
    from ical_ray.pipelines.base import Pipeline

# The first that fits is taken.
SPECS: tuple[PipelineSpec, ...] = (TextEncoderSpec(), WordsSpec(), ImageSpec(), HcpSpec())


def choose_model(given: Keys, modality: str, task: str) -> tuple[PipelineSpec, Keys]:
    """Return the spec for a job on such data, and the job's keys over the defaults that its model settles."""
    name = given.get("model.name")
    if name is None:
        name = next(filter(None, (spec.default_model(given) for spec in _suited_to(modality, task))))
    spec = _spec_for(name, modality, task)
    _refuse_other_pipelines_keys(given, spec)
    keys = {"model.name": name} | given
    return spec, spec.model_defaults(keys, is_default_model="model.name" not in given) | keys


class DataDefaults:
    """Finds the defaults that depend on one dataset. Choosing a model for it may read its inputs, and is done once."""

    def __init__(self, dataset: Dataset, task: str) -> None:
        self.dataset = dataset
        self.task = task
        self._models: dict[str, str | None] = {}  # by the default that each replaces

    def under(self, given: Keys) -> Keys:
        """Return the given keys over the columns that were inferred, and over those defaults."""
        keys = {**self.dataset.inferred_keys, **given}
        spec, settled = choose_model(keys, self.dataset.modality, self.task)
        if "model.name" not in given and not has_first_defaults(given):
            default = settled["model.name"]
            if default not in self._models:
                self._models[default] = spec.model_for_data(settled, self.dataset)
            if self._models[default]:
                keys["model.name"] = self._models[default]
                spec, settled = choose_model(keys, self.dataset.modality, self.task)
        return spec.data_defaults(settled, self.dataset) | keys


def spec_of(config: ModelConfig) -> PipelineSpec:
    return _spec_for(config.backbone, config.inputs.modality, config.task)


def parse_model_config(document: Mapping[str, Any]) -> ModelConfig:
    """Return the content of `model.json` as its pipeline's type."""
    spec = _spec_for(document["backbone"], document["inputs"]["modality"], document["task"])
    return spec.config_type.model_validate(document)


def pipeline_of(config: ModelConfig, files: Mapping[str, bytes] | None = None) -> "Pipeline":
    """Return the pipeline of a model that is stored, or that the driver has sent to a worker."""
    return spec_of(config).pipeline_type()(config, files or {})


def _suited_to(modality: str, task: str) -> list[PipelineSpec]:
    return [spec for spec in SPECS if spec.modality == modality and task in spec.tasks]


def _spec_for(model: str, modality: str, task: str) -> PipelineSpec:
    return next(spec for spec in _suited_to(modality, task) if spec.takes_model(model))


def _refuse_other_pipelines_keys(given: Keys, chosen: PipelineSpec) -> None:
    purposes = {name: purpose for spec in SPECS if spec is not chosen for name, purpose in spec.sections.items()}
    for key in given:
        section = key.partition(".")[0]
        if section in purposes:
            raise JobError(f"{key} is for {purposes[section]}. Leave it out.")
