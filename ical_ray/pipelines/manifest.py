"""The file that publishes a step's prepared rows. Its checksum covers its content and the cache that it belongs to."""

import hashlib
import json
from typing import Any

from ical_ray.io.paths import Location

MANIFEST = "manifest.json"


def write_manifest(cache: Location, content: dict[str, Any]) -> None:
    (cache / MANIFEST).write_json(content | {"sha256": _checksum(cache, content)})


def read_manifest(cache: Location) -> dict[str, Any]:
    """Return what was written. Raises OSError if the file is absent, and ValueError if it is damaged."""
    try:
        content = (cache / MANIFEST).read_json()
    except RecursionError:
        content = None
    checksum = content.pop("sha256", None) if isinstance(content, dict) else None
    if checksum != _checksum(cache, content):
        raise ValueError(f"{cache / MANIFEST} is damaged")
    return content


def _checksum(cache: Location, content: Any) -> str:
    return hashlib.sha256(json.dumps([cache.name, content], sort_keys=True).encode()).hexdigest()
