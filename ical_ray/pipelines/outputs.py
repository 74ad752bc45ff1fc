"""What a network says of N inputs, whether torch or ONNX Runtime has run it."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class ModelOutputs:
    logits: np.ndarray  # (N, K)
    boxes: np.ndarray | None = None  # (N, K, 4): each class's best box, from a model that locates them
    embeddings: np.ndarray | None = None  # (N, w) for `Familiarity`, from `Pipeline.predict`
    familiarity: np.ndarray | None = None  # (N,), from a predictor whose run has a reference
