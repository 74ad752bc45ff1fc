"""Scores and angles, as functions of NumPy arrays."""
