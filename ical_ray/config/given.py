"""What the user asked for: a job file, then overrides."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import yaml

from ical_ray.config.bounded_yaml import Loader
from ical_ray.config.keys import (
    GROUPS,
    STUDY_SECTIONS,
    VARIANTS,
    Keys,
    flatten,
    holds_text,
    holds_texts,
    is_free_form,
    merged,
    parse_value,
    shown,
    strip_variant,
    without_none,
)
from ical_ray.config.label_map import LABEL_MAP, entry_of
from ical_ray.config.limits import MAX_JOB_BYTES
from ical_ray.config.registration import REGISTER
from ical_ray.credentials import scrub_uri
from ical_ray.environment import expand_home
from ical_ray.errors import JobError, at

JobSource = str | os.PathLike[str] | Mapping[str, Any] | None
Overrides = Mapping[str, Any] | Iterable[str] | None
Parsed = TypeVar("Parsed")
log = logging.getLogger(__name__)


def given_keys(job: JobSource = None, overrides: Overrides = None) -> Keys:
    """Return the keys that the job and the overrides set, each validated alone. None asks for the default."""
    if not isinstance(job, str | os.PathLike | Mapping | None):
        raise JobError("A job is a file's path or a mapping. Pass key=value texts as overrides.")
    job_keys = read_file(job, parse_job) if isinstance(job, str | os.PathLike) else _read_mapping(job or {})
    # Merging into nothing gathers the job's own `compare.arms.NAME.KEY` keys into variants.
    return merged(merged({}, job_keys), _read_overrides(overrides))


def keys_for(verb: str, keys: Keys) -> Keys:
    """Drop the keys of the other verbs, with a warning, so that one job file serves them all."""
    ignored = [key for key in without_none(keys) if key.startswith(STUDY_SECTIONS) and not key.startswith(f"{verb}.")]
    if keys.get(REGISTER) and verb in ("compare", "audit"):  # they keep no model
        ignored.append(REGISTER)
    if ignored:
        log.warning("`ical %s` takes no notice of %s", verb, ", ".join(ignored))
    return {key: value for key, value in keys.items() if key not in ignored}


def only_keys(overrides: Overrides, allowed: Sequence[str], verb: str) -> Keys:
    """Parse the overrides of a verb that takes the rest of its job from a run, and refuse any but `allowed`."""
    keys = without_none(given_keys(None, overrides))
    for key in keys:
        if key not in allowed:
            raise JobError(f"{key} has no effect on {verb}, which takes only {', '.join(allowed)}.")
    return keys


def _read_overrides(overrides: Overrides) -> Keys:
    if isinstance(overrides, Mapping):
        return _read_mapping(overrides)
    if isinstance(overrides, str):
        return _parse_override(overrides)
    keys: Keys = {}
    for text in overrides or []:
        keys |= _parse_override(text)
    return keys


def _read_mapping(tree: Mapping[str, Any]) -> Keys:
    return {key: parse_value(key, value) for key, value in flatten(tree).items()}


def read_file(location: str | os.PathLike[str], parse: Callable[[str], Parsed]) -> Parsed:
    """Read a job or space file with `parse`, and name the file in any error."""
    if "://" in os.fspath(location):
        raise JobError(
            f"Cannot read the job file {scrub_uri(os.fspath(location))}: it must be a path on this machine. "
            "If it is data, write data.path=URI."
        )
    path = expand_home(location)
    try:
        with path.open("rb") as file:
            content = file.read(MAX_JOB_BYTES + 1)
        if len(content) > MAX_JOB_BYTES:
            raise JobError(
                f"A job file may have {MAX_JOB_BYTES:,} bytes, and this is larger. If it is data, write data.path=FILE."
            )
        return parse(content.decode("utf-8-sig"))
    except OSError as error:
        raise JobError(f"Cannot read the job file {path}: {error.strerror}. Keys are written key=value.") from None
    except UnicodeDecodeError:
        raise JobError(f"The job file {path} is not UTF-8 text. Save it as UTF-8.") from None
    except JobError as error:
        raise JobError(f"{path}: {error}") from None


def parse_job(text: str) -> Keys:
    """Return the validated keys of a job file's text."""
    with yaml_root(text) as root:
        if root is not None and not isinstance(root, yaml.MappingNode):
            raise JobError("A job file is YAML that maps keys to values. To train on a table, write data.path=FILE.")
        return keys_in(root) if root else {}


@contextmanager
def yaml_root(text: str) -> Iterator[yaml.Node | None]:
    """Yield the YAML's root node, and explain YAML errors within the block: some show only as values are read."""
    try:
        yield yaml.compose(text, Loader)
    except yaml.YAMLError as error:
        raise JobError(f"Not valid YAML: {_describe_yaml_error(error)}") from None


