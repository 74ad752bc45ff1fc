"""Ray Data runs the steps that prepare a corpus, once for each corpus and settings."""

import hashlib
import json
import logging
import uuid
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import ray

from ical_ray.cluster.connect import native_stderr_redirected
from ical_ray.data import transforms
from ical_ray.data.corpus import Corpus
from ical_ray.data.transforms import Prepared
from ical_ray.errors import JobError
from ical_ray.runs.storage import Folder
from ical_ray.tasks.blueprint import Blueprint
from ical_ray.tasks.draft import Draft
from ical_ray.tasks.features import Features
from ical_ray.tasks.steps import Step, steps_of

if TYPE_CHECKING:
    from ray.data import Dataset

VERSION = 3  # raise it when a transform changes, so that older caches are passed over
MANIFEST = "manifest.json"
_ABSENT_OR_DAMAGED = (OSError, ValueError)
log = logging.getLogger(__name__)


class Preparer:
    """Keeps what it has read, so that the trials of a study hold each step's result once."""

    def __init__(self, storage: Folder) -> None:
        self.storage = storage
        self.read: dict[str, tuple[np.ndarray, list[str]]] = {}

    def has(self, corpus: Corpus, draft: Draft) -> bool:
        """Whether `prepare` needs no Ray Data."""
        return all(self._is_cached(corpus, step) for step in steps_of(draft))

    def prepare(self, corpus: Corpus, draft: Draft, use_gpu: bool = False) -> Prepared:
        arrays, lexicon = dict[str, np.ndarray](), list[str]()
        for step in steps_of(draft):
            if not self._is_cached(corpus, step):
                log.info("%s with Ray Data", step.doing)
                _write(
                    _dataset(step.batch_of(corpus, arrays), step.block_rows),
                    step,
                    draft,
                    self._cache(corpus, step),
                    use_gpu,
                )
                self._load(corpus, step)
            arrays[step.gives], lexicon = self.read[self._cache(corpus, step).uri]
        return Prepared(lexicon=lexicon, **arrays)

    def _cache(self, corpus: Corpus, step: Step) -> Folder:
        key = json.dumps([VERSION, corpus.fingerprint, step.doing, step.settings], sort_keys=True)
        return self.storage / ".prepared" / hashlib.sha256(key.encode()).hexdigest()[:32]

    def _is_cached(self, corpus: Corpus, step: Step) -> bool:
        if (name := self._cache(corpus, step).uri) not in self.read:
            with suppress(*_ABSENT_OR_DAMAGED):
                self._load(corpus, step)
        return name in self.read

    def _load(self, corpus: Corpus, step: Step) -> None:
        manifest = (cache := self._cache(corpus, step)).read_json(MANIFEST)
        parts = cache / manifest["parts"]
        tables = (pq.read_table(parts.path(name), filesystem=parts.filesystem) for name in parts.names())
        array = transforms.as_array(tables, step.dtype, step.shape_for(corpus))
        self.read[cache.uri] = array, manifest["lexicon"]


def _dataset(table: pa.Table, block_rows: int) -> "Dataset":
    from ray.data import from_arrow  # slow to import, and not needed when the cache has the rows

    rows = np.arange(len(table))
    # `take` copies, where a slice would be sent with the whole table behind it.
    return from_arrow([table.take(block) for block in np.array_split(rows, -(-len(rows) // block_rows))])


def _write(dataset: "Dataset", step: Step, draft: Draft, cache: Folder, use_gpu: bool) -> None:
    """Each attempt writes to a folder of its own, and the manifest publishes it once it is complete."""
    parts, lexicon = uuid.uuid4().hex, list[str]()
    try:
        if step.transform == "tokens":
            dataset, lexicon = _tokens(dataset, *step.settings)
        elif step.transform == "features":
            dataset = _features(dataset, draft, step.block_rows, use_gpu)
        else:
            dataset = _map(dataset, step.transform)
        dataset.write_parquet(cache.path(parts), filesystem=cache.filesystem)
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, JobError):  # a damaged image
            raise error.cause from None
        raise
    cache.write_json(MANIFEST, {"parts": parts, "lexicon": lexicon})


def _tokens(texts: "Dataset", tokenizer: str, max_tokens: int) -> tuple["Dataset", list[str]]:
    tokens = _map(texts, transforms.tokenize_batch, tokenizer=tokenizer, max_tokens=max_tokens).materialize()
    batches: Any = _map(tokens, transforms.distinct_words).iter_batches(batch_size=None, batch_format="pyarrow")
    lexicon = sorted({word for batch in batches for word in batch["word"].to_pylist()})
    words = pa.array(lexicon, pa.string())
    return _map(tokens, transforms.number_batch, lexicon=words, max_tokens=max_tokens), lexicon


def _features(rows: "Dataset", draft: Draft, block_rows: int, use_gpu: bool) -> "Dataset":
    from ray.data import ActorPoolStrategy

    # Actors, so that the network is built once for each processor, not once for each block.
    kind = "GPU" if use_gpu else "CPU"
    processors, free = int(ray.cluster_resources()[kind]), int(ray.available_resources().get(kind, 0))
    blocks = rows.num_blocks()
    features = rows.map_batches(
        _FeaturesActor,
        batch_format="pyarrow",
        batch_size=block_rows,
        compute=ActorPoolStrategy(min_size=min(free, blocks, processors) or 1, max_size=processors),
        fn_constructor_args=(draft.blueprint, [ray.put(draft.weights)], "cuda" if use_gpu else "cpu"),
        num_cpus=1,
        num_gpus=int(use_gpu),
    )
    with native_stderr_redirected():
        return features.materialize()  # so that the writing need not find a core beside the actors


class _FeaturesActor(Features):
    def __init__(self, blueprint: Blueprint, weights: list[Any], device: str) -> None:
        super().__init__(blueprint, ray.get(weights[0]), device)


def _map(dataset: "Dataset", transform: Any, **settings: Any) -> "Dataset":
    return dataset.map_batches(transform, batch_format="pyarrow", batch_size=None, fn_kwargs=settings)
