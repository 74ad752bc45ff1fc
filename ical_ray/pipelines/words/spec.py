"""The stored configuration, the defaults and the checks of word models."""

from typing import TYPE_CHECKING, Literal

import numpy as np

from ical_ray.config.job import Job
from ical_ray.config.keys import Keys
from ical_ray.data import faults, survey
from ical_ray.data.dataset import Dataset
from ical_ray.data.text.truncation import TokenLimit
from ical_ray.data.text.vectors import Vectors, load_vectors
from ical_ray.errors import JobError
from ical_ray.factories import is_own
from ical_ray.pipelines import recipes
from ical_ray.pipelines.candidates import Candidates
from ical_ray.pipelines.model_config import InputConfig, ModelConfig
from ical_ray.pipelines.spec import (
    InputSurvey,
    PipelineSpec,
    check_frozen,
    has_first_defaults,
    refuse_encoder_keys,
    refuse_image_keys,
)
from ical_ray.pipelines.words.candidates import word_candidates

if TYPE_CHECKING:
    from ical_ray.pipelines.words.pipeline import WordsPipeline

DEFAULT_MODEL = "cnn-rand"
DEFAULT_MAX_TOKENS = 40
_KIM: Keys = {"epochs": 25, "batch_size": 50, "optimizer": "adadelta"}
_TAI: Keys = {"epochs": 10, "batch_size": 25, "optimizer": "adagrad", "weight_decay": 1e-4, "word_optimizer": "sgd"}
# Chosen on validation rows. Under Adadelta, which the ICAL paper names, a DCNN's accuracy swings from epoch to epoch.
_DCNN: Keys = {"epochs": 15, "batch_size": 50, "optimizer": "adagrad", "learning_rate": 0.01, "weight_decay": 3e-3}
_DCNN_ON_WHOLE_VECTORS: Keys = {"windows": [3, 3], "maps": [100, 100], "k_top": 2, "input_dropout": 0.5}
# A backbone that is not listed gets Kim's.
RECIPES: dict[str, Keys] = {
    "cnn-rand": _KIM | {"max_norm": 3.0},
    "cnn-static": _KIM | {"max_norm": 3.0},
    "dcnn": _DCNN,
    "lstm": _TAI,
    "bilstm": _TAI,
}


class WordInputs(InputConfig):
    modality: Literal["text"] = "text"
    tokenizer: str
    max_tokens: int
    vector_dim: int | None
    vocabulary: list[str]


class WordsConfig(ModelConfig):
    inputs: WordInputs


class WordsSpec(PipelineSpec):
    modality = "text"
    config_type = WordsConfig

    def pipeline_type(self) -> "type[WordsPipeline]":
        from ical_ray.pipelines.words.pipeline import WordsPipeline

        return WordsPipeline

    def default_model(self, given: Keys) -> str:
        return DEFAULT_MODEL

    def model_defaults(self, given: Keys, is_default_model: bool) -> Keys:
        defaults: Keys = {"model.freeze": False, "data.max_tokens": DEFAULT_MAX_TOKENS}
        if given["model.name"] == "dcnn":
            defaults |= {f"model.args.{name}": value for name, value in _dcnn_args(given).items()}
        return defaults

    def training_defaults(self, given: Keys) -> Keys:
        model = given["model.name"]
        recipe = recipes.USERS_NETWORK if is_own(model) else RECIPES.get(model, _KIM)
        if model == "dcnn" and has_first_defaults(given):
            recipe = _KIM
        return recipes.train_keys(recipe, given)

    def check(self, job: Job) -> None:
        if job.model.name == "cnn-static" and job.model.vectors is None:
            raise JobError("cnn-static never trains its word vectors, so it needs pretrained ones. Set model.vectors.")
        refuse_image_keys(job)
        if job.train.precision == "bfloat16":
            raise JobError("train.precision=bfloat16 is for images and hf: encoders. Leave it out.")
        check_frozen(job, is_pretrained=False)
        refuse_encoder_keys(job)

    def candidates(self, job: Job) -> Candidates:
        return word_candidates(job)

    def survey(self, keys: Keys, dataset: Dataset, train_rows: np.ndarray) -> InputSurvey:
        vectors = load_vectors(keys["model.vectors"]) if keys.get("model.vectors") else None
        return survey_words(dataset, train_rows, keys["data.max_tokens"], vectors)


def _dcnn_args(given: Keys) -> Keys:
    """Return the defaults that differ from `DCNN`'s own, which are its authors' network for sentiment."""
    span = given.get("model.args.span", "rows" if has_first_defaults(given) else "vector")
    if span == "vector":
        return {"span": span, **_DCNN_ON_WHOLE_VECTORS}
    if given.get("data.name") != "trec":
        return {}
    for_trec: Keys = {"windows": [8], "maps": [5]}
    return for_trec if "model.vectors" in given else for_trec | {"dim": 32}


def survey_words(dataset: Dataset, train_rows: np.ndarray, max_tokens: int, vectors: Vectors | None) -> InputSurvey:
    """Find the texts that are cut, and the share of the training words that have a vector."""
    limit = TokenLimit.of_words(dataset.tokenizer, max_tokens)
    cuts = faults.cut_warnings(dataset, np.arange(len(dataset.labels)), limit)
    coverage = survey.vector_coverage(dataset, train_rows, max_tokens, vectors) if vectors else None
    return InputSurvey(cuts + faults.coverage_warnings(coverage), coverage)
