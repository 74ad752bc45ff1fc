"""Trials' rows: prepared once for each corpus, assembled once for each split, and shared through the object store."""

from dataclasses import dataclass, replace
from typing import Any

import ray

from ical_ray.cluster.prepare import cache_name, cached, prepare
from ical_ray.data.transforms import Prepared
from ical_ray.runs.storage import Folder
from ical_ray.tasks.examples import Examples, assemble, report_coverage
from ical_ray.tasks.plan import Plan


@dataclass(frozen=True)
class Shared:
    """`Examples` in the object store. Its large parts lie there once, however many splits use them."""

    inputs: Any
    weights: Any
    rest: Any
    vector_coverage: dict[str, float] | None

    def get(self, with_test_rows: bool) -> Examples:
        inputs, weights, rest = ray.get([self.inputs, self.weights, self.rest])
        split = rest.split if with_test_rows else replace(rest.split, test=rest.split.test[:0])
        return replace(rest, inputs=inputs, weights=weights, split=split)


class Supply:
    def __init__(self) -> None:
        self.prepared: dict[str, Prepared] = {}
        # By the identity of objects, which are kept beside what was made of them so that no other takes it.
        self.shared: dict[tuple[int, int], tuple[Plan, Shared]] = {}
        self.stored: dict[int, tuple[Any, Any]] = {}
        self.reported: set[tuple[int, int]] = set()

    def has(self, plan: Plan) -> bool:
        """Whether `get` needs no Ray Data, which would find no core while trials hold them all."""
        job = plan.job
        name = cache_name(plan.corpus, plan.draft, frozen=job.model.freeze)
        if name not in self.prepared and (
            rows := cached(plan.corpus, plan.draft, Folder(job.storage), frozen=job.model.freeze)
        ):
            self.prepared[name] = rows
        return name in self.prepared

    def get(self, plan: Plan, use_gpu: bool) -> Shared:
        job, key = plan.job, (id(plan.draft), id(plan.split))
        name = cache_name(plan.corpus, plan.draft, frozen=job.model.freeze)
        if name not in self.prepared:
            storage = Folder(job.storage)
            self.prepared[name] = prepare(plan.corpus, plan.draft, storage, frozen=job.model.freeze, use_gpu=use_gpu)
        if key not in self.shared:
            examples = assemble(plan.draft, plan.corpus, self.prepared[name], plan.split, plan.vectors)
            if (pair := (id(plan.corpus), id(plan.vectors))) not in self.reported:
                report_coverage(examples)
                self.reported.add(pair)
            rest = ray.put(replace(examples, inputs=examples.inputs[:0], weights=None))
            parts = self._put(examples.inputs), self._put(examples.weights)
            self.shared[key] = plan, Shared(*parts, rest, examples.vector_coverage)
        return self.shared[key][1]

    def _put(self, value: Any) -> Any:
        if id(value) not in self.stored:
            self.stored[id(value)] = value, ray.put(value)
        return self.stored[id(value)][1]
