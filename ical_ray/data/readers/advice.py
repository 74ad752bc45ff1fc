"""Formats a job's key and its value for a message that advises setting them."""

import json
import shlex
from collections.abc import Mapping, Sequence


def format_setting(key: str, value: str | Sequence[str] | Mapping[str, str]) -> str:
    """Return `key=value`, quoted so that it can be pasted into a shell whatever the user's names hold."""
    if isinstance(value, str):
        return shlex.quote(f"{key}={value}")
    names = dict(value) if isinstance(value, Mapping) else list(value)
    text = json.dumps(names, ensure_ascii=False, separators=(",", ":"))
    return shlex.quote(f"{key}={text}")
