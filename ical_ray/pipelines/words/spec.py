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
from ical_ray.pipelines.spec import InputSurvey, PipelineSpec, check_frozen, refuse_encoder_keys, refuse_image_keys
from ical_ray.pipelines.words.candidates import word_candidates

if TYPE_CHECKING:
    from ical_ray.pipelines.words.pipeline import WordsPipeline

DEFAULT_MODEL = "cnn-rand"
DEFAULT_MAX_TOKENS = 40
_KIM: Keys = {"epochs": 25, "batch_size": 50, "optimizer": "adadelta"}
_TAI: Keys = {"epochs": 10, "batch_size": 25, "optimizer": "adagrad", "weight_decay": 1e-4, "word_optimizer": "sgd"}
# A backbone that is not listed gets Kim's.
RECIPES: dict[str, Keys] = {
    "cnn-rand": _KIM | {"max_norm": 3.0},
    "cnn-static": _KIM | {"max_norm": 3.0},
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
        # Kalchbrenner et al. use a smaller DCNN for TREC than for sentiment.
        if given["model.name"] == "dcnn" and given.get("data.name") == "trec":
            defaults |= {"model.args.windows": [8], "model.args.maps": [5]}
            if "model.vectors" not in given:
                defaults["model.args.dim"] = 32
        return defaults

    def training_defaults(self, given: Keys) -> Keys:
        model = given["model.name"]
        recipe = recipes.USERS_NETWORK if is_own(model) else RECIPES.get(model, _KIM)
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


def survey_words(dataset: Dataset, train_rows: np.ndarray, max_tokens: int, vectors: Vectors | None) -> InputSurvey:
    """Find the texts that are cut, and the share of the training words that have a vector."""
    limit = TokenLimit.of_words(dataset.tokenizer, max_tokens)
    cuts = faults.cut_warnings(dataset, np.arange(len(dataset.labels)), limit)
    coverage = survey.vector_coverage(dataset, train_rows, max_tokens, vectors) if vectors else None
    return InputSurvey(cuts + faults.coverage_warnings(coverage), coverage)
