"""`ical inspect`: what a job's data holds and what is wrong with it. It imports neither torch nor Ray."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ical_ray.config.defaults import data_section, resolve, scaling_section
from ical_ray.config.given import JobSource, Overrides, given_keys
from ical_ray.config.job import Job
from ical_ray.config.keys import one_job, without_none
from ical_ray.data import survey, tokens
from ical_ray.data.corpus import SPLITS, Corpus
from ical_ray.data.sources import read_corpus
from ical_ray.data.splits import Split, check_labels_are_known, split_rows
from ical_ray.data.vectors import load_vectors
from ical_ray.data.vocabulary import POOR_COVERAGE, choose_vocabulary
from ical_ray.errors import JobError

log = logging.getLogger(__name__)


def inspect(job: JobSource, overrides: Overrides) -> dict[str, Any]:
    keys = without_none(one_job(given_keys(job, overrides)))
    with _warnings() as warnings:
        corpus = read_corpus(data := data_section(keys), scaling=scaling_section(keys))
        check_labels_are_known(corpus)
        whole = resolve({**corpus.inferred_keys, **keys}, corpus.modality, corpus.multi_label)
        elsewhere = [SPLITS.index(split) for split in ("val", "test") if getattr(data, f"{split}_path")]
        rows = np.flatnonzero(~np.isin(corpus.given_split, elsewhere))
        classes, split = survey.class_rows(corpus, rows), _split(corpus)
        return {
            "task": "multi-label" if corpus.multi_label else "single-label",
            "modality": corpus.modality,
            "rows": len(rows),
            "splits": split and {name: len(own) for name, own in vars(split).items()},
            "columns": {key[len("data.") : -len("_column")]: name for key, name in corpus.inferred_keys.items()},
            "classes": classes,
            "balance": survey.balance(classes),
            "sizes": survey.sizes(corpus, whole.data.max_tokens),
            **survey.repeats(corpus),
            "model": whole.model.name,
            "vector_coverage": _coverage(whole, corpus, split.train if split else rows),
            "warnings": warnings,
        }


def _split(corpus: Corpus) -> Split | None:
    try:
        return split_rows(corpus)
    except JobError as error:
        log.warning("`ical train` would refuse this. %s", error)
        return None


def _coverage(job: Job, corpus: Corpus, train: np.ndarray) -> dict[str, float] | None:
    if not job.model.vectors or corpus.modality != "text":
        return None
    counts = Counter[str]()
    for texts in corpus.batches(train):
        counts.update(tokens.tokenize(texts, corpus.tokenizer, job.data.max_tokens).flatten().to_pylist())
    numbers = np.array(list(counts.values()), dtype=np.int64)
    coverage = choose_vocabulary(list(counts), numbers, load_vectors(job.model.vectors)).coverage
    if coverage and coverage["tokens"] < POOR_COVERAGE:
        log.warning("model.vectors covers only %.1f%% of the training rows' tokens", 100 * coverage["tokens"])
    return coverage


@contextmanager
def _warnings() -> Iterator[list[str]]:
    """Those that are logged meanwhile, the readers' too."""
    found = list[str]()

    class Collector(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            found.append(record.getMessage())

    (logger := logging.getLogger("ical_ray")).addHandler(collector := Collector(logging.WARNING))
    try:
        yield found
    finally:
        logger.removeHandler(collector)
