"""The linear models that score a text beside the head: an SVM on its n-grams, and a probe on its embedding.

Each learns apart from the head, by a convex loss of its own with a weight penalty. That loss is a sum over rows, so
that batches and workers can share it out: each row bears its part of the penalty.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ical_ray.models.bags import penalised_bags
from ical_ray.models.reserved import FIRST_WORD, NGRAM_COUNT_BITS, NGRAM_HASH_BITS
from ical_ray.models.tf_idf import Ngrams, TfIdf, weighted_counts
from ical_ray.models.words import Words, WordTable

# As in scikit-learn, each objective is C · Σ losses + ‖W‖² / 2.
SVM_C = 1.0
PROBE_C = 20.0


class LinearMember(nn.Module):
    """Its parameters go to `train.word_optimizer`, so that the head's optimiser can change without harming it."""


class NgramSvm(LinearMember):
    """A linear SVM for each class against the rest, on the TF-IDF of a text's word and character n-grams."""

    vocabulary: Tensor  # (V,) the n-grams' ids, ascending
    text_counts: Tensor  # (V,) how many training texts have each
    idf: Tensor  # (V,)

    def __init__(self, vocabulary_size: int, classes: int) -> None:
        super().__init__()
        self.table = WordTable(Words(FIRST_WORD + vocabulary_size), classes, default_dim=classes, spread=0.0)
        self.bias = nn.Parameter(torch.zeros(classes))
        self.register_buffer("vocabulary", torch.zeros(vocabulary_size, dtype=torch.int32))
        self.register_buffer("text_counts", torch.ones(vocabulary_size))
        self.register_buffer("idf", torch.ones(vocabulary_size))

    def forward(self, ngrams: Ngrams | TfIdf) -> Tensor:
        """Return the class scores (B, K), which are about 1 for a text's classes and −1 for the others."""
        tf_idf = self._tf_idf(ngrams)
        sums = F.embedding_bag(
            FIRST_WORD + tf_idf.entries.long(),
            self.table.weight,
            tf_idf.starts,
            mode="sum",
            per_sample_weights=tf_idf.values,
            include_last_offset=True,
        )
        return sums + self.bias

    def padded_forward(self, codes: Tensor, entries: Tensor) -> Tensor:
        """Compute `forward` in a form that can be traced.

        Args:
            codes: (B, G), each text's n-grams that the vocabulary has, padded with 0.
            entries: (B, G), their places in the vocabulary.
        """
        values = torch.where(codes > 0, weighted_counts(codes, self.idf[entries]), 0.0)
        of_characters = codes >= 2 ** (NGRAM_COUNT_BITS + NGRAM_HASH_BITS)
        values = F.normalize(values * of_characters, dim=1) + F.normalize(values * ~of_characters, dim=1)
        return (values[:, None] @ F.embedding(FIRST_WORD + entries, self.table.weight))[:, 0] + self.bias

    def loss(self, ngrams: Ngrams | TfIdf, is_true: Tensor, row_weights: Tensor) -> Tensor:
        """Return the rows' squared hinge losses, and their part of the penalty. `is_true` is (B, K)."""
        tf_idf = self._tf_idf(ngrams)
        weights, indices = self.table.distinct(FIRST_WORD + tf_idf.entries.long())
        # An n-gram's penalty is shared among the texts that have it. So a step touches only the batch's n-grams.
        text_shares = 1 / self.text_counts.index_select(0, tf_idf.entries)
        shares = weights.new_zeros(len(weights)).index_add_(0, indices, text_shares)
        sums, penalty = penalised_bags(weights, indices, tf_idf.starts, tf_idf.values, shares / SVM_C)
        scores = sums + self.bias
        hinges = (1 - torch.where(is_true, scores, -scores)).relu().square().sum(dim=1)
        return row_weights @ hinges + penalty

    def _tf_idf(self, ngrams: Ngrams | TfIdf) -> TfIdf:
        """Training brings its rows' TF-IDF, which is the same in every epoch."""
        return ngrams if isinstance(ngrams, TfIdf) else TfIdf.of(ngrams, self.vocabulary, self.idf)


class Probe(LinearMember):
    """A logistic regression on embeddings of unit length. With few rows it beats any hidden layer."""

    def __init__(self, width: int, classes: int, multi_label: bool) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(classes, width))
        self.bias = nn.Parameter(torch.zeros(classes))
        self.multi_label = multi_label

    def forward(self, embeddings: Tensor) -> Tensor:
        return F.linear(embeddings, self.weight, self.bias)

    def loss(self, embeddings: Tensor, is_true: Tensor, row_weights: Tensor, share_of_rows: Tensor) -> Tensor:
        """Return the rows' cross-entropies, and the part of the penalty for this share of the training rows."""
        logits = self(embeddings)
        targets = is_true.to(logits.dtype)
        if self.multi_label:
            losses = F.binary_cross_entropy_with_logits(logits, targets, reduction="none").sum(dim=1)
        else:
            losses = F.cross_entropy(logits, targets, reduction="none")
        return row_weights @ losses + share_of_rows * self.weight.square().sum() / (2 * PROBE_C)
