"""What is known of a kind of model from a job's keys alone. It needs no torch, so that `ical inspect` stays quick."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from ical_ray.config.job import Job
from ical_ray.config.keys import Keys
from ical_ray.data.cross_validation import DEFAULT_FOLDS, has_few_rows
from ical_ray.data.dataset import Dataset, Modality
from ical_ray.errors import JobError
from ical_ray.pipelines.candidates import Candidates, training_candidates
from ical_ray.pipelines.model_config import ModelConfig
from ical_ray.tasks.config import TaskName

if TYPE_CHECKING:
    from ical_ray.pipelines.base import Pipeline

# Of `model`: the keys of the layers on frozen features, and of the linear models beside them.
NECK_KEYS = ("standardise", "hidden", "dropout")
ENSEMBLE_KEYS = ("ngrams", "probe", "label_names")


@dataclass(frozen=True)
class InputSurvey:
    """How well a model can read a dataset's inputs."""

    warnings: list[str] = field(default_factory=list)
    vector_coverage: dict[str, float] | None = None


class PipelineSpec(ABC):
    """An entry of the registry: which jobs a pipeline takes, their defaults, and the keys that it refuses.

    `given` holds the user's keys over whatever defaults have been settled so far.
    """

    modality: ClassVar[Modality]
    tasks: ClassVar[tuple[TaskName, ...]] = ("single-label", "multi-label")
    config_type: ClassVar[type[ModelConfig]]
    sections: ClassVar[dict[str, str]] = {}  # of the job that only this pipeline reads, and the data that each is for

    @abstractmethod
    def pipeline_type(self) -> "type[Pipeline]":
        """Import the pipeline, and with it torch."""

    def takes_model(self, name: str) -> bool:
        """Whether this pipeline is the one for `model.name`, given that the data suits it."""
        return True

    @abstractmethod
    def default_model(self, given: Keys) -> str | None:
        """Return the model for a job that names none, or None to leave the job to another pipeline."""

    def model_for_data(self, given: Keys, dataset: Dataset) -> str | None:
        """Return a model that suits these inputs better than `default_model` does, if there is one."""
        return None

    def data_defaults(self, given: Keys, dataset: Dataset) -> Keys:
        """Return the defaults that depend on the data. More heads on cached features cost little."""
        if given["model.freeze"] and not has_first_defaults(given) and has_few_rows(dataset):
            return {"train.folds": DEFAULT_FOLDS}
        return {}

    @abstractmethod
    def model_defaults(self, given: Keys, is_default_model: bool) -> Keys:
        """Return `model.freeze`, and any other default that the model's name settles."""

    @abstractmethod
    def training_defaults(self, given: Keys) -> Keys:
        """Return the defaults of `train.*`."""

    @abstractmethod
    def check(self, job: Job) -> None:
        """Refuse the keys that this pipeline cannot honour."""

    def idle_keys(self, job: Job, classes_compete: bool) -> set[str]:
        """Return the keys that change nothing in this job. They are allowed, so that arms can share them."""
        if job.model.freeze:
            return {"train.conv_rate_factor", "train.fc_rate_factor", "train.encoder_rate_factor"}
        return set()

    def candidates(self, job: Job) -> Candidates:
        """Return what a search without a space file tries in place of this job."""
        return training_candidates(job)

    def describe(self, keys: Keys) -> str | None:
        """Return what a whole job's model does beyond what its name says, for the terminal and the report."""
        return None

    def survey(self, keys: Keys, dataset: Dataset, train_rows: np.ndarray) -> InputSurvey:
        """Find what the job's model would make of the inputs, without building it."""
        return InputSurvey()


def has_first_defaults(given: Keys) -> bool:
    """Whether these are the keys of a job or study of format 1.

    A study stores only the keys that it was given, and must go on with the defaults that its first trials had.
    """
    return given.get("data.rules_version") == 1


def refuse_image_keys(job: Job) -> None:
    train = job.train
    if train.augment != "none" or train.compile or train.conv_rate_factor or train.fc_rate_factor:
        raise JobError(
            "train.augment, train.compile, train.conv_rate_factor and train.fc_rate_factor are for images. "
            "Leave them out."
        )


def refuse_encoder_keys(job: Job) -> None:
    if job.train.encoder_rate_factor:
        raise JobError(f"train.encoder_rate_factor is for hf: encoders, not {job.model.name}. Leave it out.")
    for key in ENSEMBLE_KEYS:
        if getattr(job.model, key):
            raise JobError(f"model.{key} is for frozen hf: encoders, not {job.model.name}. Leave it out.")


def check_frozen(job: Job, is_pretrained: bool) -> None:
    """Refuse `model.freeze` without pretrained weights, or beside keys that act on a backbone in training."""
    if not job.model.freeze:
        for key in (*NECK_KEYS, *ENSEMBLE_KEYS):
            if getattr(job.model, key):
                raise JobError(
                    f"model.{key} is for a backbone with model.freeze=true. Leave it out. "
                    "A backbone's own settings are under model.args."
                )
        return
    if not is_pretrained:
        raise JobError("model.freeze needs a pretrained backbone of hf:, timm: or torchvision:.")
    if job.train.augment != "none" or job.train.compile or job.train.precision == "bfloat16":
        raise JobError(
            "model.freeze computes each row's features once, in float32, so train.augment, train.compile and "
            "train.precision have nothing to act on. Leave them out, or set model.freeze=false."
        )
