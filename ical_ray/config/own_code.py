"""A folder may come from anyone, so `py:` code is imported only if the command itself names it."""

from collections.abc import Iterator, Mapping
from typing import Any

from ical_ray.config.keys import Keys
from ical_ray.errors import JobError
from ical_ray.factories import is_own

# Users' own words, which may look like anything and are never imported.
_NEVER_CODE = ("name", "data.", "tracking.")


def code_named_in(keys: Keys) -> set[str]:
    """Return every `py:` name, however it is nested: stored keys need not have the shape that we wrote."""
    settings = [value for key, value in keys.items() if not key.startswith(_NEVER_CODE)]
    return {text for text in _texts_in(settings) if is_own(text)}


def check_named(stored: Keys, named: set[str], owner: str) -> None:
    """Refuse stored keys that name any `py:` code that is not in `named`."""
    unnamed = sorted(code_named_in(stored) - named)
    if unnamed:
        raise JobError(
            f"{owner} uses {unnamed[0]}, and code is imported only if the command names it. Repeat the whole command."
        )


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping):
        yield from _texts_in(list(value.items()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _texts_in(item)
