"""The parts of training recipes that pipelines share. A recipe holds defaults for `train.*`, without that prefix."""

from ical_ray.config.keys import Keys

ADAMW: Keys = {"optimizer": "adamw", "weight_decay": 0.01}
ONE_CYCLE: Keys = {"schedule": "one-cycle", "precision": "auto"}
# A head on cached features.
FROZEN: Keys = ADAMW | {"epochs": 30, "batch_size": 64, "learning_rate": 3e-3, "schedule": "one-cycle"}
# Adam is the least likely to fail on a network that nobody has tuned for.
USERS_NETWORK: Keys = ADAMW | {"epochs": 20, "batch_size": 64, "learning_rate": 3e-3, "schedule": "one-cycle"}

USUAL_LEARNING_RATE = {"adadelta": 1.0, "adagrad": 0.05, "adamw": 1e-3, "sgd": 0.1}
_TIED_TO_THE_OPTIMIZER = ("learning_rate", "momentum", "weight_decay", "word_optimizer")


def train_keys(recipe: Keys, given: Keys, sgd: Keys | None = None) -> Keys:
    """Return a recipe as dotted keys. With another optimiser, its usual settings replace the recipe's.

    `sgd` holds the settings that are usual for SGD on this kind of model.
    """
    optimizer = given.get("train.optimizer") or recipe["optimizer"]
    if optimizer != recipe["optimizer"]:
        usual_settings = {"adamw": ADAMW, "sgd": sgd or {}}
        recipe = {key: value for key, value in recipe.items() if key not in _TIED_TO_THE_OPTIMIZER}
        recipe |= usual_settings.get(optimizer, {})
    recipe = {"learning_rate": USUAL_LEARNING_RATE[optimizer]} | recipe
    if not given.get("train.fast", True):
        recipe["precision"] = "float32"
    word_optimizer = given.get("train.word_optimizer", recipe.get("word_optimizer"))
    if word_optimizer:
        recipe["word_learning_rate"] = USUAL_LEARNING_RATE[word_optimizer]
    return {f"train.{key}": value for key, value in recipe.items()}
