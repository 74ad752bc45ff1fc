"""The learning rate's factor, as a function of the share of the run that is done. So a schedule has no state."""

import math
from collections.abc import Callable

WARM_UP = 0.25


def one_cycle(done: float) -> float:
    """Up in a straight line from 1/25 over the first quarter, then down a half cosine to zero."""
    if done < WARM_UP:
        return 0.04 + 0.96 * done / WARM_UP
    return (1 + math.cos(math.pi * (done - WARM_UP) / (1 - WARM_UP))) / 2


SCHEDULES: dict[str, Callable[[float], float]] = {
    "constant": lambda done: 1.0,
    "step": lambda done: 0.1 ** ((done >= 0.5) + (done >= 0.75)),  # the ICAL paper's
    "thirds": lambda done: 0.1 ** ((done >= 1 / 3) + (done >= 2 / 3)),  # HCP's
    "one-cycle": one_cycle,
}
