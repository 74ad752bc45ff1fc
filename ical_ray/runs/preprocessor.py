"""A resolved job → the data that its workers train on, by way of the cache."""

import logging
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from ical_ray.data.splits import group_ids
from ical_ray.io.paths import Location
from ical_ray.pipelines.cache import ABSENT_OR_DAMAGED, Entry, StepCache
from ical_ray.pipelines.shards import Shards
from ical_ray.pipelines.steps import BlockMapper, Step
from ical_ray.pipelines.train_data import TrainData
from ical_ray.runs.resolved_job import ResolvedJob

log = logging.getLogger(__name__)


class Preprocessor:
    """Hands out each step's result as one array for as long as anyone holds it, so that a study's trials share it."""

    def __init__(self, storage: Location) -> None:
        self.storage = storage
        self._entries: dict[Location, Entry] = {}
        self._arrays = WeakValueDictionary[Location, Any]()  # of the entries that are in memory
        self._vectors = WeakValueDictionary[tuple[str, str], np.ndarray]()  # by the tokens' folder and a fingerprint
        self._announced: set[str] = set()

    def pending_steps(self, resolved: ResolvedJob) -> list[Step]:
        """Return the steps whose results are not in the cache."""
        caches = (StepCache(self.storage, step, resolved.dataset) for step in resolved.steps())
        return [cache.step for cache in caches if self._cached(cache, resolved.is_streamed) is None]

    def train_data(self, resolved: ResolvedJob, backend: BlockMapper, use_gpu: bool = False) -> TrainData:
        """Run the pending steps on the backend, and learn from the job's training rows what the model starts from."""
        is_streamed = resolved.is_streamed
        in_files: dict[str, Shards] = {}
        arrays: dict[str, Any] = {}
        lexicon: list[str] = []
        for step in resolved.steps():
            cache = StepCache(self.storage, step, resolved.dataset)
            array = self._cached(cache, is_streamed)
            if array is None:
                cache.compute(backend, in_files, use_gpu)
                array = self._load(cache, is_streamed)
            entry = self._entries[cache.folder]
            in_files[step.output] = entry.array
            arrays[step.output] = array
            lexicon = entry.lexicon or lexicon

        pipeline = resolved.pipeline
        data = TrainData(
            config=pipeline.config,
            arrays=arrays,
            labels=resolved.dataset.labels,
            hashes=resolved.dataset.hashes,
            groups=group_ids(resolved.dataset),
            split=resolved.split,
            weights=pipeline.weights,
            files=pipeline.files,
            code=resolved.code,
            map_windows=backend.map_windows,
        )
        with backend.explaining("Reading the prepared rows"):
            fit = partial(_fitted, resolved, lexicon)
            folds = [fit(replace(data, split=split)).without_shared_parts() for split in resolved.folds]
            data = replace(fit(data), folds=folds)
        if data.vectors is not None:
            key = (in_files["inputs"].folder, pipeline.fingerprints()["vectors_fingerprint"])
            data = replace(data, vectors=self._vectors.setdefault(key, data.vectors))
        self._announce(resolved, data)
        return data

    def _cached(self, cache: StepCache, is_streamed: bool) -> Any:
        """Return the step's result, or None if the cache has none that is whole."""
        if is_streamed and cache.folder in self._entries:
            return self._entries[cache.folder].array
        array = None if is_streamed else self._arrays.get(cache.folder)
        if array is None:
            with suppress(*ABSENT_OR_DAMAGED):
                array = self._load(cache, is_streamed)
        return array

    def _load(self, cache: StepCache, is_streamed: bool) -> Any:
        entry = cache.load()
        array = entry.array if is_streamed else entry.array.whole()
        if not is_streamed:
            self._arrays[cache.folder] = array
        self._entries[cache.folder] = entry
        return array

    def _announce(self, resolved: ResolvedJob, data: TrainData) -> None:
        """Say, once for each dataset and vectors, how well those cover it and whether it is streamed."""
        subject = f"{resolved.dataset.fingerprint} {resolved.job.model.vectors}"
        if subject in self._announced:
            return
        self._announced.add(subject)
        if data.vector_coverage:
            log.info(
                "The vectors cover %.1f%% of the training words and %.1f%% of their occurrences",
                100 * data.vector_coverage["words"],
                100 * data.vector_coverage["tokens"],
            )
        if data.is_streamed:
            megabytes = f"{resolved.preprocessed_bytes / 2**20:,.0f}"
            log.info("The prepared rows take %s MB, and are streamed (scaling.stream_above_mb)", megabytes)


def _fitted(resolved: ResolvedJob, lexicon: list[str], data: TrainData) -> TrainData:
    """Return the data with what is learnt from its training rows, and with the classes that only other rows have."""
    data = resolved.pipeline.fit_preprocessing(resolved.job, resolved.dataset, data, lexicon)
    task = resolved.task
    is_untrained = (task.class_counts(data.labels) > 0) & (task.class_counts(data.labels[data.split.train]) == 0)
    untrained = list(compress(data.config.classes, is_untrained))
    return replace(data, config=data.config.model_copy(update={"untrained_classes": untrained}))
