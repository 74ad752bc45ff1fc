"""Where trials differ in their loss, each loss gets only those of the job's `loss.*` keys that it takes."""

import logging
from collections.abc import Sequence

from ical_ray.config.keys import Keys, without_none
from ical_ray.factories import factory_called, is_own
from ical_ray.losses.registry import LOSSES
from ical_ray.pipelines.arguments import takes

_LOSS_BY_KEY = {"loss.lambda": "ical", "loss.margin": "lsoftmax"}
log = logging.getLogger(__name__)


def unset_other_losses_keys(loss: str, keys: Keys) -> Keys:
    """Return the overrides that unset those of the keys that are settings of other losses."""
    settings = [key for key in without_none(keys) if key.startswith((*_LOSS_BY_KEY, "loss.args."))]
    return {key: None for key in settings if not _takes_key(loss, key)}


def warn_of_unused_keys(keys: Keys, losses: Sequence[str], remedy: str) -> None:
    unset_by_loss = [unset_other_losses_keys(loss, keys) for loss in losses]
    for key in keys:
        if all(key in unset for unset in unset_by_loss):
            log.warning("%s reaches none of the losses %s. %s", key, ", ".join(losses), remedy)


def _takes_key(loss: str, key: str) -> bool:
    if key in _LOSS_BY_KEY:
        return loss == _LOSS_BY_KEY[key]
    built_in = LOSSES["multi-label"] | LOSSES["single-label"]
    factory = factory_called(loss) if is_own(loss) else built_in.get(loss)
    return factory is not None and takes(factory, key.removeprefix("loss.args."))
