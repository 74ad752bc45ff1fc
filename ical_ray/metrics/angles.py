"""Angles between class vectors."""

import numpy as np


def _directions(class_vectors: np.ndarray) -> np.ndarray:
    vectors = class_vectors.astype(np.float64)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)


def _degrees(cosines: np.ndarray) -> np.ndarray:
    return np.degrees(np.arccos(np.clip(cosines, -1, 1)))


def angle_degrees(class_vectors: np.ndarray, first: int, second: int) -> float:
    return float(angle_matrix(class_vectors[[first, second]])[0, 1])


def angle_matrix(class_vectors: np.ndarray) -> np.ndarray:
    """(K, K), in degrees."""
    directions = _directions(class_vectors)
    return _degrees(directions @ directions.T)


def closest_pairs(class_vectors: np.ndarray, count: int, block_rows: int = 1024) -> list[tuple[int, int, float]]:
    """The smallest angles between two of the K rows, as (row, row, degrees), without holding all K² at once."""
    directions, found = _directions(class_vectors), []
    for start in range(0, len(directions), block_rows):
        cosines = directions[start : start + block_rows] @ directions[start:].T
        cosines[np.tril_indices(len(cosines))] = -np.inf  # each pair once, and no row with itself
        largest = np.argpartition(cosines, -min(count, cosines.size), axis=None)[-count:]
        for a, b in zip(*np.unravel_index(largest, cosines.shape), strict=True):
            if a < b:
                found.append((int(start + a), int(start + b), float(_degrees(cosines[a, b]))))
    return sorted(found, key=lambda pair: pair[::-1])[:count]


def min_angle_degrees(class_vectors: np.ndarray, block_rows: int = 1024) -> float:
    return closest_pairs(class_vectors, 1, block_rows)[0][2]
