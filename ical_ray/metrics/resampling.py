"""Fixed random samples of scored rows. Rows of one group are not independent, so a sample takes whole groups.

A sample is given as `copies`, how often it holds each row. They come in blocks (R, N), which bounds their memory.
"""

from collections.abc import Iterator

import numpy as np

MOST_SAMPLES = 400
FEWEST_SAMPLES = 50
# Many rows get fewer samples, so that all together hold about this many labels.
LABELS_IN_ALL_SAMPLES = 2**25
ROWS_IN_A_BLOCK = 2**20


class Groups:
    """The groups of N rows, from each row's group id."""

    def __init__(self, ids: np.ndarray) -> None:
        _, self.group_of, self.sizes = np.unique(ids, return_inverse=True, return_counts=True)
        self.rows = len(ids)

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def effective_count(self) -> float:
        """The number of equally large groups that would tell as much, if a group's rows were all alike (Kish)."""
        return self.rows**2 / float(np.square(self.sizes, dtype=np.float64).sum())

    def totals(self, values: np.ndarray) -> np.ndarray:
        """Sum a value of each row over each group."""
        return np.bincount(self.group_of, values)

    def variance_of_mean(self, values: np.ndarray) -> float:
        """Return the bootstrap variance of the rows' mean, which is known without drawing."""
        return float(np.square(self.totals(values - values.mean())).sum()) / self.rows**2

    def bootstrap_samples(self, labels: int) -> Iterator[np.ndarray]:
        """Yield samples of the groups, drawn with replacement. `labels` is the size of the rows' array of labels."""
        generator = np.random.default_rng(0)
        chances = np.full(len(self), 1 / len(self))
        for count in self._block_sizes(labels):
            yield generator.multinomial(len(self), chances, count).astype(np.int32)[:, self.group_of]

    def swaps(self, labels: int) -> Iterator[np.ndarray]:
        """Yield samples (R, 2N) of two models' stacked rows, which take each group from one model or the other."""
        generator = np.random.default_rng(0)
        for count in self._block_sizes(4 * labels):
            from_first = generator.integers(2, size=(count, len(self)), dtype=np.int32)[:, self.group_of]
            yield np.concatenate([from_first, 1 - from_first], axis=1)

    def _block_sizes(self, labels: int) -> list[int]:
        samples = min(max(LABELS_IN_ALL_SAMPLES // labels, FEWEST_SAMPLES), MOST_SAMPLES)
        block = max(ROWS_IN_A_BLOCK // self.rows, 1)
        return [min(block, samples - start) for start in range(0, samples, block)]
