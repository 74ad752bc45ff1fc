"""A text file's lines, with the place of any that cannot be decoded."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator

from ical_ray.errors import JobError
from ical_ray.io.paths import Location

_NOT_TEXT = re.compile("[\0\udc80-\udcff]")  # NUL, and what `surrogateescape` makes of bytes that it cannot decode


def read_lines(file: Location, encoding: str | None) -> Iterator[str]:
    """Yield a file's lines with their line ends, and without a byte order mark. A `.gz` file is decompressed."""
    codec = codecs.lookup(encoding or "utf-8").name.upper()
    remedy = "Save it as UTF-8, or set data.encoding: cp1252 is usual from Excel on Windows, and utf-16 for 'Unicode'."
    number = 0
    with file.open() as raw:
        content = gzip.GzipFile(fileobj=raw) if file.name.lower().endswith(".gz") else raw
        try:
            for number, line in enumerate(io.TextIOWrapper(content, codec, "surrogateescape", newline=""), 1):
                found = _NOT_TEXT.search(line)
                if found:
                    cause = "a NUL byte, which is no text" if found[0] == "\0" else f"bytes that are not {codec} text"
                    raise JobError(f"{file}, line {number} holds {cause}. {remedy}")
                if number == 1 and line.startswith("ï»¿"):
                    raise JobError(f"{file} is marked as UTF-8, not {codec}. Leave data.encoding out.")
                yield line.lstrip("\ufeff")  # concatenated files have a byte order mark at each start
        except UnicodeError:
            raise JobError(f"{file} is not {codec} text, from line {number + 1} on. {remedy}") from None
        except (EOFError, zlib.error) as error:
            raise JobError(f"{file} is a damaged gzip file: {error}.") from None
