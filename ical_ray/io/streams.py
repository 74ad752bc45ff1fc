"""Streams whose failure must not end the work: stdout, stderr and logs."""

import io
import os
from typing import Any

from ical_ray.credentials import scrub


class TolerantFile(io.FileIO):
    """A file that drops what it cannot write, and keeps the first error in `failure`."""

    failure: OSError | None = None

    def write(self, content: Any) -> int:
        remaining = memoryview(content).cast("B")
        size = len(remaining)
        try:
            while remaining:
                written = os.write(self.fileno(), remaining)
                remaining = remaining[written:]
        except OSError as error:
            self.failure = self.failure or error
        return size


class LogFile(TolerantFile):
    """A `TolerantFile` that also removes the secrets of URIs, whichever library prints them."""

    def write(self, content: Any) -> int:
        text = bytes(content).decode(errors="surrogateescape")
        super().write(scrub(text).encode(errors="surrogateescape"))
        return len(content)


def as_text(file: TolerantFile, encoding: str = "utf-8") -> io.TextIOWrapper:
    """Wrap the file so that each text reaches it at once and in one piece."""
    return io.TextIOWrapper(file, encoding, "backslashreplace", write_through=True)
