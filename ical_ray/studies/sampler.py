"""Optuna proposes a search's next trial.

It keeps no state: each proposal follows from the trials so far, so a resumed search needs only their folders.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from ical_ray.config.keys import Keys
from ical_ray.config.space import Choice, Dimensions, Range, Space, branch_name

# TPE may dwell on points that were tried. After so many of them, proposals are drawn at random.
GUIDED_PROPOSALS, RANDOM_PROPOSALS = 8, 200
SCORES_BEFORE_GUIDING = 5
# Given a dimension's name, its key and itself: a number from a range, or the place of a value in a choice.
Pick = Callable[[str, str, Range | Choice], Any]


def proposals(space: Space, scored: Sequence[tuple[Keys, float]], number: int, seed: int) -> Iterator[Keys]:
    """Points for trial `number`, for the caller to take the first that is new. `scored` holds whole jobs' keys."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    seed = (seed * 1_000_003 + number) % 2**32
    study = optuna.create_study(
        direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=SCORES_BEFORE_GUIDING)
    )
    study.add_trials([trial for keys, score in scored if (trial := _as_trial(space, keys, score))])
    grid = space.grid()
    for attempt in range(GUIDED_PROPOSALS + max(RANDOM_PROPOSALS, len(grid))):
        if attempt == GUIDED_PROPOSALS:
            study.sampler = optuna.samplers.RandomSampler(seed)
        turn = attempt if space.is_all_grid() else number - len(space.first) + attempt
        yield _draw(space, study.ask(), grid[turn % len(grid)])


def _draw(space: Space, trial: optuna.Trial, fixed: dict[str, int]) -> Keys:
    def pick(name: str, key: str, dimension: Range | Choice) -> Any:
        if isinstance(dimension, Choice):
            return fixed[name] if name in fixed else trial.suggest_categorical(name, range(len(dimension.values)))
        if dimension.kind == "integer":
            return trial.suggest_int(name, int(dimension.low), int(dimension.high))
        drawn = trial.suggest_float(name, dimension.low, dimension.high, log=dimension.kind == "log_uniform")
        return min(max(float(f"{drawn:.4g}"), dimension.low), dimension.high)  # short enough to type

    return _walk(space.dimensions, pick)


def searched_keys(space: Space, keys: Keys) -> Keys:
    """The values in a whole job of the keys that the space searches on that job's branch."""

    def within(dimensions: Dimensions) -> Iterator[str]:
        for key, dimension in dimensions.items():
            yield key
            if isinstance(dimension, Choice) and keys.get(key) in dimension.values:
                yield from within(dimension.branches[dimension.values.index(keys.get(key))])

    return {key: keys[key] for key in within(space.dimensions) if key in keys}


def _as_trial(space: Space, keys: Keys, score: float) -> optuna.trial.FrozenTrial | None:
    """None for a job outside the space, as a control may be."""
    params, distributions = {}, {}

    def pick(name: str, key: str, dimension: Range | Choice) -> Any:
        distributions[name] = _distribution(dimension)
        params[name] = dimension.values.index(keys.get(key)) if isinstance(dimension, Choice) else keys[key]
        return params[name]

    try:
        _walk(space.dimensions, pick)
        return optuna.trial.create_trial(params=params, distributions=distributions, value=score)
    except (KeyError, ValueError):
        return None


def _distribution(dimension: Range | Choice) -> BaseDistribution:
    if isinstance(dimension, Choice):
        return CategoricalDistribution(range(len(dimension.values)))
    if dimension.kind == "integer":
        return IntDistribution(int(dimension.low), int(dimension.high))
    return FloatDistribution(dimension.low, dimension.high, log=dimension.kind == "log_uniform")


def _walk(dimensions: Dimensions, pick: Pick, prefix: str = "") -> Keys:
    point = {}
    for key, dimension in dimensions.items():
        point[key] = picked = pick(prefix + key, key, dimension)
        if isinstance(dimension, Choice):
            point[key] = dimension.values[picked]
            point |= _walk(dimension.branches[picked], pick, branch_name(prefix + key, picked))
    return point
