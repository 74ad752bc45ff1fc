"""Checks on a backbone's arguments that their types do not make."""

from collections.abc import Sequence


def require_positive(**sizes: int | Sequence[int] | None) -> None:
    for name, size in sizes.items():
        if size is not None and min([size] if isinstance(size, int) else size, default=0) < 1:
            raise ValueError(f"{name} must be positive, not {size}")
