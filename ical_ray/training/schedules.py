"""The learning rate's factor, as a function of the fraction of the run that is done. So a schedule has no state."""

import math
from collections.abc import Callable
from functools import partial

WARM_UP = 0.25


def one_cycle(done: float) -> float:
    """Rise in a straight line from 1/25 over the first quarter, then fall along a half cosine to zero."""
    if done < WARM_UP:
        return 0.04 + 0.96 * done / WARM_UP
    return (1 + math.cos(math.pi * (done - WARM_UP) / (1 - WARM_UP))) / 2


def step_decay(done: float, milestones: tuple[float, ...]) -> float:
    """Divide by ten at each milestone."""
    milestones_reached = sum(done >= milestone for milestone in milestones)
    return 0.1**milestones_reached


SCHEDULES: dict[str, Callable[[float], float]] = {
    "constant": lambda done: 1.0,
    "step": partial(step_decay, milestones=(0.5, 0.75)),  # the ICAL paper's
    "thirds": partial(step_decay, milestones=(1 / 3, 2 / 3)),  # HCP's
    "one-cycle": one_cycle,
}
