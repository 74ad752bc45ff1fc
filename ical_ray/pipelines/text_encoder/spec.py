"""The stored configuration, the defaults and the checks of pretrained text encoders."""

import logging
import math
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import Field

from ical_ray.config.job import Job
from ical_ray.config.keys import Keys
from ical_ray.data import faults
from ical_ray.data.dataset import Dataset
from ical_ray.data.splits import split_rows
from ical_ray.data.text.truncation import TokenLimit
from ical_ray.errors import JobError
from ical_ray.pipelines import recipes
from ical_ray.pipelines.candidates import Candidates
from ical_ray.pipelines.model_config import InputConfig, ModelConfig
from ical_ray.pipelines.spec import (
    ENSEMBLE_KEYS,
    NECK_KEYS,
    InputSurvey,
    PipelineSpec,
    check_frozen,
    has_first_defaults,
    refuse_image_keys,
)
from ical_ray.pipelines.text_encoder import language
from ical_ray.pipelines.text_encoder.candidates import encoder_candidates
from ical_ray.pipelines.text_encoder.encoding import TextEncoding
from ical_ray.pipelines.text_encoder.files import EncoderFiles
from ical_ray.pipelines.text_encoder.lengths import USUAL_WINDOW, Lengths, lengths_for

if TYPE_CHECKING:
    from ical_ray.pipelines.text_encoder.pipeline import TextEncoderPipeline

PREFIX = "hf:"
DEFAULT_MODEL = PREFIX + language.ENGLISH_ENCODER
MULTILINGUAL_MODEL = PREFIX + language.MULTILINGUAL_ENCODER
MAX_SPECIAL_TOKENS = 4  # that an encoder adds to a text
FROZEN_MODEL: Keys = {
    "model.args.layers": 3,
    "model.standardise": True,
    "model.hidden": 512,
    "model.dropout": 0.4,
    "model.ngrams": True,
    "model.probe": True,
}
FROZEN: Keys = recipes.FROZEN | {"epochs": 15, "weight_decay": 0.3}
MULTI_LABEL_LEARNING_RATE = 0.01  # a class is absent from most rows, which teach it little
LINEAR_MEMBERS: Keys = {"train.word_optimizer": "adagrad", "train.word_learning_rate": 1.0}
# The default batch is the largest of these that gives an epoch so many steps.
BATCH_SIZES = (8, 16, 32, 64, 128)
STEPS_IN_AN_EPOCH = 16
# Single labels are learnt in so many steps, so many rows get fewer epochs, down to these.
ENOUGH_STEPS = 600
FEWEST_EPOCHS = 8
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
    max_tokens: int | None  # None reads whole texts
    window: int | None = None  # the tokens that are read at once, if a text may have more
    config: dict[str, Any]  # the encoder's `config.json`
    poolings: list[str] = Field(default=["mean"])  # a sentence-transformers model's own
    layers: list[dict[str, Any]] = Field(default=[])  # likewise, after the pooling
    tokenizer: str  # its `tokenizer.json`

    @property
    def encoding(self) -> TextEncoding:
        return TextEncoding(self.tokenizer, self.max_tokens, self.window)


