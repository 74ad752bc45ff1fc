"""The defaults that depend on the data and the model, and the job that results."""

import re
import secrets
import time
from pathlib import PurePath

from pydantic import TypeAdapter, ValidationError

from ical_ray.config.job import Data, Job, Scaling
from ical_ray.config.keys import FIELDS, Keys, absolute, complaint, nest, section, shown, without_none
from ical_ray.credentials import scrub_uri
from ical_ray.environment import default_storage
from ical_ray.errors import JobError
from ical_ray.factories import is_own

PAPER_LAMBDA = {"text": 0.1, "image": 1.0}
USUAL_RATE = {"adadelta": 1.0, "adagrad": 0.05, "adamw": 1e-3, "sgd": 0.1}

_KIM: Keys = {"epochs": 25, "batch_size": 50, "optimizer": "adadelta"}
_TAI: Keys = {"epochs": 10, "batch_size": 25, "optimizer": "adagrad", "weight_decay": 1e-4, "word_optimizer": "sgd"}
_SCRATCH: Keys = {"epochs": 30, "batch_size": 128, "schedule": "one-cycle", "precision": "auto"}
_ADAMW: Keys = {"optimizer": "adamw", "weight_decay": 0.01}
_NESTEROV: Keys = {"optimizer": "sgd", "momentum": 0.9, "weight_decay": 5e-4}
# `train.*` for each backbone. One that is not listed gets the recipe named after its modality.
RECIPES: dict[str, Keys] = {
    "text": _KIM,
    "cnn-rand": _KIM | {"max_norm": 3.0},
    "cnn-static": _KIM | {"max_norm": 3.0},
    "lstm": _TAI,
    "bilstm": _TAI,
    "image": _SCRATCH | _NESTEROV | {"learning_rate": 0.2},
    "small-cnn": _ADAMW | {"epochs": 20, "batch_size": 64, "learning_rate": 3e-3},
    "rcnn": _SCRATCH | _ADAMW,  # without BatchNorm, SGD at the others' rate diverges
    "fine-tuned": _SCRATCH | _ADAMW | {"epochs": 5, "batch_size": 32, "learning_rate": 5e-4},
    "own": _ADAMW | {"epochs": 20, "batch_size": 64, "learning_rate": 3e-3, "schedule": "one-cycle"},
    "frozen": _ADAMW | {"epochs": 30, "batch_size": 64, "learning_rate": 3e-3, "schedule": "one-cycle"},
    "encoder": _SCRATCH | _ADAMW | {"epochs": 5, "batch_size": 32, "learning_rate": 3e-3, "encoder_rate_factor": 0.02},
}
_HCP: Keys = _ADAMW | {"learning_rate": 3e-3, "schedule": "one-cycle"}
HCP_RECIPES: dict[str, Keys] = {
    "frozen": _HCP | {"epochs": 15, "batch_size": 16, "learning_rate": 2e-3},
    "frozen, whole": _HCP | {"epochs": 30, "batch_size": 16, "learning_rate": 5e-3},
    "fine-tuned": _HCP
    | {"epochs": 5, "batch_size": 8, "precision": "auto", "conv_rate_factor": 0.01, "fc_rate_factor": 0.02},
    "untrained": _HCP | {"epochs": 15, "batch_size": 8, "precision": "auto", "learning_rate": 1e-3},
}
# For users' own data, and frozen.
ENCODERS = {"text": "hf:sentence-transformers/all-MiniLM-L6-v2", "image": "timm:resnet18.a1_in1k"}
# For the built-in sets. They need no download.
FROM_SCRATCH = {"text": "cnn-rand", "image": "resnet-20"}
ENCODER_TOKENS = 256
# The losses whose own term has no gradient for the head.
ON_FEATURES = ("centre", "contrastive", "triplet")
# A mirror image may be another class in users' data, so only these sets are augmented unasked.
AUGMENT = {"fashion-mnist": "flip", "cifar10": "crop-flip", "cifar100": "crop-flip"}
# The heads on which a loss's margin is defined, the default first.
HEADS = {"lsoftmax": ("bias-free", "normalised"), "cosface": ("cosine",), "arcface": ("cosine",)}
_TIED_TO_THE_OPTIMIZER = ("learning_rate", "momentum", "weight_decay", "word_optimizer")


def data_section(keys: Keys) -> Data:
    return Data.model_validate(section(keys, "data"))


def scaling_section(keys: Keys) -> Scaling:
    return Scaling.model_validate(section(keys, "scaling"))


def storage_of(keys: Keys) -> str:
    return keys.get("storage") or absolute(default_storage())


def usual_loss(multi_label: bool) -> str:
    return "binary-cross-entropy" if multi_label else "softmax"


def resolve(given: Keys, modality: str, multi_label: bool = False) -> Job:
    """The whole job: `given` over the defaults for its data. Images with label sets get HCP."""
    given = without_none(given)
    if hcp := modality == "image" and multi_label:
        given = _hcp(given) | given
    elif stray := [key for key in given if key.startswith("hypotheses.")]:
        raise JobError(f"{stray[0]} is for images with label sets, as in a VOC-style folder. Leave it out.")
    given = _model(given, modality) | given
    model, loss = given["model.name"], given.get("loss.name", usual_loss(multi_label))
    defaults = {
        "name": fresh_name(given, model),
        "storage": storage_of(given),
        "model.adapter": given["model.freeze"] and loss in ON_FEATURES,
        "model.head": HEADS.get(loss, ["linear"])[0],
        "loss.name": loss,
        "loss.lambda": PAPER_LAMBDA[modality] if loss == "ical" else 0.0,
        "loss.margin": 2 if loss == "lsoftmax" else None,
        "train.augment": "none" if given.get("model.freeze") else AUGMENT.get(given.get("data.name", ""), "none"),
        **({"data.max_tokens": ENCODER_TOKENS} if model.startswith("hf:") else {}),
        **_model_args(given, model),
        **_recipe(given, _hcp_recipe(given) if hcp else _recipe_of(given, model, modality), modality),
    }
    return _consistent(Job.model_validate(nest(defaults | given)))


