"""Each text's n-grams: the step that caches them, the training rows' vocabulary, and their place in a batch."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import torch

from ical_ray.data.text import ngrams
from ical_ray.models.ensemble import Texts
from ical_ray.models.tf_idf import Ngrams, TfIdf
from ical_ray.pipelines.steps import FILE_CONTENTS, Step
from ical_ray.pipelines.text_encoder.spec import EncoderInputs
from ical_ray.pipelines.train_data import TrainData
from ical_ray.pipelines.views import gather_inputs

NGRAMS = "ngrams"  # the array's name
# The vocabulary holds the commonest n-grams that fit this many weights, within these bounds.
MAX_WEIGHTS = 2**23
VOCABULARY_BOUNDS = (2**12, 2**20)
TEXTS_WEIGHED_AT_ONCE = 1024  # the work takes ten times the memory of its result


def ngram_step(inputs: EncoderInputs) -> Step:
    return Step(
        name="ngrams",
        settings=[inputs.tokenizer, inputs.max_tokens] if inputs.max_tokens else None,
        message="Counting n-grams",
        output=NGRAMS,
        transform=partial(_encode_block, encode=inputs.encoding.ngrams),
        dtype=FILE_CONTENTS,
        row_shape=(),
        growth=10,
        holds_gil=True,
    )


def as_ngrams(codes: Sequence[np.ndarray]) -> Ngrams:
    """Join the texts' codes into one batch."""
    starts = np.cumsum([0, *map(len, codes)])
    return Ngrams(torch.from_numpy(np.concatenate([np.empty(0, np.int32), *codes])), torch.from_numpy(starts))


def gather_texts(data: TrainData, rows: np.ndarray) -> Texts:
    cells = data.arrays.get(NGRAMS)
    if cells is None or not len(data.fitted["ngrams.vocabulary"]):
        return Texts(gather_inputs(data, rows), None)
    vocabulary = torch.tensor(data.fitted["ngrams.vocabulary"], dtype=torch.int32)
    idf = torch.tensor(data.fitted["ngrams.idf"], dtype=torch.float32)
    parts = np.split(rows, range(TEXTS_WEIGHED_AT_ONCE, len(rows), TEXTS_WEIGHED_AT_ONCE))
    tf_idf = TfIdf.joined([TfIdf.of(_ngrams_in(cells.take(part)), vocabulary, idf) for part in parts])
    return Texts(gather_inputs(data, rows), tf_idf)


def fit_vocabulary(data: TrainData) -> dict[str, np.ndarray]:
    """Return the buffers of the model's SVM by name: the training rows' n-grams, and how rare each is."""
    ids = np.empty(0, dtype=np.int64)
    counts: np.ndarray = np.empty(0)
    for summary in data.summarise_training_rows(_count_texts, NGRAMS):
        window_ids, window_counts = summary.reshape(2, -1)
        ids, places = np.unique(np.concatenate([ids, window_ids]), return_inverse=True)
        counts = np.bincount(places, np.concatenate([counts, window_counts]))
    size = np.clip(MAX_WEIGHTS // len(data.config.classes), *VOCABULARY_BOUNDS)
    kept = np.sort(np.argsort(-counts, kind="stable")[:size])
    idf = 1 + np.log((1 + len(data.split.train)) / (1 + counts[kept]))
    return {"ngrams.vocabulary": ids[kept], "ngrams.text_counts": counts[kept], "ngrams.idf": idf}


def _encode_block(block: pa.Table, encode: Callable[[list[str]], list[np.ndarray]]) -> pa.Table:
    cells = [codes.tobytes() for codes in encode(block["input"].to_pylist())]
    return pa.table({"row": block["row"], "input": pa.array(cells, pa.large_binary())})


def _ngrams_in(cells: pa.Array) -> Ngrams:
    _, offsets, content = cells.buffers()
    starts = np.frombuffer(offsets, np.int64)[cells.offset : cells.offset + len(cells) + 1] // 4
    codes = np.frombuffer(content, np.int32, count=starts[-1])
    return Ngrams(torch.tensor(codes), torch.from_numpy(starts))


def _count_texts(cells: pa.Array) -> np.ndarray:
    """Return the ids of these texts' n-grams, and then in how many of the texts each is."""
    batch = _ngrams_in(cells)
    codes = batch.codes[batch.starts[0] :].numpy()
    return np.concatenate(np.unique(ngrams.ids_of(codes), return_counts=True))
