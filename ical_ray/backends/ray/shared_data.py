"""Trials' data in Ray's object store. Each large part lies there once, however many splits and trials use it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import ray

from ical_ray.pipelines.steps import BlockMapper
from ical_ray.pipelines.train_data import TrainData
from ical_ray.runs.preprocessor import Preprocessor
from ical_ray.runs.resolved_job import ResolvedJob

JOBS_KEPT = 4  # whose data stays when no trial uses it, since a comparison's arms take turns


@dataclass(frozen=True)
class _References:
    arrays: dict[str, ray.ObjectRef]
    weights: ray.ObjectRef
    files: ray.ObjectRef
    vectors: ray.ObjectRef
    rest: ray.ObjectRef


@dataclass
class SharedData:
    """One trial's hold on the parts of a `TrainData`."""

    references: _References | None
    vector_coverage: dict[str, float] | None

    def get(self, with_test_rows: bool) -> TrainData:
        parts = self.references
        assert parts
        data: TrainData = ray.get(parts.rest)
        split = data.split if with_test_rows else replace(data.split, test=data.split.test[:0])
        arrays = {name: ray.get(array) for name, array in parts.arrays.items()}
        weights, files, vectors = ray.get([parts.weights, parts.files, parts.vectors])
        return replace(data, split=split, arrays=arrays, weights=weights, files=files, vectors=vectors)

    def release(self) -> None:
        """Let go of the data. Ray Tune keeps every trial's config to the end, and then pins what that refers to."""
        self.references = None


@dataclass(frozen=True)
class _Kept:
    """A job's data. The job and the parts are known by their identity, which no other object takes while they live."""

    resolved: ResolvedJob
    shared: SharedData
    parts: list[tuple[Any, ray.ObjectRef]]


class ObjectStore:
    """Preprocesses a study's jobs, and keeps the data of the latest few in the object store."""

    def __init__(self, preprocessor: Preprocessor, mapper_for: Callable[[ResolvedJob], BlockMapper]) -> None:
        self.preprocessor = preprocessor
        self.mapper_for = mapper_for
        self._kept: dict[tuple[int, int, str], _Kept] = {}  # the latest last

    def share(self, resolved: ResolvedJob, use_gpu: bool) -> SharedData:
        """Return the job's data. If `preprocessor` has pending steps for it, this needs free cores."""
        key = (id(resolved.pipeline), id(resolved.split), " ".join(resolved.code))
        kept = self._kept.pop(key, None) or self._put(resolved, use_gpu)
        self._kept[key] = kept
        if len(self._kept) > JOBS_KEPT:
            del self._kept[next(iter(self._kept))]
        return replace(kept.shared)

    def _put(self, resolved: ResolvedJob, use_gpu: bool) -> _Kept:
        data = self.preprocessor.train_data(resolved, self.mapper_for(resolved), use_gpu)
        known = {id(part): reference for kept in self._kept.values() for part, reference in kept.parts}
        parts = []

        def put(part: Any) -> ray.ObjectRef:
            reference = known[id(part)] if id(part) in known else ray.put(part)
            parts.append((part, reference))
            return reference

        references = _References(
            arrays={name: put(array) for name, array in data.arrays.items()},
            weights=put(data.weights),
            files=put(data.files),
            vectors=put(data.vectors),
            rest=ray.put(data.without_shared_parts()),
        )
        return _Kept(resolved, SharedData(references, data.vector_coverage), parts)
