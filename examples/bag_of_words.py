"""A backbone of your own: a text's features are the mean of its word embeddings, as in fastText.

ical train data.name=trec model.name=py:examples.bag_of_words:bag_of_words model.args.dim=50
"""

from torch import nn


def bag_of_words(words, dim: int = 100, dropout: float = 0.2):
    """Return a module that maps token ids (B, T), padded with 0, to features (B, dim)."""
    bag = nn.EmbeddingBag(words.count, dim, padding_idx=0)
    nn.init.uniform_(bag.weight, -0.1, 0.1)
    return nn.Sequential(bag, nn.Dropout(dropout))
