"""A head on a frozen text encoder, with linear models beside it. The model's scores are a weighted sum of theirs."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from ical_ray.models.classifier import Backbone, Classifier, Head
from ical_ray.models.linear_members import NgramSvm, Probe
from ical_ray.models.neck import Neck
from ical_ray.models.tf_idf import Ngrams, TfIdf

# Each member's weight until the validation rows show a better one. The classes' names must first prove that they help.
PRIOR_WEIGHTS = {"head": 0.4, "ngrams": 1.0, "probe": 0.5, "label_names": 0.0}


@dataclass(frozen=True)
class Texts:
    """B texts as the members read them."""

    encoded: Any  # for the backbone: tokens, or cached features
    ngrams: Ngrams | TfIdf | None

    def __len__(self) -> int:
        return len(self.encoded)

    def __getitem__(self, rows: Tensor) -> "Texts":
        return Texts(self.encoded[rows], None if self.ngrams is None else self.ngrams[rows])

    def to(self, device: torch.device | str) -> "Texts":
        return Texts(self.encoded.to(device), None if self.ngrams is None else self.ngrams.to(device))


@dataclass(frozen=True)
class Members:
    """Which linear models there are."""

    ngram_vocabulary: int  # its size, or 0 for no SVM
    embedding_width: int  # how many of the backbone's last features a probe reads, or 0 for no probe
    label_names: bool  # whether a second probe also learns from each class's name, as from one more row
    multi_label: bool


class Ensemble(Classifier):
    """The job's loss, the ICAL term and the angles concern the head alone."""

    name_features: Tensor  # (K, d), the backbone's for each class's name
    class_counts: Tensor  # (K,) of the training rows
    training_rows: Tensor

    def __init__(self, backbone: Backbone, head: Head, members: Members, adapter: bool, log_odds: bool) -> None:
        super().__init__(backbone, head, adapter, log_odds)
        classes = head.out_features
        width = members.embedding_width
        self.embedding_width = width
        self.ngrams = NgramSvm(members.ngram_vocabulary, classes) if members.ngram_vocabulary else None
        self.probe = Probe(width, classes, members.multi_label) if width else None
        self.label_names = Probe(width, classes, members.multi_label) if members.label_names else None
        self.prior_weights = {name: weight for name, weight in PRIOR_WEIGHTS.items() if getattr(self, name)}
        self.register_buffer("member_weights", torch.tensor(list(self.prior_weights.values())))
        self.register_buffer("shift", torch.zeros(()))
        # Only training needs these.
        self.register_buffer("name_features", torch.zeros(classes, backbone.width), persistent=False)
        self.register_buffer("class_counts", torch.ones(classes), persistent=False)
        self.register_buffer("training_rows", torch.ones(()), persistent=False)

    def features(self, inputs: Texts) -> Tensor:
        return super().features(inputs.encoded)

    def forward(self, inputs: Texts) -> Tensor:
        scores, _ = self.scores_and_features(inputs)
        return scores

    def scores_and_features(self, inputs: Texts) -> tuple[Tensor, Tensor]:
        features = self.backbone(inputs.encoded)
        return self.mixed_scores(features, self._svm_scores(inputs)), features

    def mixed_scores(self, features: Tensor, svm_scores: Tensor | None) -> Tensor:
        """Return the class scores (B, K), from the backbone's features and the SVM's own scores."""
        return self._member_scores(features, svm_scores) @ self.member_weights + self.shift

    def member_scores(self, inputs: Texts) -> Tensor:
        return self._member_scores(self.backbone(inputs.encoded), self._svm_scores(inputs))

    def _svm_scores(self, inputs: Texts) -> Tensor | None:
        return self.ngrams(inputs.ngrams) if self.ngrams else None

    def _member_scores(self, features: Tensor, svm_scores: Tensor | None) -> Tensor:
        scores = [self.scores(self.adapted(features))]
        if svm_scores is not None:
            scores.append(svm_scores)
        scores += [probe(self._embeddings(features)) for probe in (self.probe, self.label_names) if probe]
        return torch.stack(scores, dim=-1)

    def member_loss(self, inputs: Texts, labels: Tensor, row_weights: Tensor) -> Tensor:
        if len(inputs) > len(labels):  # the batch is padded
            inputs = inputs[torch.arange(len(labels), device=labels.device)]
        is_true = labels if labels.ndim == 2 else self._one_hot(labels)
        loss = row_weights.new_zeros(())
        if self.ngrams:
            assert inputs.ngrams is not None
            loss = loss + self.ngrams.loss(inputs.ngrams, is_true, row_weights)
        if not self.probe:
            return loss
        embeddings = self._embeddings(self.backbone(inputs.encoded))
        share_of_rows = len(labels) / self.training_rows
        loss = loss + self.probe.loss(embeddings, is_true, row_weights, share_of_rows)
        if self.label_names:
            # A name's weight is shared among its class's rows, so that it counts as one row in each epoch.
            classes = is_true.any(dim=0).nonzero().squeeze(1)
            name_weights = (row_weights @ is_true.to(row_weights.dtype) / self.class_counts)[classes]
            loss = loss + self.label_names.loss(
                torch.cat([embeddings, self._embeddings(self.name_features[classes])]),
                torch.cat([is_true, self._one_hot(classes)]),
                torch.cat([row_weights, name_weights]),
                share_of_rows,
            )
        return loss

    def _embeddings(self, features: Tensor) -> Tensor:
        """Return the encoder's own embeddings, which are the last of its features, standardised as for the head."""
        if isinstance(self.neck, Neck):
            features = self.neck.scaler(features)
        return F.normalize(features[:, -self.embedding_width :], dim=1, eps=1.0)

    def _one_hot(self, classes: Tensor) -> Tensor:
        return classes[:, None] == torch.arange(self.head.out_features, device=classes.device)
