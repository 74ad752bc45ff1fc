"""Which column of a table holds what."""

import re
from collections.abc import Sequence
from pathlib import Path

from ical_ray.errors import JobError

USUAL_NAMES = {
    "text": ("text", "sentence", "question", "query", "message", "review", "comment", "content", "body"),
    "image": ("image", "img", "image_path", "file_name", "filename", "file", "path"),
    "label": ("label", "class", "category", "intent", "target", "sentiment", "topic"),
}
_ROW_NUMBERS = re.compile(r"(?i)(.*[ _])?(id|index|idx)|")


def named_column(
    role: str, columns: Sequence[str], path: Path, given: str | None, trained_on: str | None = None
) -> str | None:
    """The column that the user named, else the one a run was trained on, else the only one with a usual name."""
    if given is not None:
        if given not in columns:
            raise JobError(f"data.{role}_column: {path} has no column {given!r}. It has {_listed(columns)}.")
        return given
    if trained_on in columns:
        return trained_on
    usual = [name for name in columns if name.strip().lower() in USUAL_NAMES[role]]
    return usual[0] if len(usual) == 1 else None


def only_other_column(role: str, columns: Sequence[str], path: Path, taken: str | None) -> str:
    others = [name for name in columns if name != taken]
    if len(others) != 1 or _ROW_NUMBERS.fullmatch(others[0]):
        raise JobError(
            f"Cannot tell which column of {path} holds the {role}s. It has {_listed(columns)}. Set data.{role}_column."
        )
    return others[0]


def _listed(columns: Sequence[str]) -> str:
    return ", ".join(repr(name[:40]) for name in columns[:20]) + (", …" if len(columns) > 20 else "")
