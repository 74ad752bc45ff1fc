"""Trials' data in Ray's object store. Each large part lies there once, however many splits and trials use it."""

from dataclasses import dataclass, replace
from typing import Any

import ray

from ical_ray.pipelines.steps import BlockMapper
from ical_ray.pipelines.train_data import TrainData
from ical_ray.runs.preprocessor import Preprocessor
from ical_ray.runs.resolved_job import ResolvedJob


@dataclass(frozen=True)
class SharedData:
    """References to the parts of a `TrainData`."""

    arrays: dict[str, ray.ObjectRef]
    weights: ray.ObjectRef
    files: ray.ObjectRef
    rest: ray.ObjectRef
    vector_coverage: dict[str, float] | None

    def get(self, with_test_rows: bool) -> TrainData:
        data: TrainData = ray.get(self.rest)
        split = data.split if with_test_rows else replace(data.split, test=data.split.test[:0])
        arrays = {name: ray.get(array) for name, array in self.arrays.items()}
        return replace(data, split=split, arrays=arrays, weights=ray.get(self.weights), files=ray.get(self.files))


class ObjectStore:
    """Preprocesses a study's jobs, and puts each result in the object store once."""

    def __init__(self, preprocessor: Preprocessor, backend: BlockMapper) -> None:
        self.preprocessor = preprocessor
        self.backend = backend
        # By the identity of objects, which are kept beside what was made of them so that no other takes it.
        self._shared: dict[tuple[int, int, str], tuple[ResolvedJob, SharedData]] = {}
        self._references: dict[int, tuple[Any, ray.ObjectRef]] = {}

    def share(self, resolved: ResolvedJob, use_gpu: bool) -> SharedData:
        """Return the job's data. If `preprocessor` has pending steps for it, this needs free cores."""
        key = (id(resolved.pipeline), id(resolved.split), " ".join(resolved.code))
        if key not in self._shared:
            data = self.preprocessor.train_data(resolved, self.backend, use_gpu)
            shared = SharedData(
                arrays={name: self._put(array) for name, array in data.arrays.items()},
                weights=self._put(data.weights),
                files=self._put(data.files),
                rest=ray.put(replace(data, arrays={}, weights=None, files={})),
                vector_coverage=data.vector_coverage,
            )
            self._shared[key] = resolved, shared
        return self._shared[key][1]

    def _put(self, value: Any) -> ray.ObjectRef:
        if id(value) not in self._references:
            self._references[id(value)] = value, ray.put(value)
        return self._references[id(value)][1]
