"""A file without labels may have no header either: it may be a text on each line."""

import logging
import re
from collections.abc import Iterator

import pyarrow as pa

from ical_ray.config.job import Data
from ical_ray.errors import JobError
from ical_ray.io.batches import in_batches
from ical_ray.io.column_names import normalise_name
from ical_ray.io.paths import Location
from ical_ray.io.tables import READERS, suffix_of
from ical_ray.io.tables.first_lines import looks_like_table, read_first_lines
from ical_ray.io.tables.lines import read_lines
from ical_ray.io.tables.table import Batch, Table
from ical_ray.io.tables.unread import refuse_unread_format

_NAME = re.compile(r"[^\W\u0e00-\u9fff]+|\w{1,4}")  # in scripts without spaces, more characters make a sentence
log = logging.getLogger(__name__)


def open_plain_lines(file: Location, data: Data, known_names: set[str], column: str) -> Table | None:
    """Open a file that has a text on each line as a table with this one column. Return None for any other file."""
    if suffix_of(file.name) in READERS or data.columns or data.delimiter:
        return None
    refuse_unread_format(file)
    lines = read_first_lines(file, data)
    if looks_like_table(lines, known_names):
        return None
    has_header = bool(lines) and normalise_name(lines[0]) in (normalise_name(column), "text")
    return _open_lines(file, data, column, has_header)


def check_has_header(table: Table, known_names: set[str]) -> None:
    """Refuse a table of one column whose header looks like a text, and warn if it might be one.

    In such a table, nothing but its wording tells a header from a first row.
    """
    if not table.header_may_be_a_row or len(table.schema) != 1:
        return
    (name,) = table.schema.names
    if normalise_name(name) in known_names:
        return
    words = normalise_name(name).split("_")
    ends_in_known_name = len(words) < 4 and words[-1] in known_names  # such as `Ticket text`
    if not (_NAME.fullmatch(name) or ends_in_known_name):
        raise JobError(
            f"{table.file} seems to have no header: {name[:60]!r} looks like its first row. "
            "Set 'data.columns=[text]'. If it is a header, set data.text_column."
        )
    log.warning(
        "%s: its first row, %r, is taken for a header and gets no prediction. If it is none, set 'data.columns=[text]'",
        table.file,
        name,
    )


def _open_lines(file: Location, data: Data, column: str, has_header: bool) -> Table:
    """Return a table with a row for each line.

    A blank line between texts is an empty text, so that each prediction stands beside its line.
    """
    schema = pa.schema({column: pa.large_string()})

    def rows() -> Iterator[tuple[int, str]]:
        pending_blanks: list[tuple[int, str]] = []
        expects_header = has_header
        for number, line in enumerate(read_lines(file, data.encoding), 1):
            if not line.strip():
                pending_blanks.append((number, ""))
                continue
            if not expects_header:
                yield from pending_blanks
                yield number, line.rstrip("\r\n")
            pending_blanks = []
            expects_header = False

    def batches() -> Iterator[Batch]:
        for batch in in_batches(rows(), lambda row: len(row[1])):
            numbers, texts = zip(*batch, strict=True)
            yield Batch(pa.table([list(texts)], schema=schema), numbers)

    return Table(file, schema, batches, "line")
