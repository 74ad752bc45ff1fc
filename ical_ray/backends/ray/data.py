"""Ray Data runs the steps that prepare a dataset, once for each dataset and settings."""

import hashlib
import json
import logging
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import ray

from ical_ray.backends.ray.blocks import BEGUN, Store, read_blocks, store_block
from ical_ray.backends.ray.connect import explained, native_stderr_redirected
from ical_ray.data.dataset import Dataset
from ical_ray.errors import IcalError
from ical_ray.io.paths import Location
from ical_ray.pipelines import shards, transforms
from ical_ray.pipelines.draft import Draft
from ical_ray.pipelines.features import Features
from ical_ray.pipelines.manifest import read_manifest, write_manifest
from ical_ray.pipelines.model_config import ModelConfig
from ical_ray.pipelines.shards import Shards
from ical_ray.pipelines.steps import Step, steps_of
from ical_ray.pipelines.transforms import Array, Prepared

if TYPE_CHECKING:
    from ray.data import Dataset

VERSION = 4  # raise it when a transform changes, so that older caches are passed over
BLOCKS_AHEAD = 4  # for each core
_ABSENT_OR_DAMAGED = (OSError, ValueError, IcalError)
log = logging.getLogger(__name__)


class Preparer:
    """Keeps what it has read, so that the trials of a study hold each step's result once."""

    def __init__(self, storage: Location) -> None:
        self.storage = storage
        self.stored: dict[str, tuple[Shards, list[str]]] = {}
        self.held: dict[str, np.ndarray] = {}

    def has(self, dataset: Dataset, draft: Draft, streams: bool = False) -> bool:
        """Whether `prepare` needs no cores."""
        return all(self._is_cached(dataset, step, streams) for step in steps_of(draft, streams))

    def prepare(self, dataset: Dataset, draft: Draft, use_gpu: bool = False, streams: bool = False) -> Prepared:
        """With `streams`, the rows stay in their files."""
        earlier, arrays, lexicon = dict[str, Shards](), dict[str, Array](), list[str]()
        for step in steps_of(draft, streams):
            cache = self._cache(dataset, step)
            if not self._is_cached(dataset, step, streams):
                log.info("%s with Ray Data", step.doing)
                columns = {name: own for name, own in earlier.items() if name != "inputs"}  # those are the workers'
                _write(dataset, step, draft, columns, cache, use_gpu)
                self._load(dataset, step, streams)
            earlier[step.gives], lexicon = self.stored[cache.uri]
            arrays[step.gives] = earlier[step.gives] if streams else self.held[cache.uri]
        return Prepared(lexicon=lexicon, map_windows=_map_windows, **arrays)  # type: ignore[arg-type]

    def _cache(self, dataset: Dataset, step: Step) -> Location:
        key = json.dumps([VERSION, dataset.fingerprint, step.doing, step.settings], sort_keys=True)
        return self.storage / ".prepared" / hashlib.sha256(key.encode()).hexdigest()[:32]

    def _is_cached(self, dataset: Dataset, step: Step, streams: bool) -> bool:
        name, known = self._cache(dataset, step).uri, self.stored if streams else self.held
        if name not in known:
            with suppress(*_ABSENT_OR_DAMAGED):
                self._load(dataset, step, streams)
        return name in known

    def _load(self, dataset: Dataset, step: Step, streams: bool) -> None:
        cache = self._cache(dataset, step)
        manifest = read_manifest(cache)
        parts, (starts, sizes) = cache / manifest["parts"], np.array(manifest["files"]).T
        if (
            not dict(zip(map(shards.name_of, starts), sizes, strict=True)).items()
            <= {e.base_name: e.size for e in parts.entries()}.items()
        ):
            raise ValueError(f"A file in {parts} is missing or cut short")
        layout = np.dtype(step.dtype), step.shape_for(dataset), manifest["row_bytes"]
        stored = Shards(parts.filesystem, parts.path, starts, *layout)
        if not streams:
            self.held[cache.uri] = stored.whole()
        self.stored[cache.uri] = stored, manifest["lexicon"]


