"""Checks on a backbone's arguments that their types do not make."""

from collections.abc import Sequence


def require_positive(**sizes: int | Sequence[int] | None) -> None:
    """Raise `ValueError` unless each size is None, a positive number, or a non-empty list of positive numbers."""
    for name, size in sizes.items():
        if size is None:
            continue
        values = [size] if isinstance(size, int) else size
        if not values or min(values) < 1:
            raise ValueError(f"{name} must be positive, not {size}")
