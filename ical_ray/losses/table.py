"""`loss.name` → the loss. A factory's keyword-only parameters are its `loss.args`."""

from collections.abc import Callable

from torch import nn

from ical_ray.losses.softmax import Softmax

LOSSES: dict[str, Callable[..., nn.Module]] = {
    "softmax": Softmax,
    "ical": Softmax,  # the ICAL term can join any loss, so the learner adds it; this name only sets a default λ
}
