"""A backbone under a linear head."""

from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

HeadKind = Literal["linear", "bias-free", "normalised", "cosine"]
# The length of normalised features. At length 1, the head's weights take far longer to grow to a useful size.
FEATURE_LENGTH = 10.0


class Backbone(nn.Module):
    """Maps a batch of B prepared inputs to features (B, width)."""

    width: int
    scoring_rows = 256  # a batch that fits in memory when there is no gradient to keep
    rows_for_a_thread: int | None = None  # on a CPU, where a larger batch leaves the cache and is slower
    may_skip_parameters = False  # whether a pass may leave some without a gradient, which DDP must be told
    may_convolve = True  # if so, bfloat16 on a CPU needs `SafeConvolutions`

    def set_fast_path(self, enabled: bool) -> None:
        """Prepare for training with or without the fast path. By default, that path is channels-last convolutions."""
        if not enabled:
            return
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                layer.to(memory_format=torch.channels_last)

    def use_sparse_gradients(self) -> None:
        """Let a large table of embeddings give the gradient of a batch's rows alone."""

    def unresized(self, inputs: Tensor) -> Tensor:
        """Return the features of images at their present size, which `forward` may change."""
        return self(inputs)


class CachedFeatures(Backbone):
    """Stands in for a frozen backbone, whose features are the inputs."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width

    def forward(self, features: Tensor) -> Tensor:
        return features


class Head(nn.Linear):
    """Computes the logits Wx + b; or without b; or also with unit rows; or also with features of length `scale`.

    It starts random, where Kim's starts at zero: a zero class vector has no direction, so ICAL would be undefined.
    """

    def __init__(self, width: int, classes: int, kind: HeadKind = "linear", scale: float = 30.0) -> None:
        super().__init__(width, classes, bias=kind == "linear")
        self.kind = kind
        self.scale = scale

    @property
    def class_vectors(self) -> Tensor:
        """The weight's rows (K, d), as they multiply the features."""
        return F.normalize(self.weight, dim=1) if self.kind in ("normalised", "cosine") else self.weight

    def forward(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            features = features.to(self.weight.dtype)
            if self.kind == "cosine":
                features = self.scale * F.normalize(features, dim=-1)
            return F.linear(features, self.class_vectors, self.bias)


class Classifier(nn.Module):
    """A backbone and a head. Between them, a frozen backbone may have a neck and an adapter.

    The adapter is a square matrix that starts as the identity. It gives a loss that acts on features something to
    train where there is no hidden layer.
    """

    # Of an ensemble, whose scores are a weighted sum of its members':
    member_weights: Tensor  # (M,)
    shift: Tensor

    def __init__(self, backbone: Backbone, head: Head, adapter: bool = False, log_odds: bool = False) -> None:
        super().__init__()
        self.backbone = backbone
        self.head = head
        self.log_odds = log_odds
        self.neck: nn.Module | None = None
        self.adapter = nn.Parameter(torch.eye(head.in_features)) if adapter else None
        self.prior_weights = {"head": 1.0}  # of each member, by name

    @property
    def scoring_rows(self) -> int:
        backbone = self.backbone
        if backbone.rows_for_a_thread and self.head.weight.is_cpu:
            return min(backbone.scoring_rows, backbone.rows_for_a_thread * torch.get_num_threads())
        return backbone.scoring_rows

    def set_scoring_rows(self, rows: int | None) -> None:
        """Score so many rows at once. None keeps the backbone's own number."""
        if rows:
            self.backbone.scoring_rows = rows
            self.backbone.rows_for_a_thread = None

    def features(self, inputs: Any) -> Tensor:
        """Return what the head is given."""
        return self.adapted(self.backbone(inputs))

    def adapted(self, features: Tensor) -> Tensor:
        if self.neck is not None:
            features = self.neck(features)
        return features if self.adapter is None else features @ self.adapter

    def logits(self, features: Tensor) -> Tensor:
        """Return the logits (B, K) that the loss is given."""
        return self.head(features)

    def scores(self, features: Tensor) -> Tensor:
        """Return the head's scores (B, K). A multi-label model that was trained through a softmax gives log-odds."""
        logits = self.logits(features)
        return softmax_log_odds(logits) if self.log_odds else logits

    def forward(self, inputs: Any) -> Tensor:
        """Return the class scores (B, K)."""
        return self.scores(self.features(inputs))

    def scores_and_features(self, inputs: Any) -> tuple[Tensor, Tensor]:
        """Return the class scores (B, K), and from the same pass the backbone's features (B, d)."""
        features = self.backbone(inputs)
        return self.scores(self.adapted(features)), features

    def member_scores(self, inputs: Any) -> Tensor:
        """Return each member's class scores (B, K, M)."""
        return self(inputs)[..., None]

    def member_loss(self, inputs: Any, labels: Tensor, row_weights: Tensor) -> Tensor | None:
        """Return the summed loss of the members that learn apart from the head, if there are any."""
        return None


def softmax_log_odds(logits: Tensor) -> Tensor:
    """Return log(p / (1 − p)) for p = softmax(logits), exactly enough to tell 1 − 1e-20 from 1."""
    log_total = logits.logsumexp(dim=-1, keepdim=True)
    log_p = logits - log_total
    log_odds = log_p - torch.log1p(-log_p.exp())
    # Only the top class's p can round to 1, so its logit is set against the other classes' directly.
    top_logit, top_class = logits.max(dim=-1, keepdim=True)
    log_others = logits.scatter(-1, top_class, -torch.inf).logsumexp(dim=-1, keepdim=True)
    return log_odds.scatter(-1, top_class, top_logit - log_others)
