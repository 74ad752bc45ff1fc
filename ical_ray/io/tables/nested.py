"""Dotted names for the values inside a cell of nested JSON or Parquet."""

from collections.abc import Iterator, Sequence
from typing import Any

MAX_DEPTH = 8  # of the names that are offered in a message


def value_at(path: Sequence[str], cell: Any) -> Any:
    """What lies at this path, or None. In a list, a number picks one item, and a name takes that field of each."""
    if not path or cell is None:
        return cell
    step, rest = path[0], path[1:]
    cell = _map_as_dict(cell)
    if isinstance(cell, dict):
        whole = ".".join(path)  # a field's own name may hold dots
        return cell[whole] if whole in cell else value_at(rest, cell.get(step))
    if not isinstance(cell, list):
        return None
    if step.isdecimal():
        return value_at(rest, cell[int(step)]) if int(step) < len(cell) else None
    values = []
    for value in (value_at(path, item) for item in cell):
        if value is not None:
            values += value if isinstance(value, list) else [value]
    return values


def names_within(name: str, cell: Any) -> Iterator[str]:
    """The dotted names of a cell's innermost values, or the column's own name for a plain cell."""
    cell = _map_as_dict(cell)
    if isinstance(cell, list) and cell:
        yield from names_within(name, cell[0])
    elif isinstance(cell, dict) and cell and name.count(".") < MAX_DEPTH:
        for field, value in cell.items():
            yield from names_within(f"{name}.{field}", value)
    else:
        yield name


def _map_as_dict(cell: Any) -> Any:
    """Arrow gives a cell of its map type as a list of pairs."""
    is_map = isinstance(cell, list) and cell and isinstance(cell[0], tuple)
    return dict(cell) if is_map else cell
