"""The stored configuration, the defaults and the checks of pretrained text encoders."""

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from ical_ray.config.job import Job
from ical_ray.config.keys import Keys
from ical_ray.data import faults
from ical_ray.data.dataset import Dataset
from ical_ray.data.text import subwords
from ical_ray.data.text.encoder_files import token_limit_of
from ical_ray.data.text.normalise import cleaned
from ical_ray.errors import JobError
from ical_ray.pipelines import recipes
from ical_ray.pipelines.model_config import InputConfig, ModelConfig
from ical_ray.pipelines.spec import InputSurvey, PipelineSpec, check_frozen, refuse_image_keys

if TYPE_CHECKING:
    from ical_ray.pipelines.text_encoder.pipeline import TextEncoderPipeline

PREFIX = "hf:"
DEFAULT_MODEL = "hf:sentence-transformers/all-MiniLM-L6-v2"
DEFAULT_MAX_TOKENS = 256
MAX_SPECIAL_TOKENS = 4  # that an encoder adds to a text
FINE_TUNING: Keys = {
    **recipes.ADAMW,
    **recipes.ONE_CYCLE,
    "epochs": 5,
    "batch_size": 32,
    "learning_rate": 3e-3,
    "encoder_rate_factor": 0.02,
}
log = logging.getLogger(__name__)


class EncoderInputs(InputConfig):
    modality: Literal["text"] = "text"
    max_tokens: int
    config: dict[str, Any]  # the encoder's `config.json`
    tokenizer: str  # its `tokenizer.json`

    def encode(self, texts: Sequence[Any]) -> np.ndarray:
        """Return the texts' token numbers (N, max_tokens)."""
        return subwords.encode([cleaned(text) for text in texts], self.tokenizer, self.max_tokens)


class TextEncoderConfig(ModelConfig):
    inputs: EncoderInputs


class TextEncoderSpec(PipelineSpec):
    modality = "text"
    config_type = TextEncoderConfig

    def pipeline_type(self) -> "type[TextEncoderPipeline]":
        from ical_ray.pipelines.text_encoder.pipeline import TextEncoderPipeline

        return TextEncoderPipeline

    def takes_model(self, name: str) -> bool:
        return name.startswith(PREFIX)

    def default_model(self, given: Keys) -> str | None:
        """The built-in sets get the papers' models, which need no download. So does a job with word vectors."""
        return None if "data.name" in given or "model.vectors" in given else DEFAULT_MODEL

    def model_defaults(self, given: Keys, is_default_model: bool) -> Keys:
        return {"model.freeze": True, "data.max_tokens": DEFAULT_MAX_TOKENS}

    def training_defaults(self, given: Keys) -> Keys:
        return recipes.train_keys(recipes.FROZEN if given["model.freeze"] else FINE_TUNING, given)

    def check(self, job: Job) -> None:
        if job.model.vectors:
            raise JobError(
                f"{job.model.name} has vectors of its own. Leave model.vectors out, or set model.name=cnn-static."
            )
        refuse_image_keys(job)
        check_frozen(job, is_pretrained=True)

    def survey(self, keys: Keys, dataset: Dataset, train_rows: np.ndarray) -> InputSurvey:
        """Count the texts that would be cut, or warn that they cannot be counted."""
        model = keys["model.name"]
        max_tokens = keys["data.max_tokens"]
        limit = token_limit_of(model.removeprefix(PREFIX), max_tokens)
        if limit:
            return InputSurvey(faults.cut_warnings(dataset, np.arange(len(dataset.labels)), limit))
        notice = f"Cut texts are not counted, as the tokenizer.json of {model} cannot be had. `ical train` counts them"
        # A text has at most a token for each byte.
        sizes = (len(text.encode()) for batch in dataset.batches() for text in batch)
        if any(size + MAX_SPECIAL_TOKENS > max_tokens for size in sizes):
            return InputSurvey([notice])
        log.info("%s", notice)
        return InputSurvey()
