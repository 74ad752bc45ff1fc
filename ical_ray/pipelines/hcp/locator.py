"""HCP on new images: from files to each class's score and best box."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from ical_ray.data.image.decoding import Decoding
from ical_ray.data.image.images import ImageSource, decode_whole
from ical_ray.pipelines.hcp.model import HypothesisClassifier, Scenes
from ical_ray.pipelines.hcp.proposals.proposer import Proposer


@dataclass(frozen=True)
class Locator:
    model: HypothesisClassifier
    propose: Proposer
    max_side: int
    decoding: Decoding

    @torch.no_grad()
    def __call__(self, sources: Sequence[ImageSource]) -> tuple[np.ndarray, np.ndarray]:
        """Log-odds (N, K), and boxes (N, K, 4) in the pixels of each image as it was given."""
        logits = np.empty((len(sources), self.model.head.out_features), dtype=np.float32)
        found = np.empty((*logits.shape, 4), dtype=np.int64)
        for row, source in enumerate(sources):
            image, size = decode_whole(source, self.max_side, self.decoding)
            boxes = self.propose(image)[1 if self.propose.count else 0 :]
            (scores,), (places,) = self.model.locate(Scenes([torch.from_numpy(image)], torch.from_numpy(boxes)[None]))
            pixels = (boxes[places.numpy()] * np.tile(size, 2)).round(2)
            logits[row], found[row] = scores.numpy(), np.hstack([np.floor(pixels[:, :2]), np.ceil(pixels[:, 2:])])
        return logits, found