def keys_in(root: yaml.Node) -> Keys:
    """Return the validated keys of a YAML mapping. An error names its line."""
    keys: Keys = {}
    for key, node in _leaves("", root):
        try:
            if key in keys:
                raise JobError(f"{key} is set twice. Keep one.")
            keys[key] = parse_value(key, value_of(key, node))
        except JobError as error:
            raise JobError(f"line {node.start_mark.line + 1}: {error}") from None
    return keys


def _parse_override(override: str) -> Keys:
    key, equals, text = override.partition("=")
    is_uri = "://" in key and entry_of(strip_variant(key)) is None  # a class may be named by one
    if not equals or is_uri:
        raise JobError(f"Expected key=value, not {shown(override)}.")
    if holds_text(strip_variant(key)) or not text.strip():
        return {key: parse_value(key, text)}
    try:
        node = at(key, yaml.compose, text, Loader)
        if node is None:
            return {}
        return {leaf_key: parse_value(leaf_key, value_of(leaf_key, leaf)) for leaf_key, leaf in _leaves(key, node)}
    except yaml.YAMLError as error:
        parse_value(key, None)  # an unknown key is the greater mistake
        raise JobError(f"{key} cannot be {shown(text)}: {_describe_yaml_error(error)}") from None


def _leaves(key: str, node: yaml.Node) -> Iterable[tuple[str, yaml.Node]]:
    """Yield each dotted key at or under `key`, with the node of its value."""
    if isinstance(node, yaml.MappingNode) and (key in GROUPS or "." not in key):
        for name, child in node.value:
            yield from _leaves(f"{key}.{name.value}" if key else str(name.value), child)
    elif not (key in GROUPS and node.tag.endswith(":null")):
        yield key, node


def value_of(key: str, node: yaml.Node) -> Any:
    """Return a node's value. A scalar stays text for its key's type to interpret, so `007` can be a name."""
    if isinstance(node, yaml.ScalarNode) and not is_free_form(strip_variant(key)) and not node.tag.endswith(":null"):
        return node.value
    if isinstance(node, yaml.SequenceNode) and holds_texts(strip_variant(key)):
        return [item.value if isinstance(item, yaml.ScalarNode) else plain_value(item) for item in node.value]
    if strip_variant(key) == LABEL_MAP and isinstance(node, yaml.MappingNode):
        return _label_map_in(node)
    if key in VARIANTS and isinstance(node, yaml.MappingNode):
        return {name: _variant_value(child) for name, child in entries(node, key).items()}
    return plain_value(node)


def _label_map_in(node: yaml.MappingNode) -> dict[str, str]:
    """Return the map's names as they are written, so that `no` and `007` stay names."""
    if not all(isinstance(part, yaml.ScalarNode) for pair in node.value for part in pair):
        raise JobError(f"{LABEL_MAP} should map each old name to one new name, as in {{a: c, b: c}}.")
    nodes = entries(node, LABEL_MAP)
    for name, child in nodes.items():
        if child.tag.endswith(":null"):
            raise JobError(
                f"{LABEL_MAP} has no new name for {name!r}. Write {{old: new}}, with a space after the colon, and "
                "quote a name that holds a comma or is `null`. To leave a label's rows out, use data.missing_labels."
            )
    return {name: child.value for name, child in nodes.items()}


def plain_value(node: yaml.Node) -> Any:
    """Return a node's value as YAML itself reads it."""
    try:
        return Loader("").construct_document(node)
    except (ValueError, LookupError, AttributeError) as error:  # as for the date 2026-13-45, or `!!bool maybe`
        raise yaml.MarkedYAMLError(problem=f"cannot read a value ({error})", problem_mark=node.start_mark) from None


def entries(node: yaml.Node, place: str) -> dict[str, yaml.Node]:
    """Return a mapping's nodes by name, and refuse a repeated name, which YAML would let hide the first."""
    if not isinstance(node, yaml.MappingNode):
        raise JobError(f"line {node.start_mark.line + 1}: {place} should map names to values.")
    names = [str(name.value) for name, _ in node.value]
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise JobError(f"{place} has {repeated[0]} twice. Keep one.")
    return {name: child for name, (_, child) in zip(names, node.value, strict=True)}


def _describe_yaml_error(error: yaml.YAMLError) -> str:
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"{error.problem}, on line {error.problem_mark.line + 1}."
    return str(error)


def _variant_value(node: yaml.Node) -> Any:
    if not isinstance(node, yaml.MappingNode):
        return plain_value(node)
    return {key: value_of(key, leaf) for key, leaf in _leaves("", node)}
