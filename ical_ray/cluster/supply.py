"""Runs' rows: prepared once for each corpus, assembled once for each split, and shared through the object store."""

import logging
from dataclasses import dataclass, replace
from typing import Any

import ray

from ical_ray.cluster.connect import explained
from ical_ray.cluster.prepare import Preparer
from ical_ray.runs.storage import Folder
from ical_ray.tasks.examples import LARGE_PARTS, Examples, assemble, report_coverage
from ical_ray.tasks.plan import Plan
from ical_ray.tasks.steps import prepared_bytes

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Shared:
    """`Examples` in the object store. Its large parts lie there once, however many splits use them."""

    large: list[Any]
    rest: Any
    vector_coverage: dict[str, float] | None

    def get(self, with_test_rows: bool) -> Examples:
        rest, *large = ray.get([self.rest, *self.large])
        split = rest.split if with_test_rows else replace(rest.split, test=rest.split.test[:0])
        return replace(rest, split=split, **dict(zip(LARGE_PARTS, large, strict=True)))


class Supply:
    def __init__(self, storage: Folder) -> None:
        self.preparer = Preparer(storage)
        # By the identity of objects, which are kept beside what was made of them so that no other takes it.
        self.shared: dict[tuple[int, int], tuple[Plan, Shared]] = {}
        self.stored: dict[int, tuple[Any, Any]] = {}
        self.reported: set[tuple[int, int]] = set()

    def has(self, plan: Plan) -> bool:
        """Whether `get` needs no core, which it would not find while trials hold them all."""
        return self.preparer.has(plan.corpus, plan.draft, plan.streams)

    def examples(self, plan: Plan, use_gpu: bool) -> Examples:
        prepared = self.preparer.prepare(plan.corpus, plan.draft, use_gpu, plan.streams)
        with explained("Reading the prepared rows"):
            examples = assemble(plan.draft, plan.corpus, prepared, plan.split, plan.vectors)
        if (pair := (id(plan.corpus), id(plan.vectors))) not in self.reported:
            report_coverage(examples)
            if plan.streams:
                size = prepared_bytes(plan.draft, plan.corpus) / 2**20
                log.info("The prepared rows take %s MB, and are streamed (scaling.stream_above_mb)", f"{size:,.0f}")
            self.reported.add(pair)
        return examples

    def get(self, plan: Plan, use_gpu: bool) -> Shared:
        if (key := (id(plan.draft), id(plan.split))) not in self.shared:
            examples = self.examples(plan, use_gpu)
            large = [self._put(getattr(examples, part)) for part in LARGE_PARTS]
            nothing: dict[str, Any] = dict.fromkeys(LARGE_PARTS)
            self.shared[key] = plan, Shared(large, ray.put(replace(examples, **nothing)), examples.vector_coverage)
        return self.shared[key][1]

    def _put(self, value: Any) -> Any:
        if id(value) not in self.stored:
            self.stored[id(value)] = value, ray.put(value)
        return self.stored[id(value)][1]
