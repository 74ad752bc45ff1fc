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
    """Return how fast the blurred Lab colour changes, and the direction in which it changes fastest. Needs no model."""
    import cv2

    lab = cv2.cvtColor(image.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)
    blurred = cv2.GaussianBlur(lab, (0, 0), BLUR_PIXELS)
    dx = cv2.Sobel(blurred, cv2.CV_32F, 1, 0)
    dy = cv2.Sobel(blurred, cv2.CV_32F, 0, 1)
    # The structure tensor, its larger eigenvalue, and the angle of that one's eigenvector.
    xx = np.einsum("hwc,hwc->hw", dx, dx)
    yy = np.einsum("hwc,hwc->hw", dy, dy)
    xy = np.einsum("hwc,hwc->hw", dx, dy)
    strength = np.sqrt((xx + yy + np.hypot(xx - yy, 2 * xy)) / 2)
    normal = np.arctan2(2 * xy, xx - yy) / 2 % np.pi
    strength /= np.percentile(strength, 99) + 1e-2  # the second term keeps a blank image's rounding errors faint

    # Only the crest of each edge is kept, and no even ramp. EdgeBoxes takes ten seconds an image on thick edges.
    y, x = np.indices(strength.shape, dtype=np.float32)
    step_x = np.cos(normal)
    step_y = np.sin(normal)
    ahead = cv2.remap(strength, x + step_x, y + step_y, cv2.INTER_LINEAR)
    behind = cv2.remap(strength, x - step_x, y - step_y, cv2.INTER_LINEAR)
    crest = (1.01 * strength >= np.maximum(ahead, behind)) & (strength > 1.001 * np.minimum(ahead, behind))
    return (strength * crest).clip(max=1), normal


def structured_edges(model: Path) -> Edges:
    """Load the edge detector of Dollár and Zitnick's structured forest, which the published EdgeBoxes uses."""
    import cv2

    forest = cv2.ximgproc.createStructuredEdgeDetection(str(model))

    def edges(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        strength = forest.detectEdges(image.astype(np.float32) / 255)
        normal = forest.computeOrientation(strength)
        return forest.edgesNms(strength, normal), normal

    return edges
