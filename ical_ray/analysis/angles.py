"""Angles between class vectors."""

import numpy as np


def _directions(class_vectors: np.ndarray) -> np.ndarray:
    vectors = class_vectors.astype(np.float64)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)


def _degrees(cosine: float) -> float:
    return float(np.degrees(np.arccos(np.clip(cosine, -1, 1))))


def angle_degrees(class_vectors: np.ndarray, first: int, second: int) -> float:
    a, b = _directions(class_vectors[[first, second]])
    return _degrees(a @ b)


def min_angle_degrees(class_vectors: np.ndarray, block_rows: int = 1024) -> float:
    """The smallest angle between two of the K rows, without holding all K² cosines at once."""
    directions = _directions(class_vectors)
    largest = -1.0
    for start in range(0, len(directions), block_rows):
        cosines = directions[start : start + block_rows] @ directions[start:].T
        np.fill_diagonal(cosines, -1)
        largest = max(largest, cosines.max())
    return _degrees(largest)
