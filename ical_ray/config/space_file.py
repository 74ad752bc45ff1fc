"""A space file: a job, the values that a search may give its keys, and the trials to run first."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import yaml

from ical_ray.config.given import entries, given_keys, keys_in, parse_job, parsed_yaml, plain_value, read_file, value_of
from ical_ray.config.keys import BRANCHES, Keys, check_variable, checked, flatten
from ical_ray.config.space import Choice, ChoiceKind, Dimensions, Range, RangeKind, Space, kinds_in, within
from ical_ray.errors import JobError, suggestion

SpaceSource = str | os.PathLike[str] | Mapping[str, Any]
_PARTS = ("job", "space", "first", "tune")


@dataclass(frozen=True)
class SpaceFile:
    job: Keys
    space: Space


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
            name = str(plain_value(node))
            job = read_file(name if "://" in name else folder / Path(name).expanduser(), parse_job)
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
    if kind == "choice" and any(own == "grid" for branch in branches for _, own in kinds_in(branch)):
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
        checked(key, ends[0] if kind == "integer" else within(*ends))
    except JobError:
        raise JobError(f"{line}: {key} takes whole numbers, so its range is {{integer: [low, high]}}.") from None
    return Range.model_validate({"kind": kind, "low": ends[0], "high": ends[1]})
