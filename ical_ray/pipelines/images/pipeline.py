"""An image network: trained on decoded pixels, or frozen, with its features cached."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn

from ical_ray.config.job import Job
from ical_ray.data.dataset import Dataset
from ical_ray.models.classifier import Backbone, Classifier
from ical_ray.models.libraries import LibraryBackbone
from ical_ray.models.pixels import Pixels
from ical_ray.models.pooling import last_pooling
from ical_ray.models.pretrained import Pretrained
from ical_ray.pipelines.base import Pipeline
from ical_ray.pipelines.export_plan import Answers, ExportPlan, Graph
from ical_ray.pipelines.images.inputs import choose_decoding, with_input_size
from ical_ray.pipelines.images.runner import ImageRunner
from ical_ray.pipelines.images.spec import DEFAULT_FROM_SCRATCH, ImageConfig, ImageInputs
from ical_ray.pipelines.pretrained import Downloads
from ical_ray.pipelines.probes import probe_images
from ical_ray.pipelines.steps import Array, Step, decoded_inputs, encode_block
from ical_ray.pipelines.train_data import TrainData, WordVectors
from ical_ray.training.augment import Augment

USERS_IMAGE_SHAPE = (32, 32, 3)  # what the built-in networks were designed for
STATISTICS_VALUES = 10_000_000  # how many give the channels' means and deviations
SMALL_NETWORKS = ("small-cnn", "resnet-20")
SMALL_DEPTH = 32
SMALL_BATCH_SIZE = 256
_PACKAGES_OF_LIBRARY = {"timm": {"timm", "torchvision"}, "torchvision": {"torchvision"}}
Config = TypeVar("Config", bound=ImageConfig)


class ImagePipeline(Pipeline[Config]):
    decodes = True

    @classmethod
    def for_job(cls, job: Job, dataset: Dataset, fields: dict[str, Any], downloads: Downloads) -> Self:
        fields = with_input_size(fields, job, dataset)
        config: Any = ImageConfig(**fields, inputs=initial_inputs(job, dataset, mean=0, std=1))
        pipeline = cls(config)
        return pipeline.fitted_to(pipeline.try_backbone(), dataset, downloads)

    def fitted_to(self, backbone: Backbone, dataset: Dataset, downloads: Downloads) -> Self:
        """Return the pipeline with the backbone's width, and a library network's own input size and weights."""
        config: Any = self.config
        if not isinstance(backbone, LibraryBackbone):
            return replace(self, width=backbone.width)
        if not dataset.image_shape:  # a built-in set's small images are stored small, and enlarged by the network
            side = self.input_side(backbone)
            squash = config.inputs.squash or backbone.squashes
            config = config.with_inputs(height=side, width=side, interpolation=backbone.interpolation, squash=squash)
        pretrained = None
        if config.args["pretrained"]:
            pretrained = downloads.network(
                config.backbone,
                lambda: Pretrained.of(backbone.download_weights()),
                DEFAULT_FROM_SCRATCH,
                variant=json.dumps(config.args),
            )
        return replace(self, config=config, width=backbone.width, pretrained=pretrained)

    def input_side(self, backbone: LibraryBackbone) -> int:
        """Return the side to which images are decoded. With `model.centre_crop`, the network cuts out their centre."""
        return backbone.resize

    def requirements(self) -> set[str]:
        library = self.config.backbone.partition(":")[0]
        return {"opencv-contrib-python-headless"} | _PACKAGES_OF_LIBRARY.get(library, set())

    def backbone_argument(self, word_vectors: WordVectors | None) -> Pixels:
        inputs = self.config.inputs
        return Pixels(inputs.height, inputs.width, inputs.mean, inputs.std, inputs.centre_crop)

    def encode(self, inputs: Sequence[Any]) -> np.ndarray:
        return self.config.inputs.encode(inputs)

    def steps(self, job: Job, streamed: bool) -> list[Step]:
        if job.model.freeze:
            return [self.feature_step(job)]
        inputs = self.config.inputs
        step = Step(
            name="pixels",
            settings=[inputs.shape, inputs.interpolation, inputs.squash, asdict(inputs.decoding)],
            message="Decoding",
            transform=partial(encode_block, encode=inputs.encode),
            dtype="uint8",
            row_shape=inputs.shape,
        )
        return [step]

    def feature_step(self, job: Job) -> Step:
        return replace(super().feature_step(job), decode=self.config.pixels_of)

    def features_of(self, model: Classifier, block: pa.Table, device: str) -> Tensor:
        return model.backbone(self.collate(decoded_inputs(block, self.config.pixels_of)).to(device))

    def fit_preprocessing(self, job: Job, dataset: Dataset, data: TrainData, lexicon: list[str]) -> TrainData:
        """Measure each channel's mean and standard deviation."""
        if job.model.freeze:
            return super().fit_preprocessing(job, dataset, data, lexicon)
        mean, std = _channel_statistics(data.arrays["inputs"], data.split.train)
        return replace(data, config=self.config.with_inputs(mean=mean, std=std))

    def is_small(self, job: Job) -> bool:
        is_small_network = job.model.name in SMALL_NETWORKS and job.model.args.get("depth", 0) <= SMALL_DEPTH
        return job.model.freeze or (is_small_network and job.train.batch_size <= SMALL_BATCH_SIZE)

    def augmentation(self, job: Job) -> nn.Module | None:
        return None if job.train.augment == "none" else Augment(job.train.augment, self.config.inputs.mean)

    def learning_rate_factors(self, job: Job, backbone: Backbone) -> dict[Tensor, float]:
        """The layers before the last pooling get one share, and those after it another."""
        factors: dict[Tensor, float] = {}
        factor = job.train.conv_rate_factor
        boundary = last_pooling(backbone)
        for layer in backbone.modules():
            if layer is boundary:
                factor = job.train.fc_rate_factor
            factors |= dict.fromkeys(layer.parameters(recurse=False), factor or 1.0)
        return factors

    def decode(self, item: Any) -> Any:
        return self.config.pixels_of(item)

    def collate(self, decoded: list[Any]) -> Tensor:
        return torch.from_numpy(np.stack(decoded))

    def export_plan(self, model: Classifier, answers: Answers) -> ExportPlan:
        inputs = self.config.inputs
        probes = probe_images()
        return ExportPlan(
            graph=Graph(model, answers),
            examples={"pixels": self.model_inputs(probes[-1:])},
            runner=ImageRunner,
            settings={"shape": inputs.shape, **inputs.model_dump(include={"interpolation", "squash", "decoding"})},
            probes=probes,
            requirements=["opencv-contrib-python-headless", "pillow"],  # OpenCV reads colour of more than 8 bits
        )


def initial_inputs(job: Job, dataset: Dataset, mean: float, std: float) -> ImageInputs:
    """Return the inputs of a built-in network, before the training images have been measured."""
    height, width, channels = dataset.image_shape or USERS_IMAGE_SHAPE
    return ImageInputs(
        height=height,
        width=width,
        squash=not job.model.centre_crop,
        centre_crop=job.model.centre_crop,
        decoding=choose_decoding(job, dataset),
        mean=[mean] * channels,
        std=[std] * channels,
    )


def _channel_statistics(pixels: Array, rows: np.ndarray) -> tuple[list[float], list[float]]:
    """Return each channel's mean and standard deviation, from evenly spaced images."""
    values = len(rows) * int(np.prod(pixels.shape[1:]))
    stride = max(values // STATISTICS_VALUES, 1)
    sample = pixels[rows[::stride]].reshape(-1, pixels.shape[3]) / 255
    return sample.mean(0).tolist(), sample.std(0).clip(min=1e-3).tolist()
