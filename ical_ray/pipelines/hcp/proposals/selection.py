"""HCP's choice of a few varied hypotheses to train on, out of an image's hundreds."""

import warnings

import numpy as np

SMALLEST_AREA = 900  # in pixels
LARGEST_ASPECT = 4


def overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the intersection over union (n, m) of boxes (n, 4) and (m, 4)."""
    top_left = np.maximum(first[:, None, :2], second[None, :, :2])
    bottom_right = np.minimum(first[:, None, 2:], second[None, :, 2:])
    intersection = (bottom_right - top_left).clip(min=0).prod(axis=2)
    union = _sides(first).prod(axis=1)[:, None] + _sides(second).prod(axis=1)[None] - intersection
    return intersection / union


def select(boxes: np.ndarray, clusters: int) -> np.ndarray:
    """Return the index of each cluster's best box that is neither small nor thin. There may be fewer, or none.

    The boxes come best first. Random crops come in random order, so that their clusters each give a random one.
    """
    _, first_copies = np.unique(boxes, axis=0, return_index=True)
    distinct = np.sort(first_copies)
    cluster_of = _normalised_cut(boxes[distinct], clusters)
    sides = _sides(boxes[distinct])
    is_large = sides.prod(axis=1) >= SMALLEST_AREA
    is_compact = sides.max(axis=1) <= LARGEST_ASPECT * sides.min(axis=1)
    is_usable = is_large & is_compact
    _, first_of_each_cluster = np.unique(cluster_of[is_usable], return_index=True)
    return np.sort(distinct[is_usable][first_of_each_cluster])


def _sides(boxes: np.ndarray) -> np.ndarray:
    return boxes[:, 2:] - boxes[:, :2]


def _normalised_cut(boxes: np.ndarray, clusters: int) -> np.ndarray:
    """Return each box's cluster, by how much the boxes overlap."""
    from sklearn.cluster import spectral_clustering  # slow to import

    if len(boxes) <= clusters:
        return np.arange(len(boxes))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Graph is not fully connected")  # a box that touches no other is a cluster
        return spectral_clustering(
            overlaps(boxes, boxes), n_clusters=clusters, assign_labels="discretize", random_state=0
        )
