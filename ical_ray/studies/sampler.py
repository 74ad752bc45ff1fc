"""Optuna proposes a search's next trial.

It keeps no state: each proposal follows from the trials so far, so a resumed search needs only their folders.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from ical_ray.config.keys import Keys
from ical_ray.config.space import Choice, Dimensions, Range, Space, branch_name

TPE_PROPOSALS = 8  # TPE may dwell on points that were tried, so the proposals after these are random
RANDOM_PROPOSALS = 200
SCORES_BEFORE_TPE = 5
# A dimension's name, its key and the dimension → a number from a range, or the index of a value in a choice.
Pick = Callable[[str, str, Range | Choice], Any]


def proposals(space: Space, scored: Sequence[tuple[Keys, float]], number: int, seed: int) -> Iterator[Keys]:
    """Yield points for trial `number`, of which the caller takes the first that is new.

    `scored` holds the whole job and the score of each earlier trial.
    """
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    trial_seed = (seed * 1_000_003 + number) % 2**32
    sampler = optuna.samplers.TPESampler(seed=trial_seed, n_startup_trials=SCORES_BEFORE_TPE)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    earlier = [_as_optuna_trial(space, keys, score) for keys, score in scored]
    study.add_trials([trial for trial in earlier if trial])

    grid = space.grid()
    # A pure grid is walked from its start. Beside other dimensions, its points take turns from trial to trial.
    grid_start = 0 if space.is_all_grid() else number - len(space.first)
    for attempt in range(TPE_PROPOSALS + max(RANDOM_PROPOSALS, len(grid))):
        if attempt == TPE_PROPOSALS:
            study.sampler = optuna.samplers.RandomSampler(trial_seed)
        grid_point = grid[(grid_start + attempt) % len(grid)]
        yield _draw_point(space, study.ask(), grid_point)


def searched_keys(space: Space, keys: Keys) -> Keys:
    """Return a whole job's values for the keys that the space searches on that job's branch."""
    return {key: keys[key] for key in _keys_on_branch(space.dimensions, keys) if key in keys}


def _keys_on_branch(dimensions: Dimensions, keys: Keys) -> Iterator[str]:
    for key, dimension in dimensions.items():
        yield key
        value = keys.get(key)
        if isinstance(dimension, Choice) and value in dimension.values:
            branch = dimension.branches[dimension.values.index(value)]
            yield from _keys_on_branch(branch, keys)


def _draw_point(space: Space, trial: optuna.Trial, grid_point: dict[str, int]) -> Keys:
    """Return a point with the grid point's choices, and Optuna's suggestions for the other dimensions."""

    def pick(name: str, key: str, dimension: Range | Choice) -> Any:
        if isinstance(dimension, Choice):
            if name in grid_point:
                return grid_point[name]
            return trial.suggest_categorical(name, range(len(dimension.values)))
        if dimension.kind == "integer":
            return trial.suggest_int(name, int(dimension.low), int(dimension.high))
        drawn = trial.suggest_float(name, dimension.low, dimension.high, log=dimension.kind == "log_uniform")
        rounded = float(f"{drawn:.4g}")  # short enough to type
        return min(max(rounded, dimension.low), dimension.high)

    return _pick_point(space.dimensions, pick)


def _as_optuna_trial(space: Space, keys: Keys, score: float) -> optuna.trial.FrozenTrial | None:
    """Return a scored job as Optuna's trial, or None if it lies outside the space, as a control may."""
    params: dict[str, Any] = {}
    distributions: dict[str, BaseDistribution] = {}

    def pick(name: str, key: str, dimension: Range | Choice) -> Any:
        distributions[name] = _distribution(dimension)
        params[name] = dimension.values.index(keys.get(key)) if isinstance(dimension, Choice) else keys[key]
        return params[name]

    try:
        _pick_point(space.dimensions, pick)
        return optuna.trial.create_trial(params=params, distributions=distributions, value=score)
    except (KeyError, ValueError):
        return None


def _distribution(dimension: Range | Choice) -> BaseDistribution:
    if isinstance(dimension, Choice):
        return CategoricalDistribution(range(len(dimension.values)))
    if dimension.kind == "integer":
        return IntDistribution(int(dimension.low), int(dimension.high))
    return FloatDistribution(dimension.low, dimension.high, log=dimension.kind == "log_uniform")


def _pick_point(dimensions: Dimensions, pick: Pick, prefix: str = "") -> Keys:
    """Return the point that `pick` chooses, following the branch of each value that it picks."""
    point = {}
    for key, dimension in dimensions.items():
        name = prefix + key
        picked = pick(name, key, dimension)
        if isinstance(dimension, Choice):
            point[key] = dimension.values[picked]
            point |= _pick_point(dimension.branches[picked], pick, branch_name(name, picked))
        else:
            point[key] = picked
    return point
