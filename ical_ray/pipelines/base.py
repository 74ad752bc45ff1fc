"""A pipeline knows one kind of model from raw input to prediction: its network, preprocessing, stages and needs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn

from ical_ray.config.job import Job
from ical_ray.data.dataset import Dataset
from ical_ray.errors import JobError
from ical_ray.factories import make_importable
from ical_ray.models.classifier import Backbone, CachedFeatures, Classifier, Head
from ical_ray.models.familiarity import embed, embedding_width
from ical_ray.models.neck import Neck
from ical_ray.models.pretrained import Pretrained
from ical_ray.models.registry import factory_of, known_names
from ical_ray.pipelines.export_plan import Answers, ExportPlan
from ical_ray.pipelines.features import FeatureExtractor, feature_statistics, find_live_features, mask_dead_features
from ical_ray.pipelines.model_config import ModelConfig
from ical_ray.pipelines.outputs import ModelOutputs
from ical_ray.pipelines.pretrained import Downloads
from ical_ray.pipelines.steps import Step
from ical_ray.pipelines.threads import map_in_threads
from ical_ray.pipelines.train_data import TrainData, Weights, WordVectors
from ical_ray.pipelines.views import StageViews, View, gather_inputs, make_view
from ical_ray.training.devices import scoring
from ical_ray.training.group import Group
from ical_ray.training.loader import logits_of
from ical_ray.training.seeds import derive

Config = TypeVar("Config", bound=ModelConfig)


@dataclass(frozen=True, eq=False)
class Pipeline(ABC, Generic[Config]):
    """The driver makes one with `for_job`, and preprocesses with it. Workers and predictors need only `config`."""

    # The columns that `predict` gives beside the task's.
    output_fields: ClassVar[Sequence[pa.Field]] = ()
    decodes: ClassVar[bool] = False  # whether `decode` has work to do

    config: Config
    files: Mapping[str, bytes] = field(default_factory=dict)  # that the model needs beside its weights, by name
    # Known only to a pipeline that was made for a job:
    width: int = 0  # of the features
    pretrained: Pretrained | None = None

    # Making it

    @classmethod
    @abstractmethod
    def for_job(cls, job: Job, dataset: Dataset, fields: dict[str, Any], downloads: Downloads) -> Self:
        """Return the job's pipeline, as far as it is known before preprocessing. It refuses settings that do not fit.

        `fields` holds the fields of `ModelConfig` that every pipeline fills alike.
        """

    def try_backbone(self) -> Backbone:
        """Build the backbone, or refuse the job's `model.args`."""
        try:
            return self.build().backbone
        except (ValueError, RuntimeError, AssertionError) as error:  # timm asserts its input sizes
            raise JobError(f"model.args do not suit {self.config.backbone}: {error}") from None

    @property
    def weights(self) -> Weights | None:
        return self.pretrained.weights if self.pretrained else None

    def fingerprints(self) -> dict[str, str]:
        """Return the fingerprints of what the model starts from, by their keys in `run.json`."""
        return {"weights_fingerprint": self.pretrained.fingerprint} if self.pretrained else {}

    def input_warnings(self, job: Job, dataset: Dataset, train_rows: np.ndarray) -> list[str]:
        """Return warnings about what the model will miss of a job's inputs."""
        return []

    def evaluation_warnings(self, dataset: Dataset, rows: np.ndarray) -> list[str]:
        """Return warnings about what the trained model misses of these rows."""
        return []

    def requirements(self) -> set[str]:
        """Return the packages that prediction needs, beyond those that every model does."""
        return set()

    # The network

    @classmethod
    def known_models(cls, like: str, modality: str) -> list[str]:
        """Return the names among which a `model.name` like this one must be."""
        return known_names(like, modality)

    @classmethod
    def backbone_factory(cls, name: str, modality: str) -> Callable[..., Backbone]:
        """Return what builds the backbone from `backbone_argument` and `model.args`."""
        return factory_of(name, modality)

    @abstractmethod
    def backbone_argument(self, word_vectors: WordVectors | None) -> Any:
        """Return the first argument of the backbone's factory, which describes its inputs."""

    def make_classifier(self, backbone: Backbone, head: Head) -> Classifier:
        return Classifier(backbone, head, self.config.adapter, log_odds=self.config.classes_compete)

    def build(
        self,
        seed: int = 0,
        weights: Weights | None = None,
        word_vectors: WordVectors | None = None,
        cached_width: int | None = None,
    ) -> Classifier:
        """Return a model with its starting weights. The caller's random generator is left as it was.

        With `cached_width`, its inputs are a frozen backbone's features, and that backbone is not built.
        """
        config = self.config
        make_importable(config.code)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(derive(seed, "weights"))
            if cached_width:
                backbone: Backbone = CachedFeatures(cached_width)
            else:
                factory = self.backbone_factory(config.backbone, config.inputs.modality)
                backbone = factory(self.backbone_argument(word_vectors), **config.args)
            head = Head(config.hidden or backbone.width, len(config.classes), config.head, config.head_scale)
            model = self.make_classifier(backbone, head)
            if config.standardise or config.hidden or config.dropout:
                model.neck = Neck(backbone.width, config.standardise, config.hidden, config.dropout)
        if weights and not cached_width:
            backbone.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
        return model

    # Preprocessing

    @abstractmethod
    def encode(self, inputs: Sequence[Any]) -> np.ndarray:
        """Return raw texts or images as the network takes them."""

    @abstractmethod
    def steps(self, job: Job, streamed: bool) -> list[Step]:
        """Return the steps that preprocess the job's dataset, in their order."""

    def feature_step(self, job: Job) -> Step:
        """Return the step that caches a frozen backbone's features."""
        assert self.pretrained
        return Step(
            name="features",
            settings=[self.network_settings(), self.pretrained.fingerprint],
            message="Computing features",
            transform=FeatureExtractor(self, job.scaling.scoring_batch_size),
            dtype="float32",
            row_shape=(self.width,),
            max_block_rows=512,
            runs_model=True,
            reuses_rows=True,
        )

    def network_settings(self) -> dict[str, Any]:
        """Return all that a frozen backbone's features depend on, beside its weights and the inputs."""
        return self.config.model_dump(include={"backbone", "args", "inputs"})

    def features_of(self, model: Classifier, block: pa.Table, device: str) -> Tensor:
        """Return a frozen backbone's features of a block's rows. Several threads may call this with one model."""
        raise NotImplementedError

    def fit_preprocessing(self, job: Job, dataset: Dataset, data: TrainData, lexicon: list[str]) -> TrainData:
        """Return the data with what is learnt from its training rows, such as a vocabulary."""
        if self.config.standardise:
            mean, std = feature_statistics(data)
            data = replace(data, fitted={"neck.scaler.mean": mean, "neck.scaler.std": std})
        if job.model.freeze and not self.config.hidden:
            data = replace(data, is_alive=find_live_features(data))
        return data

    # Training

    def is_small(self, job: Job) -> bool:
        """Whether the job is known to leave most of a GPU idle, so that several trials can share one."""
        return job.model.freeze

    def is_cheap_per_row(self, job: Job, dataset: Dataset) -> bool:
        """Whether a row costs a CPU so little that, at usual batch sizes, a step is mostly the update."""
        return job.model.freeze

    def initial_model(self, job: Job, data: TrainData, group: Group) -> Classifier:
        """Return the model as training begins. A frozen backbone is no part of it."""
        cached_width = data.arrays["inputs"].shape[-1] if job.model.freeze else None
        model = self.build(job.train.seed, data.weights, data.word_vectors, cached_width)
        model.set_scoring_rows(job.scaling.scoring_batch_size)
        for name, array in data.fitted.items():
            model.get_buffer(name).copy_(torch.tensor(array))
        if data.is_alive is not None and not data.is_alive.all():
            mask_dead_features(model.head, data.is_alive, group.device)
        return model

    def augmentation(self, job: Job) -> nn.Module | None:
        return None

    def learning_rate_factors(self, job: Job, backbone: Backbone) -> dict[Tensor, float]:
        """Return the share of the learning rate for each parameter that does not get all of it."""
        return {}

    def view(self, data: TrainData) -> View:
        """Return the view of the preprocessed rows that the model trains on, and is scored on."""
        return make_view(data, gather_inputs, ["inputs"])

    def stages(self, job: Job, data: TrainData) -> list[StageViews]:
        view = self.view(data)
        return [StageViews(name=None, training=view, validation=view)]

    def score(self, job: Job, model: Classifier, data: TrainData, rows: np.ndarray, group: Group) -> ModelOutputs:
        """Run the trained model on held-out rows, as it will be run on new inputs."""
        inputs = self.view(data)(rows)
        return ModelOutputs(logits_of(model, inputs, len(self.config.classes), group).numpy())

    def reference_view(self, job: Job, data: TrainData) -> View:
        """Return the view from which the model makes the same embeddings as `predict` does from raw inputs."""
        return self.view(data)

    def state_to_store(self, job: Job, model: Classifier, data: TrainData) -> dict[str, Tensor]:
        """Return the whole model's weights. A frozen backbone's are stored as they were downloaded."""
        frozen = data.weights if job.model.freeze and data.weights else {}
        return {f"backbone.{name}": torch.tensor(array) for name, array in frozen.items()} | model.state_dict()

    # Prediction

    @property
    def rows_for_ray(self) -> int | None:
        """The input rows from which `predict` is quicker on Ray Data than in one process, if it ever is."""
        return None

    def has_its_files(self) -> bool:
        """Whether `files` are those that the model was trained with."""
        return True

    def decode(self, item: Any) -> Any:
        """Do the part of one input's prediction that needs no network, so that CPUs can do it ahead of a GPU."""
        return item

    def predict(self, model: Classifier, inputs: Sequence[Any], threads: int = 1) -> ModelOutputs:
        """Run the whole model on raw inputs, on the model's device. So many threads decode them."""
        if threads == 1 or not self.decodes:
            return self.predict_decoded(model, map(self.decode, inputs), len(inputs))
        with closing(map_in_threads(self.decode, inputs, threads)) as decoded:
            return self.predict_decoded(model, decoded, len(inputs))

    def predict_decoded(self, model: Classifier, decoded: Iterator[Any], count: int) -> ModelOutputs:
        """Run the whole model on what `decode` has made of so many inputs."""
        logits = np.empty((count, len(self.config.classes)), dtype=np.float32)
        embeddings = np.empty((count, embedding_width(model)), dtype=np.float32)
        with scoring(model):
            for start in range(0, count, model.scoring_rows):
                rows = slice(start, start + model.scoring_rows)
                batch = self.collate(list(islice(decoded, model.scoring_rows)))
                scores, features = model.scores_and_features(batch.to(model.head.weight.device))
                logits[rows] = scores.cpu().numpy()
                embeddings[rows] = embed(features).cpu().numpy()
        return ModelOutputs(logits, embeddings=embeddings)

    def collate(self, decoded: list[Any]) -> Any:
        """Return decoded inputs as one batch for the whole model."""
        return self.model_inputs(decoded)

    def model_inputs(self, inputs: Sequence[Any]) -> Any:
        """Return raw inputs as the whole model takes them."""
        return torch.from_numpy(self.encode(inputs))

    # Export

    @abstractmethod
    def export_plan(self, model: Classifier, answers: Answers) -> ExportPlan:
        """Return the trained model as `ical export` takes it, or refuse one that cannot be exported."""
