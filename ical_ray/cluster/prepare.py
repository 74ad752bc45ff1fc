"""Ray Data tokenises and pads texts, or decodes images, once for each corpus and settings."""

import hashlib
import json
import logging
import uuid
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ical_ray.data import transforms
from ical_ray.data.corpus import Corpus
from ical_ray.data.transforms import Prepared
from ical_ray.runs.storage import Folder

if TYPE_CHECKING:
    from ray.data import Dataset

VERSION = 1  # raise it when a transform changes, so that older caches are passed over
BLOCK_ROWS = 4096
MANIFEST = "manifest.json"
log = logging.getLogger(__name__)


def prepare(corpus: Corpus, max_tokens: int, storage: Folder) -> Prepared:
    text = corpus.modality == "text"
    dtype, shape = ("int32", (max_tokens,)) if text else ("uint8", corpus.image_shape)
    settings = json.dumps([VERSION, corpus.fingerprint, corpus.tokenizer, shape])
    cache = storage / ".prepared" / hashlib.sha256(settings.encode()).hexdigest()[:32]

    def read() -> Prepared:
        manifest = cache.read_json(MANIFEST)
        table = pq.read_table(cache.path(manifest["parts"]), filesystem=cache.filesystem)
        if len(table) != len(corpus.labels):
            raise OSError(f"{cache} holds {len(table)} of {len(corpus.labels)} rows")
        return Prepared(transforms.as_array(table, dtype, shape), manifest["lexicon"])

    try:
        return read()
    except (OSError, ValueError):  # not there yet, or damaged
        log.info("%s with Ray Data", "Tokenising" if text else "Decoding")
    rows = _dataset(corpus)
    dataset, lexicon = (
        _numbered(rows, corpus.tokenizer, max_tokens)
        if text
        else (_map(rows, transforms.decode_batch, shape=shape), [])
    )
    # Each attempt writes to a folder of its own, and the manifest publishes it once it is complete.
    parts = uuid.uuid4().hex
    dataset.write_parquet(cache.path(parts), filesystem=cache.filesystem)
    cache.write_json(MANIFEST, {"parts": parts, "lexicon": lexicon})
    return read()


def _dataset(corpus: Corpus) -> "Dataset":
    import ray.data

    table = pa.table({"row": np.arange(len(corpus.inputs)), "input": corpus.inputs})
    # `take` copies, where a slice would be sent with the whole table behind it.
    return ray.data.from_arrow(
        [table.take(rows) for rows in np.array_split(np.arange(len(table)), -(-len(table) // BLOCK_ROWS))]
    )


def _numbered(texts: "Dataset", tokenizer: str, max_tokens: int) -> tuple["Dataset", list[str]]:
    tokens = _map(texts, transforms.tokenize_batch, tokenizer=tokenizer, max_tokens=max_tokens).materialize()
    batches: Any = _map(tokens, transforms.distinct_words).iter_batches(batch_size=None, batch_format="pyarrow")
    lexicon = sorted({word for batch in batches for word in batch["word"].to_pylist()})
    return _map(tokens, transforms.number_batch, lexicon=pa.array(lexicon, pa.string()), max_tokens=max_tokens), lexicon


def _map(dataset: "Dataset", transform: Any, **settings: Any) -> "Dataset":
    return dataset.map_batches(transform, batch_size=None, batch_format="pyarrow", fn_kwargs=settings)
