"""Angles between class vectors."""

import numpy as np


def _unit_vectors(class_vectors: np.ndarray) -> np.ndarray:
    vectors = class_vectors.astype(np.float64)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)


def _degrees(cosines: np.ndarray) -> np.ndarray:
    return np.degrees(np.arccos(np.clip(cosines, -1, 1)))


def angle_degrees(class_vectors: np.ndarray, first: int, second: int) -> float:
    return float(angle_matrix(class_vectors[[first, second]])[0, 1])


def angle_matrix(class_vectors: np.ndarray) -> np.ndarray:
    """Return the angles (K, K) between all class vectors, in degrees."""
    directions = _unit_vectors(class_vectors)
    return _degrees(directions @ directions.T)


def closest_pairs(class_vectors: np.ndarray, count: int, block_rows: int = 1024) -> list[tuple[int, int, float]]:
    """Return the smallest angles between two of the K rows, as (row, row, degrees), without holding all K² at once."""
    directions = _unit_vectors(class_vectors)
    candidates = []
    for start in range(0, len(directions), block_rows):
        cosines = directions[start : start + block_rows] @ directions[start:].T
        cosines[np.tril_indices(len(cosines))] = -np.inf  # each pair once, and no row with itself
        largest = np.argpartition(cosines, -min(count, cosines.size), axis=None)[-count:]
        for row, column in zip(*np.unravel_index(largest, cosines.shape), strict=True):
            if row < column:
                degrees = float(_degrees(cosines[row, column]))
                candidates.append((int(start + row), int(start + column), degrees))
    return sorted(candidates, key=lambda pair: pair[::-1])[:count]  # by angle, and ties by their rows
