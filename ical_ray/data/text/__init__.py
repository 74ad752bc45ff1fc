"""Texts to tokens, and pretrained word vectors."""
