"""Comparisons and searches: their arms, the order of their trials, and their verdicts."""
