"""How a name finds a column: in any case and spacing, or with dots inside a cell of nested JSON or Parquet."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from ical_ray.io.unicode import normalised

MAX_DEPTH = 8  # of the names that are offered in a message


def normalise_name(name: str) -> str:
    """Return a column's name without differences of case and spacing: ` Ticket Text` becomes `ticket_text`."""
    folded = normalised(name, "NFKC").casefold().strip()
    return re.sub(r"[\s_-]+", "_", folded)


def find_name(name: str, names: Sequence[str]) -> str | None:
    """Return this name if it is among `names`, or else the only one that differs in just case and spacing."""
    if name in names:
        return name
    alike = [other for other in names if normalise_name(other) == normalise_name(name)]
    return alike[0] if len(alike) == 1 else None


def split_dotted(name: str, columns: Sequence[str]) -> tuple[str, list[str]] | None:
    """Return the column that a dotted name leads into, and the path within its cells. The longest such column wins."""
    outer = max((column for column in columns if name.startswith(f"{column}.")), key=len, default=None)
    return None if outer is None else (outer, name.removeprefix(f"{outer}.").split("."))


def value_at(path: Sequence[str], cell: Any) -> Any:
    """Return the value at this path, or None. In a list, a number picks one item, and a name that field of each."""
    if not path or cell is None:
        return cell
    step, *rest = path
    cell = _map_as_dict(cell)
    if isinstance(cell, dict):
        whole = ".".join(path)  # a field's own name may hold dots
        return cell[whole] if whole in cell else value_at(rest, cell.get(step))
    if not isinstance(cell, list):
        return None
    if step.isdecimal():
        return value_at(rest, cell[int(step)]) if int(step) < len(cell) else None
    values = []
    for item in cell:
        value = value_at(path, item)
        if isinstance(value, list):
            values.extend(value)
        elif value is not None:
            values.append(value)
    return values


def has_path(path: Sequence[str], cell: Any) -> bool:
    """Return whether a cell has a field at this path, even a null one."""
    if not path:
        return True
    step, *rest = path
    cell = _map_as_dict(cell)
    if isinstance(cell, dict):
        return ".".join(path) in cell or (step in cell and has_path(rest, cell[step]))
    if not isinstance(cell, list):
        return False
    if step.isdecimal():
        return int(step) < len(cell) and has_path(rest, cell[int(step)])
    return any(has_path(path, item) for item in cell)


def names_within(name: str, cell: Any) -> Iterator[str]:
    """Yield the dotted names of a cell's innermost values, or the column's own name for a plain cell."""
    cell = _map_as_dict(cell)
    if isinstance(cell, list) and cell:
        yield from names_within(name, cell[0])
    elif isinstance(cell, dict) and cell and name.count(".") < MAX_DEPTH:
        for field, value in cell.items():
            yield from names_within(f"{name}.{field}", value)
    else:
        yield name


def _map_as_dict(cell: Any) -> Any:
    """Turn a cell of Arrow's map type, which comes as a list of pairs, into a dict. Other cells stay as they are."""
    is_map = isinstance(cell, list) and cell and isinstance(cell[0], tuple)
    return dict(cell) if is_map else cell
