"""Runs' rows: prepared once for each dataset, assembled once for each split, and shared through the object store."""

import logging
from dataclasses import dataclass, replace
from typing import Any

import ray

from ical_ray.backends.ray.connect import explained
from ical_ray.backends.ray.data import Preparer
from ical_ray.io.paths import Location
from ical_ray.pipelines.steps import prepared_bytes
from ical_ray.pipelines.train_data import LARGE_PARTS, TrainData, assemble, report_coverage
from ical_ray.runs.resolved_job import ResolvedJob

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Shared:
    """`TrainData` in the object store. Its large parts lie there once, however many splits use them."""

    large: list[Any]
    rest: Any
    vector_coverage: dict[str, float] | None

    def get(self, with_test_rows: bool) -> TrainData:
        rest, *large = ray.get([self.rest, *self.large])
        split = rest.split if with_test_rows else replace(rest.split, test=rest.split.test[:0])
        return replace(rest, split=split, **dict(zip(LARGE_PARTS, large, strict=True)))


class Supply:
    def __init__(self, storage: Location) -> None:
        self.preparer = Preparer(storage)
        # By the identity of objects, which are kept beside what was made of them so that no other takes it.
        self.shared: dict[tuple[int, int], tuple[ResolvedJob, Shared]] = {}
        self.stored: dict[int, tuple[Any, Any]] = {}
        self.reported: set[tuple[int, int]] = set()

    def has(self, resolved: ResolvedJob) -> bool:
        """Whether `get` needs no core, which it would not find while trials hold them all."""
        return self.preparer.has(resolved.dataset, resolved.draft, resolved.streams)

    def examples(self, resolved: ResolvedJob, use_gpu: bool) -> TrainData:
        prepared = self.preparer.prepare(resolved.dataset, resolved.draft, use_gpu, resolved.streams)
        with explained("Reading the prepared rows"):
            examples = assemble(resolved.draft, resolved.dataset, prepared, resolved.split, resolved.vectors)
        if (pair := (id(resolved.dataset), id(resolved.vectors))) not in self.reported:
            report_coverage(examples)
            if resolved.streams:
                size = prepared_bytes(resolved.draft, resolved.dataset) / 2**20
                log.info("The prepared rows take %s MB, and are streamed (scaling.stream_above_mb)", f"{size:,.0f}")
            self.reported.add(pair)
        return examples

    def get(self, resolved: ResolvedJob, use_gpu: bool) -> Shared:
        if (key := (id(resolved.draft), id(resolved.split))) not in self.shared:
            examples = self.examples(resolved, use_gpu)
            large = [self._put(getattr(examples, part)) for part in LARGE_PARTS]
            nothing: dict[str, Any] = dict.fromkeys(LARGE_PARTS)
            self.shared[key] = resolved, Shared(large, ray.put(replace(examples, **nothing)), examples.vector_coverage)
        return self.shared[key][1]

    def _put(self, value: Any) -> Any:
        if id(value) not in self.stored:
            self.stored[id(value)] = value, ray.put(value)
        return self.stored[id(value)][1]
