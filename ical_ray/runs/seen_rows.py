"""Which rows of some data a run has already met, in training or in validation."""

from dataclasses import dataclass

import numpy as np

from ical_ray.data.dataset import Dataset
from ical_ray.runs.folder import Run


@dataclass(frozen=True)
class Overlap:
    """Row numbers of the dataset."""

    seen: np.ndarray  # training rows, to be left out
    shared: np.ndarray  # training rows that are also the run's own test rows, and so are scored
    validated: np.ndarray  # validation rows that are neither


def overlap_with(run: Run, dataset: Dataset, rows: np.ndarray) -> Overlap | None:
    """Find the run's inputs among these rows, whatever their case, spacing and label. None if it kept no hashes."""
    hashes = run.hashes()
    if hashes is None:
        return None
    identities = dataset.identities[rows]
    if np.array_equal(np.sort(identities), hashes["test"]):
        is_own_test = np.ones(len(rows), dtype=bool)
    elif len(hashes["test"]) and dataset.fingerprint == run.record()["data"]["fingerprint"]:
        is_own_test = np.isin(rows, run.rows("test"))
    else:
        is_own_test = np.zeros(len(rows), dtype=bool)
    is_trained = np.isin(identities, hashes["train"])
    is_validated = np.isin(identities, hashes["val"])
    return Overlap(
        seen=rows[is_trained & ~is_own_test],
        shared=rows[is_trained & is_own_test],
        validated=rows[is_validated & ~is_trained & ~is_own_test],
    )
