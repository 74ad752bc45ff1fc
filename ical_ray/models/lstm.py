"""The sequential LSTM baselines of Tai, Socher and Manning (2015)."""

import torch
from torch import Tensor, nn

from ical_ray.models.limits import require_positive
from ical_ray.models.packed_lstm import last_states
from ical_ray.models.words import TextBackbone, Words, WordTable, lengths_of


class LSTM(TextBackbone):
    """One layer; the features are its state after the text's last word."""

    directions = 1

    def __init__(self, words: Words, *, dim: int | None = None, hidden: int = 150, dropout: float = 0.5) -> None:
        super().__init__()
        require_positive(dim=dim, hidden=hidden)
        self.words = WordTable(words, dim, default_dim=300, spread=0.05)
        self.lstm = nn.LSTM(self.words.dim, hidden, batch_first=True)
        self.dropout = nn.Dropout(dropout)
        self.width = self.directions * hidden

    def plain_forward(self, tokens: Tensor) -> Tensor:
        sequences = self._in_each_direction(tokens)
        lengths = lengths_of(sequences)
        states, _ = self.lstm(self.words(sequences))
        last = states[torch.arange(len(states), device=states.device), lengths - 1]
        return self._join_directions(last * (lengths > 0)[:, None])  # an empty text keeps the initial state

    def fast_forward(self, tokens: Tensor) -> Tensor:
        sequences = self._in_each_direction(tokens)
        return self._join_directions(last_states(self.lstm, *self.words.distinct(sequences)))

    def _in_each_direction(self, tokens: Tensor) -> Tensor:
        """Return the texts, followed by the reversed texts if there are two directions. Padding stays on the right."""
        if self.directions == 1:
            return tokens
        width = tokens.shape[1]
        last_word = lengths_of(tokens)[:, None] - 1
        reversed_positions = (last_word - torch.arange(width, device=tokens.device)) % width
        return torch.cat([tokens, tokens.gather(1, reversed_positions)])

    def _join_directions(self, states: Tensor) -> Tensor:
        return self.dropout(torch.cat(states.chunk(self.directions), dim=1))


class BiLSTM(LSTM):
    """Reads each text in both directions with the same weights, and joins the two final states."""

    directions = 2
