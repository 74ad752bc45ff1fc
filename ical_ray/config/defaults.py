"""The defaults that depend on the data and the model, and the job that results."""

import re
import secrets
import time
from pathlib import PurePath

from ical_ray.config.job import Data, Job
from ical_ray.config.keys import Keys, absolute, nest, without_none
from ical_ray.environment import default_storage
from ical_ray.errors import JobError

DEFAULT_MODEL = {"text": "cnn-rand", "image": "small-cnn"}
PAPER_LAMBDA = {"text": 0.1, "image": 1.0}
USUAL_RATE = {"adadelta": 1.0, "adagrad": 0.05, "adamw": 1e-3, "sgd": 0.1}

_KIM: Keys = {"epochs": 25, "batch_size": 50, "optimizer": "adadelta"}
_TAI: Keys = {"epochs": 10, "batch_size": 25, "optimizer": "adagrad", "weight_decay": 1e-4, "word_optimizer": "sgd"}
# `train.*` for each backbone. One that is not listed gets the recipe of its modality's default model.
RECIPES: dict[str, Keys] = {
    "cnn-rand": _KIM | {"max_norm": 3.0},
    "cnn-static": _KIM | {"max_norm": 3.0},
    "dcnn": _KIM,
    "lstm": _TAI,
    "bilstm": _TAI,
    "small-cnn": {"epochs": 20, "batch_size": 64, "optimizer": "adamw", "learning_rate": 3e-3, "weight_decay": 0.01},
}
_TIED_TO_THE_OPTIMIZER = ("learning_rate", "momentum", "word_optimizer")


def data_section(keys: Keys) -> Data:
    return Data.model_validate(nest(without_none(keys)).get("data", {}))


def storage_of(keys: Keys) -> str:
    return keys.get("storage") or absolute(default_storage())


def resolve(given: Keys, modality: str) -> Job:
    """The whole job: `given` over the defaults for text or for images."""
    given = without_none(given)
    model = given.get("model.name", DEFAULT_MODEL[modality])
    defaults = {
        "name": _fresh_name(given, model),
        "storage": storage_of(given),
        "model.name": model,
        "loss.lambda": PAPER_LAMBDA[modality] if given.get("loss.name") == "ical" else 0.0,
        **_model_args(given, model),
        **_recipe(given, RECIPES.get(model, RECIPES[DEFAULT_MODEL[modality]])),
    }
    job = Job.model_validate(nest(defaults | given))
    if job.train.momentum and job.train.optimizer != "sgd":
        raise JobError(f"train.momentum is for train.optimizer=sgd, not {job.train.optimizer}. Leave it out.")
    return job


def _recipe(given: Keys, recipe: Keys) -> Keys:
    optimizer = given.get("train.optimizer") or recipe["optimizer"]
    if optimizer != recipe["optimizer"]:
        recipe = {key: value for key, value in recipe.items() if key not in _TIED_TO_THE_OPTIMIZER}
    recipe = {"learning_rate": USUAL_RATE[optimizer]} | recipe
    if word_optimizer := given.get("train.word_optimizer", recipe.get("word_optimizer")):
        recipe["word_learning_rate"] = USUAL_RATE[word_optimizer]
    return {f"train.{key}": value for key, value in recipe.items()}


def _model_args(given: Keys, model: str) -> Keys:
    """Kalchbrenner et al. use a smaller DCNN for TREC than for sentiment."""
    if (model, given.get("data.name")) != ("dcnn", "trec"):
        return {}
    dim = {} if "model.vectors" in given else {"model.args.dim": 32}
    return {"model.args.windows": [8], "model.args.maps": [5], **dim}


def _fresh_name(given: Keys, model: str) -> str:
    data = given.get("data.name") or PurePath(given.get("data.path", "run")).stem
    subject = re.sub(r"\W+", "-", f"{data[:24]}-{model[:20]}").strip("-")
    return f"{subject}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
