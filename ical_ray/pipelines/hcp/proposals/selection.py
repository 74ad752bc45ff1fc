"""HCP's choice of a few varied hypotheses to train on, out of an image's hundreds."""

import warnings

import numpy as np

SMALLEST_AREA, LARGEST_ASPECT = 900, 4


def overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The intersection over union (n, m) of boxes (n, 4) and (m, 4)."""
    a, b = first[:, None], second[None]
    common = (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(min=0).prod(axis=2)
    return common / ((a[..., 2:] - a[..., :2]).prod(axis=2) + (b[..., 2:] - b[..., :2]).prod(axis=2) - common)


def select(boxes: np.ndarray, clusters: int) -> np.ndarray:
    """The place of each cluster's best box that is neither small nor thin. There may be fewer, or none.

    The boxes come best first. Random crops come in random order, so that their clusters each give a random one.
    """
    places = np.sort(np.unique(boxes, axis=0, return_index=True)[1])
    cluster_of, sides = _normalised_cut(boxes[places], clusters), boxes[places, 2:] - boxes[places, :2]
    fit = (sides.prod(axis=1) >= SMALLEST_AREA) & (sides.max(axis=1) <= LARGEST_ASPECT * sides.min(axis=1))
    return np.sort(places[fit][np.unique(cluster_of[fit], return_index=True)[1]])


def _normalised_cut(boxes: np.ndarray, clusters: int) -> np.ndarray:
    from sklearn.cluster import spectral_clustering  # slow to import

    if len(boxes) <= clusters:
        return np.arange(len(boxes))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Graph is not fully connected")  # a box that touches no other is a cluster
        return spectral_clustering(
            overlaps(boxes, boxes), n_clusters=clusters, assign_labels="discretize", random_state=0
        )
