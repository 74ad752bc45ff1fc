"""Ray Data tokenises and pads texts, decodes images, or runs a frozen backbone: once for each corpus and settings."""

import hashlib
import json
import logging
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import ray

from ical_ray.data import transforms
from ical_ray.data.corpus import Corpus
from ical_ray.data.transforms import Prepared
from ical_ray.errors import JobError
from ical_ray.runs.storage import Folder
from ical_ray.tasks.blueprint import Blueprint, ImageInputs, TextInputs
from ical_ray.tasks.draft import Draft
from ical_ray.tasks.features import Features

if TYPE_CHECKING:
    from ray.data import Dataset

VERSION = 1  # raise it when a transform changes, so that older caches are passed over
MANIFEST = "manifest.json"
_ABSENT_OR_DAMAGED = (OSError, ValueError)
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Recipe:
    doing: str
    settings: Any  # all that the result depends on, beside the corpus
    dtype: str
    shape: tuple[int, ...]  # of one row
    block_rows: int
    apply: Callable[["Dataset"], tuple["Dataset", list[str]]]  # also gives the lexicon


def prepare(corpus: Corpus, draft: Draft, storage: Folder, *, frozen: bool = False, use_gpu: bool = False) -> Prepared:
    recipe = _recipe(draft, frozen, use_gpu)
    cache = _cache(corpus, recipe, storage)
    with suppress(*_ABSENT_OR_DAMAGED):
        return _read(corpus, recipe, cache)
    log.info("%s with Ray Data", recipe.doing)
    # Each attempt writes to a folder of its own, and the manifest publishes it once it is complete.
    parts = uuid.uuid4().hex
    try:
        dataset, lexicon = recipe.apply(_dataset(corpus, recipe.block_rows))
        dataset.write_parquet(cache.path(parts), filesystem=cache.filesystem)
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, JobError):  # a damaged image
            raise error.cause from None
        raise
    cache.write_json(MANIFEST, {"parts": parts, "lexicon": lexicon})
    return _read(corpus, recipe, cache)


def cached(corpus: Corpus, draft: Draft, storage: Folder, *, frozen: bool = False) -> Prepared | None:
    """What `prepare` gives, if that needs no Ray Data."""
    recipe = _recipe(draft, frozen, use_gpu=False)
    with suppress(*_ABSENT_OR_DAMAGED):
        return _read(corpus, recipe, _cache(corpus, recipe, storage))
    return None


def cache_name(corpus: Corpus, draft: Draft, *, frozen: bool = False) -> str:
    return _name(corpus, _recipe(draft, frozen, use_gpu=False))


def _recipe(draft: Draft, frozen: bool, use_gpu: bool) -> _Recipe:
    inputs = draft.blueprint.inputs
    return _features(draft, use_gpu) if frozen else _tokens(inputs) if inputs.modality == "text" else _pixels(inputs)


def _name(corpus: Corpus, recipe: _Recipe) -> str:
    key = json.dumps([VERSION, corpus.fingerprint, recipe.doing, recipe.settings], sort_keys=True)
    return hashlib.sha256(key.encode()).hexdigest()[:32]


def _cache(corpus: Corpus, recipe: _Recipe, storage: Folder) -> Folder:
    return storage / ".prepared" / _name(corpus, recipe)


def _read(corpus: Corpus, recipe: _Recipe, cache: Folder) -> Prepared:
    manifest = cache.read_json(MANIFEST)
    table = pq.read_table(cache.path(manifest["parts"]), filesystem=cache.filesystem)
    if len(table) != len(corpus.labels):
        raise OSError(f"{cache} holds {len(table)} of {len(corpus.labels)} rows")
    return Prepared(transforms.as_array(table, recipe.dtype, recipe.shape), manifest["lexicon"])


def _dataset(corpus: Corpus, block_rows: int) -> "Dataset":
    from ray.data import from_arrow  # slow to import, and not needed when the cache has the rows

    rows = np.arange(len(corpus.inputs))
    table = pa.table({"row": rows, "input": corpus.inputs})
    # `take` copies, where a slice would be sent with the whole table behind it.
    return from_arrow([table.take(block) for block in np.array_split(rows, -(-len(rows) // block_rows))])


def _tokens(inputs: TextInputs) -> _Recipe:
    def apply(texts: "Dataset") -> tuple["Dataset", list[str]]:
        tokens = _map(texts, transforms.tokenize_batch, tokenizer=inputs.tokenizer, max_tokens=inputs.max_tokens)
        tokens = tokens.materialize()
        batches: Any = _map(tokens, transforms.distinct_words).iter_batches(batch_size=None, batch_format="pyarrow")
        lexicon = sorted({word for batch in batches for word in batch["word"].to_pylist()})
        words = pa.array(lexicon, pa.string())
        return _map(tokens, transforms.number_batch, lexicon=words, max_tokens=inputs.max_tokens), lexicon

    return _Recipe("Tokenising", [inputs.tokenizer, inputs.max_tokens], "int32", (inputs.max_tokens,), 4096, apply)


def _pixels(inputs: ImageInputs) -> _Recipe:
    settings = {"shape": inputs.shape, "interpolation": inputs.interpolation, "squash": inputs.squash}

    def apply(images: "Dataset") -> tuple["Dataset", list[str]]:
        return _map(images, transforms.decode_batch, **settings), []

    block_rows = min(4096, 2**26 // int(np.prod(inputs.shape)) + 1)  # at most 64 MB
    return _Recipe("Decoding", settings, "uint8", inputs.shape, block_rows, apply)


def _features(draft: Draft, use_gpu: bool) -> _Recipe:
    def apply(images: "Dataset") -> tuple["Dataset", list[str]]:
        from ray.data import ActorPoolStrategy

        # Actors, so that the network is built once for each processor, not once for each block.
        processors = int(ray.cluster_resources()["GPU" if use_gpu else "CPU"])
        features = images.map_batches(
            _FeaturesActor,
            batch_format="pyarrow",
            batch_size=512,
            compute=ActorPoolStrategy(min_size=1, max_size=processors),
            fn_constructor_args=(draft.blueprint, [ray.put(draft.weights)], "cuda" if use_gpu else "cpu"),
            num_cpus=1,
            num_gpus=int(use_gpu),
        )
        return features.materialize(), []  # so that the writing need not find a core beside the actors

    settings = [draft.blueprint.model_dump(include={"backbone", "args", "inputs"}), draft.weights_fingerprint]
    return _Recipe("Computing features", settings, "float32", (draft.width,), 512, apply)


class _FeaturesActor(Features):
    def __init__(self, blueprint: Blueprint, weights: list[Any], device: str) -> None:
        super().__init__(blueprint, ray.get(weights[0]), device)


def _map(dataset: "Dataset", transform: Any, **settings: Any) -> "Dataset":
    return dataset.map_batches(transform, batch_format="pyarrow", batch_size=None, fn_kwargs=settings)
