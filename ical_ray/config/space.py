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
    dimensions: Dimensions
    first: list[Keys]

    def searched(self) -> set[str]:
        return {key for key, _ in kinds_in(self.dimensions)}

    def values_of(self, key: str) -> list[Any]:
        """Every value that the space lists for the key: in `first`, and in the choices on any branch."""
        return [point[key] for point in (*self.first, *self.corners()) if key in point]

    def corners(self) -> list[Keys]:
        """Points that together hold every choice, both ends of every range, and a fraction where it may be drawn."""
        return list(_corners(self.dimensions))

    def grid(self) -> list[dict[str, int]]:
        """Every combination of the grid's values, each as the place of a value by the name of its dimension."""
        return _grid(self.dimensions, "")

    def is_all_grid(self) -> bool:
        return all(kind == "grid" for _, kind in kinds_in(self.dimensions))

    def keys_of_kind(self, wanted: RangeKind | ChoiceKind) -> set[str]:
        return {key for key, kind in kinds_in(self.dimensions) if kind == wanted}


def branch_name(name: str, place: int) -> str:
    """The prefix of the dimensions under one value of a choice. One key may be searched in several branches."""
    return f"{name}#{place}/"


def within(low: float, high: float) -> float:
    """A value of the range that is no whole number."""
    return low + (high - low) / math.pi


def kinds_in(dimensions: Dimensions) -> Iterator[tuple[str, str]]:
    for key, dimension in dimensions.items():
        yield key, dimension.kind
        for branch in dimension.branches if isinstance(dimension, Choice) else []:
            yield from kinds_in(branch)


def _corners(dimensions: Dimensions) -> Iterator[Keys]:
    """A first point, and each point that differs from it in one dimension."""
    options = [list(_options(key, dimension)) for key, dimension in dimensions.items()]
    firsts = [own[0] for own in options]
    yield {key: value for option in firsts for key, value in option.items()}
    for place, own in enumerate(options):
        for other in own[1:]:
            chosen = [*firsts[:place], other, *firsts[place + 1 :]]
            yield {key: value for option in chosen for key, value in option.items()}


def _options(key: str, dimension: Range | Choice) -> Iterator[Keys]:
    if isinstance(dimension, Range):
        yield from ({key: dimension.low}, {key: dimension.high})
        if dimension.kind != "integer":
            yield {key: within(dimension.low, dimension.high)}
    else:
        for value, branch in zip(dimension.values, dimension.branches, strict=True):
            yield from ({key: value} | corner for corner in _corners(branch))


def _grid(dimensions: Dimensions, prefix: str) -> list[dict[str, int]]:
    points: list[dict[str, int]] = [{}]
    for key, dimension in dimensions.items():
        if isinstance(dimension, Choice) and dimension.kind == "grid":
            own = [
                {prefix + key: place} | below
                for place, branch in enumerate(dimension.branches)
                for below in _grid(branch, branch_name(prefix + key, place))
            ]
            points = [point | more for point in points for more in own]
    return points
