"""Formats a job's key and its value for a message that advises setting them."""

import json
import shlex
from collections.abc import Sequence


def format_setting(key: str, value: str | Sequence[str]) -> str:
    """Return `key=value`, quoted so that it can be pasted into a shell whatever the user's names hold."""
    text = value if isinstance(value, str) else json.dumps(list(value), ensure_ascii=False, separators=(",", ":"))
    return shlex.quote(f"{key}={text}")
