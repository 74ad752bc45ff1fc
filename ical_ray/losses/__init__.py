"""Losses as functions and modules of tensors. They need torch alone."""

from ical_ray.losses.ical import ical_penalty

__all__ = ["ical_penalty"]