class TextEncoderConfig(ModelConfig):
    inputs: EncoderInputs
    # Of the linear members. A size of 0 means that there is no such member.
    ngram_vocabulary: int = 0
    probe_width: int = 0
    label_names: bool = False

    @property
    def has_members(self) -> bool:
        return bool(self.ngram_vocabulary or self.probe_width)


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

    def model_for_data(self, given: Keys, dataset: Dataset) -> str | None:
        try:
            rows = split_rows(dataset).train
        except JobError:  # which the caller will meet again
            return None
        return MULTILINGUAL_MODEL if language.needs_multilingual(language.sample_texts(dataset, rows)) else None

    def data_defaults(self, given: Keys, dataset: Dataset) -> Keys:
        defaults = super().data_defaults(given, dataset)
        if _gets_ensemble(given):
            rows = len(dataset.rows_in("train"))
            sizes = [size for size in BATCH_SIZES if size * STEPS_IN_AN_EPOCH <= rows]
            defaults["train.batch_size"] = max(sizes, default=BATCH_SIZES[0])
            if not dataset.multi_label:
                batch_size = given.get("train.batch_size")  # not yet checked
                if not isinstance(batch_size, int):
                    batch_size = defaults["train.batch_size"]
                epochs = math.ceil(ENOUGH_STEPS * batch_size / max(rows, 1))
                defaults["train.epochs"] = min(max(epochs, FEWEST_EPOCHS), FROZEN["epochs"])
            elif given.get("train.optimizer") in (None, FROZEN["optimizer"]):
                defaults["train.learning_rate"] = MULTI_LABEL_LEARNING_RATE
        return defaults

    def model_defaults(self, given: Keys, is_default_model: bool) -> Keys:
        if has_first_defaults(given):
            return {"model.freeze": True, "data.max_tokens": USUAL_WINDOW}
        defaults: Keys = {"model.freeze": True, "model.args.pooling": "own"}
        if _gets_ensemble(defaults | given):
            defaults |= FROZEN_MODEL | {"model.label_names": given.get("model.probe", True)}
        return defaults

    def training_defaults(self, given: Keys) -> Keys:
        if not _gets_ensemble(given):
            return recipes.train_keys(recipes.FROZEN if given["model.freeze"] else FINE_TUNING, given)
        defaults = recipes.train_keys(FROZEN, given)
        has_members = given["model.ngrams"] or given["model.probe"]
        if has_members and given.get("train.word_optimizer") in (None, "adagrad"):
            defaults |= LINEAR_MEMBERS
        return defaults

    def check(self, job: Job) -> None:
        if job.model.vectors:
            raise JobError(
                f"{job.model.name} has vectors of its own. Leave model.vectors out, or set model.name=cnn-static."
            )
        refuse_image_keys(job)
        if job.model.freeze:
            check_frozen(job, is_pretrained=True)

    def idle_keys(self, job: Job, classes_compete: bool) -> set[str]:
        """The keys of a frozen encoder are allowed in fine-tuning, so that a run's `job.yaml` serves for both."""
        idle = super().idle_keys(job, classes_compete)
        if not job.model.freeze:
            return idle | {f"model.{key}" for key in (*NECK_KEYS, *ENSEMBLE_KEYS)}
        return idle if job.model.probe else idle | {"model.label_names"}

    def candidates(self, job: Job) -> Candidates:
        return encoder_candidates(job)

    def survey(self, keys: Keys, dataset: Dataset, train_rows: np.ndarray) -> InputSurvey:
        """Find what the tokenizer makes of the texts, or warn that cut texts cannot be counted."""
        model = keys["model.name"]
        files = EncoderFiles(model.removeprefix(PREFIX))
        tokenization = files.tokenization()
        if tokenization:
            own_length = files.own_length() if keys.get("model.args.pooling") == "own" else None
            lengths = lengths_for(keys, tokenization.limit, own_length)
            return InputSurvey(input_warnings(keys, tokenization.tokenizer, lengths, dataset, train_rows))
        max_tokens = lengths_for(keys, USUAL_WINDOW, None).max_tokens
        if max_tokens is None:
            return InputSurvey()
        notice = f"Cut texts are not counted, as the tokenizer.json of {model} cannot be had. `ical train` counts them"
        # A text has at most a token for each byte.
        sizes = (len(text.encode()) for batch in dataset.batches() for text in batch)
        if any(size + MAX_SPECIAL_TOKENS > max_tokens for size in sizes):
            return InputSurvey([notice])
        log.info("%s", notice)
        return InputSurvey()


def input_warnings(keys: Keys, tokenizer: str, lengths: Lengths, dataset: Dataset, train_rows: np.ndarray) -> list[str]:
    """Warn of a language that the encoder does not know, and of texts that are cut."""
    source = keys["model.name"].removeprefix(PREFIX)
    texts = language.sample_texts(dataset, train_rows)
    has_ngrams = keys["model.freeze"] and keys.get("model.ngrams", False)
    warnings = language.language_warnings(source, tokenizer, texts, has_ngrams)
    if lengths.max_tokens is None:
        return warnings
    limit = TokenLimit.of_encoder(tokenizer, lengths.max_tokens, lengths.advice)
    return warnings + faults.cut_warnings(dataset, np.arange(len(dataset.labels)), limit)


def _gets_ensemble(given: Keys) -> bool:
    return given["model.freeze"] and not has_first_defaults(given)
