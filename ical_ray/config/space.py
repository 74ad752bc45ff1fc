"""The values that a search may give a job's keys, and the points that follow from them."""

import math
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from ical_ray.config.keys import Keys

RangeKind = Literal["uniform", "log_uniform", "integer"]
ChoiceKind = Literal["choice", "grid"]


class Range(BaseModel):
    kind: RangeKind
    low: int | float
    high: int | float


class Choice(BaseModel):
    kind: ChoiceKind
    values: list[Any]
    branches: list["Dimensions"]  # for each value, the keys that are searched only with it


Dimensions = dict[str, Annotated[Range | Choice, Field(discriminator="kind")]]


class Space(BaseModel):
    """A search space: its dimensions, and the points to try `first`."""

    dimensions: Dimensions
    first: list[Keys]
    is_built_in: bool = False  # then its dimensions follow from the job, once the data has been read

    def searched(self) -> set[str]:
        """Return every key that the space searches, on any branch."""
        return {key for key, _ in kinds_in(self.dimensions)}

    def values_of(self, key: str) -> list[Any]:
        """Return every value that the space lists for the key: in `first`, and in the choices on any branch."""
        return [point[key] for point in (*self.first, *self.corners()) if key in point]

    def corners(self) -> list[Keys]:
        """Return points that together hold every choice, each range's ends, and a fraction where one may be drawn."""
        return list(_corners(self.dimensions))

    def grid(self) -> list[dict[str, int]]:
        """Return every combination of the grid's values. Each maps a dimension's name to the index of its value."""
        return _grid(self.dimensions, "")

    def is_all_grid(self) -> bool:
        return all(kind == "grid" for _, kind in kinds_in(self.dimensions))

    def keys_of_kind(self, wanted: RangeKind | ChoiceKind) -> set[str]:
        return {key for key, kind in kinds_in(self.dimensions) if kind == wanted}


def branch_name(name: str, place: int) -> str:
    """Return the prefix of the dimensions under one value of a choice. Several branches may search one key."""
    return f"{name}#{place}/"


def within(low: float, high: float) -> float:
    """Return a value inside the range that is not a whole number."""
    return low + (high - low) / math.pi


def kinds_in(dimensions: Dimensions) -> Iterator[tuple[str, str]]:
    """Yield each searched key with the kind of its dimension, on every branch."""
    for key, dimension in dimensions.items():
        yield key, dimension.kind
        if isinstance(dimension, Choice):
            for branch in dimension.branches:
                yield from kinds_in(branch)


def _corners(dimensions: Dimensions) -> Iterator[Keys]:
    """Yield a first point, and then each point that differs from it in one dimension."""
    options_by_dimension = [list(_options(key, dimension)) for key, dimension in dimensions.items()]
    first_options = [options[0] for options in options_by_dimension]
    yield _join(first_options)
    for index, options in enumerate(options_by_dimension):
        for option in options[1:]:
            yield _join([*first_options[:index], option, *first_options[index + 1 :]])


def _join(options: list[Keys]) -> Keys:
    return {key: value for option in options for key, value in option.items()}


def _options(key: str, dimension: Range | Choice) -> Iterator[Keys]:
    if isinstance(dimension, Range):
        yield {key: dimension.low}
        yield {key: dimension.high}
        if dimension.kind != "integer":
            yield {key: within(dimension.low, dimension.high)}
    else:
        for value, branch in zip(dimension.values, dimension.branches, strict=True):
            yield from ({key: value} | corner for corner in _corners(branch))


def _grid(dimensions: Dimensions, prefix: str) -> list[dict[str, int]]:
    points: list[dict[str, int]] = [{}]
    for key, dimension in dimensions.items():
        if isinstance(dimension, Choice) and dimension.kind == "grid":
            options = [
                {prefix + key: index} | branch_point
                for index, branch in enumerate(dimension.branches)
                for branch_point in _grid(branch, branch_name(prefix + key, index))
            ]
            points = [point | option for point in points for option in options]
    return points
