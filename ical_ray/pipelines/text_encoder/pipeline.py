"""A pretrained text encoder: frozen, with its features cached, or fine-tuned on its tokens."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from torch import Tensor

from ical_ray.config.job import Job
from ical_ray.data import faults
from ical_ray.data.dataset import Dataset
from ical_ray.data.text.truncation import KEEPS_ITS_LIMIT, TokenLimit
from ical_ray.models import encoders
from ical_ray.models.classifier import Backbone
from ical_ray.models.pretrained import Pretrained
from ical_ray.pipelines.base import Pipeline
from ical_ray.pipelines.pretrained import Downloads
from ical_ray.pipelines.steps import Step, encode_block
from ical_ray.pipelines.text_encoder.spec import PREFIX, EncoderInputs, TextEncoderConfig
from ical_ray.pipelines.train_data import WordVectors
from ical_ray.pipelines.words.spec import DEFAULT_MODEL as MODEL_WITHOUT_DOWNLOAD


class TextEncoderPipeline(Pipeline[TextEncoderConfig]):
    @classmethod
    def for_job(cls, job: Job, dataset: Dataset, fields: dict[str, Any], downloads: Downloads) -> Self:
        name = job.model.name
        pretrained = downloads.network(name, partial(_download, name.removeprefix(PREFIX)), MODEL_WITHOUT_DOWNLOAD)
        inputs = EncoderInputs(
            max_tokens=min(job.data.max_tokens, pretrained.max_tokens),
            config=pretrained.config,
            tokenizer=pretrained.tokenizer,
        )
        pipeline = cls(TextEncoderConfig(**fields, inputs=inputs), pretrained=pretrained)
        return replace(pipeline, width=pipeline.try_backbone().width)

    def input_warnings(self, dataset: Dataset, train_rows: np.ndarray) -> list[str]:
        assert self.pretrained
        inputs = self.config.inputs
        limit = TokenLimit.of_encoder(inputs.tokenizer, inputs.max_tokens, self.pretrained.max_tokens)
        return faults.cut_warnings(dataset, np.arange(len(dataset.labels)), limit)

    def evaluation_warnings(self, dataset: Dataset, rows: np.ndarray) -> list[str]:
        inputs = self.config.inputs
        limit = TokenLimit.of_encoder(inputs.tokenizer, inputs.max_tokens, inputs.max_tokens)
        return faults.cut_warnings(dataset, rows, replace(limit, advice=KEEPS_ITS_LIMIT))

    def requirements(self) -> set[str]:
        return {"tokenizers", "transformers"}

    @classmethod
    def known_models(cls, like: str, modality: str) -> list[str]:
        """The hub's cannot be listed, so any name is tried."""
        return [like]

    @classmethod
    def backbone_factory(cls, name: str, modality: str) -> Callable[..., Backbone]:
        return encoders.Encoder

    def backbone_argument(self, word_vectors: WordVectors | None) -> dict[str, Any]:
        return self.config.inputs.config

    def encode(self, inputs: Sequence[Any]) -> np.ndarray:
        return self.config.inputs.encode(inputs)

    def steps(self, job: Job, streamed: bool) -> list[Step]:
        if job.model.freeze:
            return [self.feature_step()]
        inputs = self.config.inputs
        step = Step(
            name="subwords",
            settings=[inputs.tokenizer, inputs.max_tokens],
            message="Tokenising",
            transform=partial(encode_block, encode=inputs.encode),
            dtype="int32",
            row_shape=(inputs.max_tokens,),
            holds_gil=True,
        )
        return [step]

    def network_settings(self) -> dict[str, Any]:
        """The encoder's own configuration describes it, so its folder may move."""
        return self.config.model_dump(include={"args", "inputs"})

    def learning_rate_factors(self, job: Job, backbone: Backbone) -> dict[Tensor, float]:
        return dict.fromkeys(backbone.parameters(), job.train.encoder_rate_factor or 1.0)


def _download(source: str) -> Pretrained:
    if Path(source).is_absolute() and not Path(source, "config.json").is_file():
        raise OSError("that is no folder with a config.json")
    return encoders.fetch(source)
