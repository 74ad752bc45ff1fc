"""The dataset: its readers, its splits, and the warnings about it."""
