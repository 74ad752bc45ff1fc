"""`ical inspect`: what a job's data holds and what is wrong with it. It imports neither torch nor Ray."""

import logging
from typing import Any

import numpy as np

from ical_ray.config.defaults import data_section, resolve, scaling_section
from ical_ray.config.given import JobSource, Overrides, given_keys
from ical_ray.config.job import Job
from ical_ray.config.keys import one_job, without_none
from ical_ray.data import faults, survey
from ical_ray.data.dataset import Dataset
from ical_ray.data.sources import read_dataset
from ical_ray.data.splits import check_labels_are_known, split_rows
from ical_ray.data.text.encoder_files import token_limit_of
from ical_ray.data.text.truncation import TokenLimit
from ical_ray.data.text.vectors import load_vectors
from ical_ray.data.warning_log import readers_warnings
from ical_ray.errors import JobError

SPECIAL_TOKENS = 4  # at most, that an encoder adds to a text
log = logging.getLogger(__name__)


def inspect(job: JobSource, overrides: Overrides) -> dict[str, Any]:
    keys = without_none(one_job(given_keys(job, overrides)))
    data = data_section(keys)
    with readers_warnings() as warnings:
        dataset = read_dataset(data, scaling=scaling_section(keys))
        check_labels_are_known(dataset)
    whole = resolve({**dataset.inferred_keys, **keys}, dataset.modality, dataset.multi_label)
    try:
        split = split_rows(dataset, data.rules_version)
    except JobError as error:
        split = None
        warnings.append(f"`ical train` would refuse this. {error}")
    warnings += faults.data_warnings(dataset, data, [split] if split else [])

    rows, coverage = survey.rows_in_path(dataset, data), None
    if dataset.modality == "text":
        warnings += _cut_warnings(whole, dataset)
        if whole.model.vectors:
            vectors = load_vectors(whole.model.vectors)
            coverage = survey.vector_coverage(dataset, split.train if split else rows, whole.data.max_tokens, vectors)
            warnings += faults.coverage_warnings(coverage)

    classes, repeats = survey.class_rows(dataset, rows), survey.repeats(dataset)
    return {
        "task": "multi-label" if dataset.multi_label else "single-label",
        "modality": dataset.modality,
        "rows": len(rows),
        "splits": split and {name: len(own) for name, own in vars(split).items()},
        "columns": _columns(dataset),
        "classes": classes,
        "balance": survey.spread(list(classes.values()) or [0]),
        "sizes": survey.sizes(dataset),
        "duplicates": len(repeats.duplicates),
        "conflicts": len(repeats.conflicts),
        "shared_with_train": {name: len(shared) for name, shared in repeats.shared_with_train.items()},
        "model": whole.model.name,
        "vector_coverage": coverage,
        "warnings": warnings,
    }


def _columns(dataset: Dataset) -> dict[str, Any]:
    """The columns that were read, by their role: `text`, `label` and so on."""
    keys = {key.removeprefix("data."): name for key, name in dataset.inferred_keys.items()}
    return {key.partition("_")[0]: name for key, name in keys.items() if key.endswith(("_column", "_columns"))}


def _cut_warnings(job: Job, dataset: Dataset) -> list[str]:
    """Warns of the texts that the job's model would cut, or that they cannot be counted."""
    model, max_tokens, rows = job.model.name, job.data.max_tokens, np.arange(len(dataset.labels))
    if not model.startswith("hf:"):
        return faults.cut_warnings(dataset, rows, TokenLimit.of_words(dataset.tokenizer, max_tokens))
    limit = token_limit_of(model.removeprefix("hf:"), max_tokens)
    if limit:
        return faults.cut_warnings(dataset, rows, limit)
    notice = f"Cut texts are not counted, as the tokenizer.json of {model} cannot be had. `ical train` counts them"
    if any(len(text.encode()) + SPECIAL_TOKENS > max_tokens for batch in dataset.batches() for text in batch):
        return [notice]
    log.info("%s", notice)  # no text has as many bytes as it may have tokens
    return []
