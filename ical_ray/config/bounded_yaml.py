"""YAML within the limits of `limits.py`. Without them, ten lines of aliases can stand for a billion values."""

import re
from typing import Any

import yaml

from ical_ray.config.limits import MAX_JOB_DEPTH, MAX_JOB_VALUES
from ical_ray.errors import JobError


class Loader(yaml.SafeLoader):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.depth = 0
        self.extents: dict[yaml.Node, tuple[int, int]] = {}  # the values in each finished node, and its levels

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        line, self.depth = self.peek_event().start_mark.line + 1, self.depth + 1
        node = super().compose_node(parent, index) if self.depth <= MAX_JOB_DEPTH else None
        self.depth -= 1
        if node is None or self.depth + self._extent(node)[1] > MAX_JOB_DEPTH:
            raise JobError(f"line {line}: values are nested more than {MAX_JOB_DEPTH} deep, which is the limit.")
        if max(self.extents[node][0], len(self.extents)) > MAX_JOB_VALUES:
            raise JobError(
                f"line {line}: with its aliases spelt out, this passes the limit of {MAX_JOB_VALUES:,} values."
            )
        return node

    def _extent(self, node: yaml.Node) -> tuple[int, int]:
        if node.end_mark is None:  # an alias inside the very thing that it names
            return MAX_JOB_VALUES, MAX_JOB_DEPTH
        if node not in self.extents:
            children = [] if isinstance(node, yaml.ScalarNode) else node.value
            if isinstance(node, yaml.MappingNode):
                children = [part for pair in children for part in pair]
            values, levels = zip((0, 0), *(self.extents[child] for child in children), strict=True)
            self.extents[node] = 1 + sum(values), 1 + max(levels)
        return self.extents[node]


# `1e-3` is a number everywhere but in YAML 1.1.
Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"^[-+]?[\d.]+[eE][-+]?\d+$"), list("-+.0123456789"))
