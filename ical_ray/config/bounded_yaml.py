"""YAML within the limits of `limits.py`. Without them, ten lines of aliases can stand for a billion values."""

import re
from dataclasses import dataclass
from typing import Any

import yaml

from ical_ray.config.limits import MAX_JOB_DEPTH, MAX_JOB_VALUES
from ical_ray.errors import JobError


@dataclass(frozen=True)
class _Size:
    """A node's size, with each alias counted as all that it stands for."""

    values: int
    levels: int


class Loader(yaml.SafeLoader):
    """A safe loader that refuses a document which is too deep or too large, before it builds any value."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.depth = 0
        self.sizes: dict[yaml.Node, _Size] = {}  # of the finished nodes

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        line = self.peek_event().start_mark.line + 1
        self.depth += 1
        node = super().compose_node(parent, index) if self.depth <= MAX_JOB_DEPTH else None
        self.depth -= 1
        if node is None or self.depth + self._measure(node).levels > MAX_JOB_DEPTH:
            raise JobError(f"line {line}: values are nested more than {MAX_JOB_DEPTH} deep, which is the limit.")
        if max(self.sizes[node].values, len(self.sizes)) > MAX_JOB_VALUES:
            raise JobError(
                f"line {line}: with its aliases spelt out, this passes the limit of {MAX_JOB_VALUES:,} values."
            )
        return node

    def _measure(self, node: yaml.Node) -> _Size:
        if node.end_mark is None:  # an alias inside the very thing that it names
            return _Size(MAX_JOB_VALUES, MAX_JOB_DEPTH)
        if node not in self.sizes:
            children = [self.sizes[child] for child in _children_of(node)]
            self.sizes[node] = _Size(
                values=1 + sum(child.values for child in children),
                levels=1 + max((child.levels for child in children), default=0),
            )
        return self.sizes[node]


def _children_of(node: yaml.Node) -> list[yaml.Node]:
    if isinstance(node, yaml.ScalarNode):
        return []
    if isinstance(node, yaml.MappingNode):
        return [part for pair in node.value for part in pair]
    return node.value


# `1e-3` is a number everywhere but in YAML 1.1.
Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"^[-+]?[\d.]+[eE][-+]?\d+$"), list("-+.0123456789"))
