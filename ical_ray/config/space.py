"""A space file: a job, the values that a search may give its keys, and the trials to run first."""

import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import yaml
from pydantic import BaseModel, Field

from ical_ray.config.given import entries, given_keys, keys_in, parse_job, parsed_yaml, plain_value, read_file, value_of
from ical_ray.config.keys import BRANCHES, Keys, check_variable, checked, flatten
from ical_ray.errors import JobError, suggestion

SpaceSource = str | os.PathLike[str] | Mapping[str, Any]
RangeKind = Literal["uniform", "log_uniform", "integer"]
ChoiceKind = Literal["choice", "grid"]
_PARTS = ("job", "space", "first", "tune")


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
        return {key for key, _ in _kinds(self.dimensions)}

    def corners(self) -> list[Keys]:
        """Points that together hold every choice, both ends of every range, and a fraction where it may be drawn."""
        return list(_corners(self.dimensions))

    def grid(self) -> list[dict[str, int]]:
        """Every combination of the grid's values, each as the place of a value by the name of its dimension."""
        return _grid(self.dimensions, "")

    def is_all_grid(self) -> bool:
        return all(kind == "grid" for _, kind in _kinds(self.dimensions))

    def keys_of_kind(self, wanted: RangeKind | ChoiceKind) -> set[str]:
        return {key for key, kind in _kinds(self.dimensions) if kind == wanted}


@dataclass(frozen=True)
class SpaceFile:
    job: Keys
    space: Space


def branch_name(name: str, place: int) -> str:
    """The prefix of the dimensions under one value of a choice. One key may be searched in several branches."""
    return f"{name}#{place}/"


def read_space(source: SpaceSource) -> SpaceFile:
    """A path to a job file starts from the space file's folder, or for a mapping from the current one."""
    if isinstance(source, Mapping):
        text = yaml.safe_dump(_plain(source), sort_keys=False)
        return _parse(text, Path())
    return read_file(source, lambda text: _parse(text, Path(source).expanduser().parent))


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else getattr(value, "tolist", lambda: value)()


def _parse(text: str, folder: Path) -> SpaceFile:
    with parsed_yaml(text) as root:
        parts = entries(root, "a space file") if root else {}
        if "space" not in parts:
            raise JobError("A space file needs `space:`, with the values to try. tune_spaces/ has examples.")
        if unknown := [name for name in parts if name not in _PARTS and not name.startswith("tune.")]:
            raise JobError(f"Unknown part {unknown[0]}. {suggestion(unknown[0], _PARTS)} The job's keys go under job.")
        job: Keys = {}
        if isinstance(node := parts.get("job"), yaml.MappingNode):
            job = keys_in(node)
        elif node is not None and plain_value(node) is not None:
            job = read_file(folder / Path(str(plain_value(node))).expanduser(), parse_job)
        own = flatten({name: plain_value(node) for name, node in parts.items() if name.startswith("tune")})
        first = [_point(node) for node in _items(parts["first"], "first")] if "first" in parts else []
        if not (dimensions := _dimensions(parts["space"], "space")):
            raise JobError("space names no key to search.")
        return SpaceFile(given_keys(job, own), Space(dimensions=dimensions, first=first))


def _items(node: yaml.Node, place: str) -> list[yaml.Node]:
    if not isinstance(node, yaml.SequenceNode) or not node.value:
        raise JobError(f"line {node.start_mark.line + 1}: {place} should be a list of values, as in [2, 3].")
    return node.value


def _point(node: yaml.Node) -> Keys:
    entries(node, "an item of first")
    check_variable(point := keys_in(node), "first")
    return point


def _dimensions(node: yaml.Node, place: str, above: tuple[str, ...] = ()) -> Dimensions:
    if node.tag.endswith(":null"):
        return {}
    named = entries(node, place)
    check_variable(named, place)
    if repeated := set(named) & set(above):
        raise JobError(f"{place} searches {repeated.pop()}, which is already searched beside or above it.")
    return {key: _dimension(key, child, (*above, *named)) for key, child in named.items()}


def _dimension(key: str, node: yaml.Node, above: tuple[str, ...]) -> Range | Choice:
    kinds, line = get_args(RangeKind) + get_args(ChoiceKind), f"line {node.start_mark.line + 1}"
    if key in BRANCHES:
        raise JobError(f"{line}: a space takes its keys whole, as in `loss.lambda:`, and not nested under {key}.")
    checked(key, None)
    given = entries(node, key) if isinstance(node, yaml.MappingNode) else {"choice": node}
    if len(given) != 1 or not set(given) <= set(kinds):
        raise JobError(f"{line}: {key} takes one of {', '.join(kinds)}, as in {{log_uniform: [0.01, 10]}}.")
    ((kind, content),) = given.items()
    if kind in get_args(RangeKind):
        return _range(key, kind, [plain_value(item) for item in _items(content, key)], line)
    if isinstance(content, yaml.MappingNode) and content.value:
        options = [(name, _dimensions(child, f"{key}={name.value}", above)) for name, child in content.value]
    else:
        options = [(item, {}) for item in _items(content, key)]
    values, branches = [checked(key, value_of(key, name)) for name, _ in options], [branch for _, branch in options]
    if any(values.count(value) > 1 for value in values):
        raise JobError(f"{line}: {key} lists a value twice.")
    if kind == "choice" and any(own == "grid" for branch in branches for _, own in _kinds(branch)):
        raise JobError(f"{line}: a grid under a choice would not be run in full. Make {key} a grid too.")
    return Choice.model_validate({"kind": kind, "values": values, "branches": branches})


def _range(key: str, kind: str, ends: list[Any], line: str) -> Range:
    numbers = (int,) if kind == "integer" else (int, float)
    if len(ends) != 2 or any(type(end) not in numbers for end in ends) or not ends[0] < ends[1]:
        raise JobError(
            f"{line}: {key}: {kind} takes [low, high], two {'whole ' * (kind == 'integer')}numbers in order."
        )
    if kind == "log_uniform" and ends[0] <= 0:
        raise JobError(f"{line}: {key}: log_uniform cannot reach 0. Put a trial with 0 under first.")
    if not all(isinstance(checked(key, end), int | float) for end in ends):
        raise JobError(f"{line}: {key} holds no number, so it takes a choice or a grid.")
    try:
        checked(key, ends[0] if kind == "integer" else _within(*ends))
    except JobError:
        raise JobError(f"{line}: {key} takes whole numbers, so its range is {{integer: [low, high]}}.") from None
    return Range.model_validate({"kind": kind, "low": ends[0], "high": ends[1]})


def _within(low: float, high: float) -> float:
    """A value of the range that is no whole number."""
    return low + (high - low) / math.pi


def _kinds(dimensions: Dimensions) -> Iterator[tuple[str, str]]:
    for key, dimension in dimensions.items():
        yield key, dimension.kind
        for branch in dimension.branches if isinstance(dimension, Choice) else []:
            yield from _kinds(branch)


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
            yield {key: _within(dimension.low, dimension.high)}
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
