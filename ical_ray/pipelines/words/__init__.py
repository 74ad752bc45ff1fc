"""Text models with a vocabulary of their own: the papers' CNNs and LSTMs, and `py:` backbones."""
