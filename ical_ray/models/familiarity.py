"""How much an input is like the training rows, from the features and the logits of the pass that predicts it."""

from collections.abc import Mapping
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ical_ray.models.classifier import Classifier, softmax_log_odds

EMBEDDING_WIDTH = 512  # at most
LARGEST_DISTANCE = 4.0  # squared, between two vectors of unit length
# Validation rows may be all alike. Their rounding must not then be enlarged into a scale.
LEAST_SPREADS = (1e-4, 0.1)  # of the squared distance, and of the log-odds
LEAST_STEP = 0.01  # between two quantiles
QUANTILES = 99


def embed(features: Tensor) -> Tensor:
    """Return a backbone's features (B, d) at unit length, and no wider than `EMBEDDING_WIDTH`.

    Wider ones get random signs and are summed in slices. This count sketch keeps cosines, and has no matrix to store.
    """
    features = features.float()
    width = features.shape[1]
    if width > EMBEDDING_WIDTH:
        signed = features * torch.tensor(_signs(width), device=features.device)
        features = F.pad(signed, (0, -width % EMBEDDING_WIDTH)).unflatten(1, (-1, EMBEDDING_WIDTH)).sum(dim=1)
    return F.normalize(features, dim=1)


def embedding_width(model: Classifier) -> int:
    return min(model.backbone.width, EMBEDDING_WIDTH)


@cache
def _signs(width: int) -> np.ndarray:
    """Stored references depend on these, and NumPy never changes what `RandomState` draws."""
    return np.random.RandomState(0).choice([-1, 1], width).astype(np.float32)


class Familiarity(nn.Module):
    """Maps embeddings (B, w) and logits (B, K) to the share of validation rows that are less familiar, (B,).

    The raw score is the likeliest class's log-odds, less the distance to the nearest reference row, each divided by its
    spread. The distance finds inputs of another subject, and the log-odds those that lie among the known classes.
    """

    centre: Tensor  # (w,). Most encoders' embeddings lie in a narrow cone, whose detail half precision would lose.
    rows: Tensor  # (R, w) training rows' embeddings, less the centre
    logit_scale: Tensor  # the inverse of the softmax's temperature, or 0 if the logits are log-odds already
    spreads: Tensor  # (2,)
    quantiles: Tensor  # (Q,) of the validation rows' raw scores, at 1 / (Q + 1), 2 / (Q + 1) and so on

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        super().__init__()
        for name in ("centre", "rows", "logit_scale", "spreads", "quantiles"):
            self.register_buffer(name, tensors[name].float())
        self.has_softmax = bool(self.logit_scale > 0)
        self.squared_lengths = self.rows.square().sum(dim=1)

    @classmethod
    def of_reference(cls, embeddings: Tensor, logit_scale: float) -> "Familiarity":
        """Return one that has these training rows, and has yet to `fit_scale`."""
        centre = embeddings.mean(dim=0)
        scale = {"logit_scale": torch.tensor(logit_scale), "spreads": torch.ones(2), "quantiles": torch.zeros(1)}
        return cls({"centre": centre, "rows": (embeddings - centre).half(), **scale})

    def fit_scale(self, embeddings: Tensor, logits: Tensor, is_hidden: Tensor) -> None:
        """Learn the scale from validation rows. `is_hidden` (B, R) marks the reference rows that each must not meet."""
        distances = self._distances(embeddings).masked_fill(is_hidden, LARGEST_DISTANCE).amin(dim=1)
        log_odds = self._log_odds(logits)
        spreads = torch.stack([distances, log_odds]).std(dim=1, correction=0)
        self.spreads = spreads.maximum(torch.tensor(LEAST_SPREADS))
        scores = self._score(distances, log_odds).numpy()
        count = min(len(scores), QUANTILES)
        quantiles = np.quantile(scores, np.arange(1, count + 1) / (count + 1), method="weibull")
        least_rise = LEAST_STEP * np.arange(count)
        self.quantiles = torch.tensor(np.maximum.accumulate(quantiles - least_rise) + least_rise).float()

    def tensors(self) -> dict[str, Tensor]:
        """Return what is stored."""
        return self.state_dict() | {"rows": self.rows.half()}

    def forward(self, embeddings: Tensor, logits: Tensor) -> Tensor:
        score = self._score(self._distances(embeddings).amin(dim=1), self._log_odds(logits))
        steps = self.quantiles[1:] - self.quantiles[:-1]
        steps_climbed = ((score[:, None] - self.quantiles[:-1]) / steps).clamp(0, 1).sum(dim=1)
        # Beyond the quantiles it nears 0 and 1 slowly, so that six decimals still rank the strangest inputs.
        below = (self.quantiles[0] - score).relu()
        above = (score - self.quantiles[-1]).relu()
        return (1 / (1 + below) + steps_climbed + 1 - 1 / (1 + above)) / (len(self.quantiles) + 1)

    def _distances(self, embeddings: Tensor) -> Tensor:
        """Return the squared distance to each reference row, (B, R)."""
        centred = embeddings - self.centre
        return torch.addmm(self.squared_lengths, -2 * centred, self.rows.T) + centred.square().sum(1, keepdim=True)

    def _log_odds(self, logits: Tensor) -> Tensor:
        log_odds = softmax_log_odds(self.logit_scale * logits) if self.has_softmax else logits
        return log_odds.amax(dim=1)

    def _score(self, distances: Tensor, log_odds: Tensor) -> Tensor:
        return log_odds / self.spreads[1] - distances / self.spreads[0]
