"""A batch of texts as n-grams, and as the TF-IDF of those that a vocabulary has."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from ical_ray.models.reserved import NGRAM_COUNT_BITS, NGRAM_HASH_BITS


@dataclass(frozen=True)
class Ngrams:
    """The n-grams of B texts, as `data.text.ngrams` codes them. Text i has `codes[starts[i] : starts[i + 1]]`."""

    codes: Tensor
    starts: Tensor  # (B + 1,)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, texts: Tensor) -> "Ngrams":
        places, starts = _places_of(texts, self.starts)
        return Ngrams(self.codes.index_select(0, places), starts)

    def to(self, device: torch.device | str) -> "Ngrams":
        return Ngrams(self.codes.to(device), self.starts.to(device))


@dataclass(frozen=True)
class TfIdf:
    """A sparse matrix (B, V). A text's words have unit length together, and so have its more numerous characters."""

    entries: Tensor  # each n-gram's place in the vocabulary
    values: Tensor
    starts: Tensor  # (B + 1,), as in `Ngrams`

    @classmethod
    def of(cls, ngrams: Ngrams, vocabulary: Tensor, idf: Tensor) -> "TfIdf":
        """`vocabulary` (V,) holds the known n-grams' ids, ascending, and `idf` their weights."""
        ids = ngrams.codes >> NGRAM_COUNT_BITS
        places = torch.searchsorted(vocabulary, ids, out_int32=True).clamp(max=len(vocabulary) - 1)
        known = (vocabulary.index_select(0, places) == ids).nonzero().squeeze(1)
        entries = places.index_select(0, known)
        starts = torch.searchsorted(known, ngrams.starts)

        values = weighted_counts(ngrams.codes.index_select(0, known), idf.index_select(0, entries))
        texts = torch.repeat_interleave(starts.diff())
        parts = 2 * texts + (ids.index_select(0, known) >> NGRAM_HASH_BITS)
        squared_lengths = values.new_zeros(2 * len(ngrams)).index_add_(0, parts, values.square())
        return cls(entries, values * squared_lengths.rsqrt().index_select(0, parts), starts)

    @classmethod
    def joined(cls, batches: Sequence["TfIdf"]) -> "TfIdf":
        lengths = torch.cat([batch.starts.diff() for batch in batches])
        entries = torch.cat([batch.entries for batch in batches])
        values = torch.cat([batch.values for batch in batches])
        return cls(entries, values, F.pad(lengths.cumsum(dim=0), (1, 0)))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, texts: Tensor) -> "TfIdf":
        places, starts = _places_of(texts, self.starts)
        return TfIdf(self.entries.index_select(0, places), self.values.index_select(0, places), starts)

    def to(self, device: torch.device | str) -> "TfIdf":
        return TfIdf(self.entries.to(device), self.values.to(device), self.starts.to(device))


def weighted_counts(codes: Tensor, idf: Tensor) -> Tensor:
    """Return (1 + log count) · idf, for codes and their n-grams' weights."""
    counts = codes & (2**NGRAM_COUNT_BITS - 1)
    return (1 + counts.to(idf.dtype).log()) * idf


def _places_of(texts: Tensor, all_starts: Tensor) -> tuple[Tensor, Tensor]:
    """Return where these texts' n-grams are, and where each text's begin among them."""
    texts = texts.to(all_starts.device)
    old_starts = all_starts[texts]
    lengths = all_starts[texts + 1] - old_starts
    starts = F.pad(lengths.cumsum(dim=0), (1, 0))
    shifts = (old_starts - starts[:-1]).repeat_interleave(lengths)
    return torch.arange(len(shifts), device=shifts.device) + shifts, starts
