"""EdgeBoxes (Zitnick and Dollár 2014), from OpenCV, on either of two kinds of edges."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

BLUR_PIXELS = 3.0
# An image → its thin edges' strength, from 0 to 1, and their normals' angle, from 0 to π. Both are (H, W).
Edges = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


def edge_boxes(image: np.ndarray, count: int, edges: Edges) -> np.ndarray:
    import cv2

    found, _ = cv2.ximgproc.createEdgeBoxes(maxBoxes=count).getBoundingBoxes(*edges(image))
    x, y, width, height = np.reshape(found, (-1, 4)).T
    return np.stack([x - 1, y - 1, x + width, y + height], axis=1)  # it counts from 1, and its sizes are one short


def gradient_edges(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The direction in which the blurred Lab colour changes fastest, and how fast. This needs no model."""
    import cv2

    lab = cv2.GaussianBlur(cv2.cvtColor(image.astype(np.float32) / 255, cv2.COLOR_RGB2Lab), (0, 0), BLUR_PIXELS)
    dx, dy = cv2.Sobel(lab, cv2.CV_32F, 1, 0), cv2.Sobel(lab, cv2.CV_32F, 0, 1)
    xx, yy, xy = (np.einsum("hwc,hwc->hw", a, b) for a, b in [(dx, dx), (dy, dy), (dx, dy)])
    # The larger eigenvalue of the structure tensor, and its eigenvector.
    strength, normal = np.sqrt((xx + yy + np.hypot(xx - yy, 2 * xy)) / 2), np.arctan2(2 * xy, xx - yy) / 2 % np.pi
    strength /= np.percentile(strength, 99) + 1e-2  # the second term keeps a blank image's rounding errors faint

    # Only the crest of each edge is kept, and no even ramp. EdgeBoxes takes ten seconds an image on thick edges.
    y, x = np.indices(strength.shape, dtype=np.float32)
    ahead, behind = (
        cv2.remap(strength, x + side * np.cos(normal), y + side * np.sin(normal), cv2.INTER_LINEAR) for side in (1, -1)
    )
    crest = (1.01 * strength >= np.maximum(ahead, behind)) & (strength > 1.001 * np.minimum(ahead, behind))
    return (strength * crest).clip(max=1), normal


def structured_edges(model: Path) -> Edges:
    """The learnt edges of Dollár and Zitnick's structured forest, which the published EdgeBoxes uses."""
    import cv2

    forest = cv2.ximgproc.createStructuredEdgeDetection(str(model))

    def edges(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        strength = forest.detectEdges(image.astype(np.float32) / 255)
        normal = forest.computeOrientation(strength)
        return forest.edgesNms(strength, normal), normal

    return edges
