"""Where trials differ in their loss, a setting of the job reaches only the losses that it is a setting of."""

import logging
from collections.abc import Sequence

from ical_ray.config.keys import Keys
from ical_ray.factories import factory_called, is_own
from ical_ray.losses.registry import LOSSES
from ical_ray.pipelines.arguments import takes

_OF_ONE_LOSS = {"loss.lambda": "ical", "loss.margin": "lsoftmax"}
log = logging.getLogger(__name__)


def withheld_from(loss: str, keys: Keys) -> Keys:
    """Overrides that unset the settings of other losses among `keys`."""

    def reaches(key: str) -> bool:
        if key in _OF_ONE_LOSS:
            return loss == _OF_ONE_LOSS[key]
        factory = factory_called(loss) if is_own(loss) else (LOSSES["multi-label"] | LOSSES["single-label"]).get(loss)
        return factory is not None and takes(factory, key.removeprefix("loss.args."))

    settings = (key for key, value in keys.items() if value is not None)
    return {key: None for key in settings if key.startswith((*_OF_ONE_LOSS, "loss.args.")) and not reaches(key)}


def warn_of_unused(keys: Keys, losses: Sequence[str], remedy: str) -> None:
    for key in keys:
        if all(key in withheld_from(loss, keys) for loss in losses):
            log.warning("%s reaches none of the losses %s. %s", key, ", ".join(losses), remedy)