def _map_windows(function: Callable[[np.ndarray], pa.Table], windows: Sequence[np.ndarray]) -> Iterator[pa.Table]:
    from ical_ray.backends.ray.stream import map_windows  # Ray Data is slow to import, and rows in memory do without it

    return map_windows(function, windows)


def _write(
    dataset: Dataset, step: Step, draft: Draft, earlier: Mapping[str, Shards], cache: Location, use_gpu: bool
) -> None:
    """Each attempt writes to a folder of its own, and the manifest publishes it once it is complete."""
    ((parts := cache / (attempt := uuid.uuid4().hex)) / BEGUN).write(b"")
    try:
        with explained(step.doing), native_stderr_redirected():
            lexicon, transform = list[str](), step.transform
            store = Store(parts, step.row_bytes(dataset), earlier)
            (rows := _rows(dataset, step)).context.raise_original_map_exception = True
            mapped: Any = partial(rows.map_batches, batch_format="pyarrow", batch_size=step.block_rows(dataset))
            if transform == "tokens":
                settings = dict(zip(("tokenizer", "max_tokens"), step.settings, strict=True))
                lexicon = _lexicon(mapped(transforms.distinct_words, fn_kwargs=settings))
                transform = partial(transforms.number_batch, lexicon=pa.array(lexicon, pa.string()), **settings)
            if isinstance(transform, str):
                blocks = -(-step.shape_for(dataset)[0] // step.block_rows(dataset))
                written = mapped(_FeaturesActor, **_actors(store, draft, blocks, use_gpu))
            else:
                written = mapped(store_block, fn_args=(store, transform))
            files = sorted((file["first_row"], file["bytes"]) for file in written.iter_rows())
    except BaseException:
        with suppress(IcalError):
            parts.remove_all()
        raise
    write_manifest(cache, {"parts": attempt, "row_bytes": store.row_bytes, "files": files, "lexicon": lexicon})


def _rows(dataset: Dataset, step: Step) -> "Dataset":
    from ray.data import from_arrow

    from ical_ray.backends.ray.stream import read_each

    rows, block_rows = np.arange(step.shape_for(dataset)[0]), step.block_rows(dataset)
    if dataset.inputs is not None:
        # `take` copies, where a slice would be sent with the whole table behind it.
        blocks = np.split(rows, range(block_rows, len(rows), block_rows))
        return from_arrow([transforms.as_batch(block, dataset.inputs.take(block)) for block in blocks])
    read, extracts = partial(read_blocks, dataset.modality, block_rows), list(dataset.extracts(rows))
    cores, block_bytes = int(ray.cluster_resources().get("CPU", 1)), block_rows * dataset.input_bytes // len(rows) + 1
    return read_each(read, extracts, max(cores // 2, 1), block_bytes, BLOCKS_AHEAD * cores * max(block_bytes, 2**22))


def _lexicon(words: "Dataset") -> list[str]:
    batches: Any = words.iter_batches(batch_size=None, batch_format="pyarrow")
    return sorted({word for batch in batches for word in batch["word"].to_pylist()})


def _actors(store: Store, draft: Draft, blocks: int, use_gpu: bool) -> dict[str, Any]:
    """So that the network is built once for each processor, not once for each block."""
    from ray.data import ActorPoolStrategy

    kind = "GPU" if use_gpu else "CPU"
    processors, free = int(ray.cluster_resources().get(kind, 1)), int(ray.available_resources().get(kind, 0))
    return {
        "compute": ActorPoolStrategy(min_size=min(free, blocks, processors) or 1, max_size=processors),
        "fn_constructor_args": (store, draft.model_config, [ray.put(draft.weights)], "cuda" if use_gpu else "cpu"),
        "num_cpus": 1,
        "num_gpus": int(use_gpu),
    }


class _FeaturesActor:
    def __init__(self, store: Store, model_config: ModelConfig, weights: list[Any], device: str) -> None:
        self.store, self.features = store, Features(model_config, ray.get(weights[0]), device)

    def __call__(self, batch: pa.Table) -> pa.Table:
        return store_block(batch, self.store, self.features)