def _model(given: Keys, modality: str) -> Keys:
    if model := given.get("model.name"):
        return {"model.freeze": model.startswith("hf:")}
    if "data.name" in given or (modality == "text" and "model.vectors" in given):
        model = "small-cnn" if given.get("data.name") == "digits" else FROM_SCRATCH[modality]
        return {"model.name": model, "model.freeze": False}
    return {"model.name": ENCODERS[modality], "model.freeze": _is_pretrained(given, ENCODERS[modality])}


def _hcp(given: Keys) -> Keys:
    model, mode = given.get("model.name", ENCODERS["image"]), given.get("hypotheses.mode", "shared")
    freeze = given.get("model.freeze", mode != "crops" and _is_pretrained(given, model))
    return {
        "model.name": model,
        "model.freeze": freeze,
        "hypotheses.clusters": 10 if mode == "crops" else 0,
        "hypotheses.stages": "image" if mode == "whole" else "both",
        "hypotheses.rate_factor": 1.0 if freeze else 0.1,
        "hypotheses.scale": 1.3 if freeze and mode == "shared" else 1.0,
    }


def _hcp_recipe(given: Keys) -> Keys:
    if given["model.freeze"]:
        return HCP_RECIPES["frozen, whole" if given.get("hypotheses.mode") == "whole" else "frozen"]
    return HCP_RECIPES["fine-tuned" if _is_pretrained(given, given["model.name"]) else "untrained"]


def _is_pretrained(given: Keys, model: str) -> bool:
    if not model.startswith(("hf:", "timm:", "torchvision:")):
        return False
    # `model.args` get their types only once the job is whole, so this one may still be a text such as "false".
    pretrained = given.get("model.args.pretrained", True)
    if given.get("data.rules_version") == 1:  # a stored study goes on with the recipe that its first trials had
        return bool(pretrained)
    try:
        return TypeAdapter(bool).validate_python(pretrained)
    except ValidationError as error:
        raise JobError(f"model.args.pretrained cannot be {shown(pretrained)}: it {complaint(error)}.") from None


def _consistent(job: Job) -> Job:
    if job.train.momentum and job.train.optimizer != "sgd":
        raise JobError(f"train.momentum is for train.optimizer=sgd, not {job.train.optimizer}. Leave it out.")
    if job.loss.margin and job.loss.name != "lsoftmax":
        raise JobError(f"loss.margin is L-Softmax's m, and loss.name is {job.loss.name}. Other margins are loss.args.")
    if job.model.head not in (heads := HEADS.get(job.loss.name, [job.model.head])):
        raise JobError(f"loss.name={job.loss.name} needs model.head={' or '.join(heads)}. Leave model.head out.")
    if job.model.head != "cosine" and job.model.head_scale != FIELDS["model.head_scale"].default:
        raise JobError(f"model.head_scale is for model.head=cosine, not {job.model.head}. Leave it out.")
    return job


def _recipe_of(given: Keys, model: str, modality: str) -> Keys:
    if given.get("model.freeze"):
        return RECIPES["frozen"]
    if _is_pretrained(given, model):
        return RECIPES["encoder" if modality == "text" else "fine-tuned"]
    if is_own(model):  # Adam is the least likely to fail on a network that nobody has tuned for
        return RECIPES["own"]
    return RECIPES.get(model, RECIPES[modality])


def _recipe(given: Keys, recipe: Keys, modality: str) -> Keys:
    optimizer = given.get("train.optimizer") or recipe["optimizer"]
    if optimizer != recipe["optimizer"]:
        recipe = {key: value for key, value in recipe.items() if key not in _TIED_TO_THE_OPTIMIZER}
        recipe |= {"adamw": _ADAMW, "sgd": _NESTEROV if modality == "image" else {}}.get(optimizer, {})
    recipe = {"learning_rate": USUAL_RATE[optimizer]} | recipe
    if not given.get("train.fast", True):
        recipe["precision"] = "float32"
    if word_optimizer := given.get("train.word_optimizer", recipe.get("word_optimizer")):
        recipe["word_learning_rate"] = USUAL_RATE[word_optimizer]
    return {f"train.{key}": value for key, value in recipe.items()}


def _model_args(given: Keys, model: str) -> Keys:
    """Kalchbrenner et al. use a smaller DCNN for TREC than for sentiment."""
    if (model, given.get("data.name")) != ("dcnn", "trec"):
        return {}
    dim = {} if "model.vectors" in given else {"model.args.dim": 32}
    return {"model.args.windows": [8], "model.args.maps": [5], **dim}


def file_name_in(location: str) -> str:
    """Return the last part of a path, or of a URI's path, for use in a name."""
    path = scrub_uri(location).partition("?")[0] if "://" in location else location
    return PurePath(path).name


def fresh_name(given: Keys, what: str) -> str:
    data = given.get("data.name") or PurePath(file_name_in(given.get("data.path", "run"))).stem
    subject = re.sub(r"\W+", "-", f"{scrub_uri(data)[:24]}-{file_name_in(what)[:20]}").strip("-")
    return f"{subject}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
