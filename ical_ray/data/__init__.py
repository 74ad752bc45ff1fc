"""Readers (file → Arrow), splits, tokens and word vectors."""
