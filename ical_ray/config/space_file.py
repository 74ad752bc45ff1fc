"""A space file: a job, the values that a search may give its keys, and the trials to run first."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import yaml

from ical_ray.config.given import entries, given_keys, keys_in, parse_job, plain_value, read_file, value_of, yaml_root
from ical_ray.config.keys import GROUPS, Keys, check_variable, flatten, parse_value
from ical_ray.config.space import Choice, ChoiceKind, Dimensions, Range, RangeKind, Space, kinds_in, within
from ical_ray.environment import expand_home
from ical_ray.errors import JobError, suggestion

SpaceSource = str | os.PathLike[str] | Mapping[str, Any] | None
BUILT_IN = Space(dimensions={}, first=[{}], is_built_in=True)
_PARTS = ("job", "space", "first", "tune")


@dataclass(frozen=True)
class SpaceFile:
    job: Keys
    space: Space


def read_space(source: SpaceSource) -> SpaceFile:
    """Read a space. Its job file's path starts from the space file's folder, or for a mapping from the current one.

    None, or a mapping that holds only a job's keys, stands for the built-in space.
    """
    if source is None or (isinstance(source, Mapping) and not source.keys() & {"job", "space", "first"}):
        return SpaceFile(given_keys(source), BUILT_IN)
    if isinstance(source, Mapping):
        text = yaml.safe_dump(_as_yaml_types(source), sort_keys=False)
        return _parse_space(text, Path())
    return read_file(source, lambda text: _parse_space(text, expand_home(source).parent))


def _as_yaml_types(value: Any) -> Any:
    """Convert a Python mapping's values to the types that YAML can write."""
    if isinstance(value, Mapping):
        return {name: _as_yaml_types(item) for name, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_as_yaml_types(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value  # NumPy's arrays and numbers


def _parse_space(text: str, folder: Path) -> SpaceFile:
    with yaml_root(text) as root:
        parts = entries(root, "a space file") if root else {}
        if "space" not in parts:
            raise JobError(
                "A space file needs `space:`, with the values to try or the word built-in. tune_spaces/ has examples."
            )
        unknown = [name for name in parts if name not in _PARTS and not name.startswith("tune.")]
        if unknown:
            raise JobError(f"Unknown part {unknown[0]}. {suggestion(unknown[0], _PARTS)} The job's keys go under job.")
        job = _parse_job_part(parts.get("job"), folder)
        tune_keys = flatten({name: plain_value(node) for name, node in parts.items() if name.startswith("tune")})
        if isinstance(parts["space"], yaml.ScalarNode) and parts["space"].value == "built-in":
            if "first" in parts:
                raise JobError("The built-in space has its own order, and the job is its control. Leave first out.")
            return SpaceFile(given_keys(job, tune_keys), BUILT_IN)
        first = [_parse_point(node) for node in _list_items(parts["first"], "first")] if "first" in parts else []
        dimensions = _parse_dimensions(parts["space"], "space")
        if not dimensions:
            raise JobError("space names no key to search.")
        return SpaceFile(given_keys(job, tune_keys), Space(dimensions=dimensions, first=first))


def _parse_job_part(node: yaml.Node | None, folder: Path) -> Keys:
    """Return the keys under `job:`, or those of the job file that it names."""
    if isinstance(node, yaml.MappingNode):
        return keys_in(node)
    if node is None or plain_value(node) is None:
        return {}
    name = str(plain_value(node))
    location = name if "://" in name else folder / expand_home(name)
    return read_file(location, parse_job)


def _list_items(node: yaml.Node, place: str) -> list[yaml.Node]:
    if not isinstance(node, yaml.SequenceNode) or not node.value:
        raise JobError(f"line {node.start_mark.line + 1}: {place} should be a list of values, as in [2, 3].")
    return node.value


def _parse_point(node: yaml.Node) -> Keys:
    entries(node, "an item of first")  # refuses anything but a mapping
    point = keys_in(node)
    check_variable(point, "first")
    return point


def _parse_dimensions(node: yaml.Node, place: str, above: tuple[str, ...] = ()) -> Dimensions:
    """Parse a mapping of searched keys. `above` holds the keys that the enclosing levels search."""
    if node.tag.endswith(":null"):
        return {}
    named = entries(node, place)
    check_variable(named, place)
    repeated = set(named) & set(above)
    if repeated:
        raise JobError(f"{place} searches {repeated.pop()}, which is already searched beside or above it.")
    return {key: _parse_dimension(key, child, (*above, *named)) for key, child in named.items()}


def _parse_dimension(key: str, node: yaml.Node, above: tuple[str, ...]) -> Range | Choice:
    kinds = get_args(RangeKind) + get_args(ChoiceKind)
    line = f"line {node.start_mark.line + 1}"
    if key in GROUPS:
        raise JobError(f"{line}: a space takes its keys whole, as in `loss.lambda:`, and not nested under {key}.")
    parse_value(key, None)  # refuses an unknown key
    given = entries(node, key) if isinstance(node, yaml.MappingNode) else {"choice": node}
    if len(given) != 1 or not set(given) <= set(kinds):
        raise JobError(f"{line}: {key} takes one of {', '.join(kinds)}, as in {{log_uniform: [0.01, 10]}}.")
    ((kind, content),) = given.items()
    if kind in get_args(RangeKind):
        ends = [plain_value(item) for item in _list_items(content, key)]
        return _parse_range(key, kind, ends, line)
    return _parse_choice(key, kind, content, above, line)


def _parse_choice(key: str, kind: str, content: yaml.Node, above: tuple[str, ...], line: str) -> Choice:
    """Parse a list of values, or a mapping from each value to the keys that are searched only with it."""
    if isinstance(content, yaml.MappingNode) and content.value:
        options = [(name, _parse_dimensions(child, f"{key}={name.value}", above)) for name, child in content.value]
    else:
        options = [(item, {}) for item in _list_items(content, key)]
    values = [parse_value(key, value_of(key, name)) for name, _ in options]
    branches = [branch for _, branch in options]
    if any(values.count(value) > 1 for value in values):
        raise JobError(f"{line}: {key} lists a value twice.")
    has_grid_below = any(branch_kind == "grid" for branch in branches for _, branch_kind in kinds_in(branch))
    if kind == "choice" and has_grid_below:
        raise JobError(f"{line}: a grid under a choice would not be run in full. Make {key} a grid too.")
    return Choice.model_validate({"kind": kind, "values": values, "branches": branches})


def _parse_range(key: str, kind: str, ends: list[Any], line: str) -> Range:
    number_types = (int,) if kind == "integer" else (int, float)
    if len(ends) != 2 or any(type(end) not in number_types for end in ends) or not ends[0] < ends[1]:
        numbers = "whole numbers" if kind == "integer" else "numbers"
        raise JobError(f"{line}: {key}: {kind} takes [low, high], two {numbers} in order.")
    if kind == "log_uniform" and ends[0] <= 0:
        raise JobError(f"{line}: {key}: log_uniform cannot reach 0. Put a trial with 0 under first.")
    if not all(isinstance(parse_value(key, end), int | float) for end in ends):
        raise JobError(f"{line}: {key} holds no number, so it takes a choice or a grid.")
    try:
        parse_value(key, ends[0] if kind == "integer" else within(*ends))
    except JobError:
        raise JobError(f"{line}: {key} takes whole numbers, so its range is {{integer: [low, high]}}.") from None
    return Range.model_validate({"kind": kind, "low": ends[0], "high": ends[1]})
