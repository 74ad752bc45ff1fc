"""The linear models that score a text beside the head: an SVM on its n-grams, and a probe on its embedding.

Each learns apart from the head, by a convex loss of its own with a weight penalty. That loss is a sum over rows, so
that batches and workers can share it out: each row bears its part of the penalty.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ical_ray.models.reserved import FIRST_WORD, NGRAM_COUNT_BITS, NGRAM_HASH_BITS
from ical_ray.models.words import Words, WordTable

# As in scikit-learn, each objective is C · Σ losses + ‖W‖² / 2.
SVM_C = 1.0
PROBE_C = 20.0


@dataclass(frozen=True)
class Ngrams:
    """The n-grams of B texts, as `data.text.ngrams` codes them. Text i has `codes[starts[i] : starts[i + 1]]`."""

    codes: Tensor
    starts: Tensor  # (B + 1,)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, texts: Tensor) -> "Ngrams":
        texts = texts.to(self.starts.device)
        old_starts = self.starts[texts]
        lengths = self.starts[texts + 1] - old_starts
        starts = F.pad(lengths.cumsum(dim=0), (1, 0))
        shifts = (old_starts - starts[:-1]).repeat_interleave(lengths)
        return Ngrams(self.codes[torch.arange(len(shifts), device=shifts.device) + shifts], starts)

    def to(self, device: torch.device | str) -> "Ngrams":
        return Ngrams(self.codes.to(device), self.starts.to(device))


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

    def forward(self, ngrams: Ngrams) -> Tensor:
        """Return the class scores (B, K), which are about 1 for a text's classes and −1 for the others."""
        entries, starts, values = self._tf_idf(ngrams)
        return F.embedding_bag(FIRST_WORD + entries, self.table.weight, starts, **_weighted_sum(values)) + self.bias

    def padded_forward(self, codes: Tensor, entries: Tensor) -> Tensor:
        """Compute `forward` in a form that can be traced.

        Args:
            codes: (B, G), each text's n-grams that the vocabulary has, padded with 0.
            entries: (B, G), their places in the vocabulary.
        """
        values = torch.where(codes > 0, self._weighted_counts(codes, entries), 0.0)
        of_characters = codes >= 2 ** (NGRAM_COUNT_BITS + NGRAM_HASH_BITS)
        values = F.normalize(values * of_characters, dim=1) + F.normalize(values * ~of_characters, dim=1)
        return (values[:, None] @ F.embedding(FIRST_WORD + entries, self.table.weight))[:, 0] + self.bias

    def loss(self, ngrams: Ngrams, is_true: Tensor, row_weights: Tensor) -> Tensor:
        """Return the rows' squared hinge losses, and their part of the penalty. `is_true` is (B, K)."""
        entries, starts, values = self._tf_idf(ngrams)
        weights, indices = self.table.distinct(FIRST_WORD + entries)
        scores = F.embedding_bag(indices, weights, starts, **_weighted_sum(values)) + self.bias
        hinges = (1 - torch.where(is_true, scores, -scores)).relu().square().sum(dim=1)
        # An n-gram's penalty is shared among the texts that have it. So a step touches only the batch's n-grams.
        shares = weights.new_zeros(len(weights)).index_add_(0, indices, 1 / self.text_counts[entries])
        penalty = shares @ weights.square().sum(dim=1) / (2 * SVM_C)
        return row_weights @ hinges + penalty

    def _tf_idf(self, ngrams: Ngrams) -> tuple[Tensor, Tensor, Tensor]:
        """Return the known n-grams' places in the vocabulary, where each text's begin, and their values.

        A text's words have unit length together, and so have its characters, which far outnumber them.
        """
        ids = ngrams.codes >> NGRAM_COUNT_BITS
        places = torch.searchsorted(self.vocabulary, ids).clamp(max=len(self.vocabulary) - 1)
        known = (self.vocabulary[places] == ids).nonzero().squeeze(1)
        entries = places[known]
        starts = torch.searchsorted(known, ngrams.starts)

        values = self._weighted_counts(ngrams.codes[known], entries)
        texts = torch.repeat_interleave(starts.diff())
        parts = 2 * texts + (ids[known] >> NGRAM_HASH_BITS)
        squared_lengths = values.new_zeros(2 * len(ngrams)).index_add_(0, parts, values.square())
        return entries, starts, values * squared_lengths.rsqrt()[parts]

    def _weighted_counts(self, codes: Tensor, entries: Tensor) -> Tensor:
        counts = codes & (2**NGRAM_COUNT_BITS - 1)
        return (1 + counts.to(self.idf.dtype).log()) * self.idf[entries]


def _weighted_sum(values: Tensor) -> dict:
    return {"mode": "sum", "per_sample_weights": values, "include_last_offset": True}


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
