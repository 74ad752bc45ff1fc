"""A file without labels may have no header either: it may be a text on each line."""

import logging
import re
from collections.abc import Iterator

import pyarrow as pa

from ical_ray.config.job import Data
from ical_ray.errors import JobError
from ical_ray.io.batches import in_batches
from ical_ray.io.paths import Location
from ical_ray.io.tables import READERS, open_table, suffix_of
from ical_ray.io.tables.first_lines import are_a_table, first_lines
from ical_ray.io.tables.lines import lines_of
from ical_ray.io.tables.table import Batch, Table, plain_name
from ical_ray.io.tables.unread import refuse_unread_format

_NAME = re.compile(r"[^\W\u0e00-\u9fff]+|\w{1,4}")  # in scripts without spaces, more characters make a sentence
log = logging.getLogger(__name__)


def open_unlabelled(file: Location, data: Data, names: set[str], column: str) -> Table:
    """A table, or else the lines of a file that has no table's suffix. `column` is the one that is looked for."""
    if suffix_of(file.name) not in READERS and not (data.columns or data.delimiter):
        refuse_unread_format(file)
        lines = first_lines(file, data)
        if not are_a_table(lines, names):
            has_header = bool(lines) and plain_name(lines[0]) in (plain_name(column), "text")
            return _lines(file, data, column, has_header)
    table = open_table(file, data, names)
    check_has_header(table, names)
    return table


def check_has_header(table: Table, names: set[str]) -> None:
    """In a table of one column, nothing but its wording tells a header from a first row."""
    if not table.header_may_be_a_row or len(table.schema) != 1:
        return
    (name,) = table.schema.names
    if plain_name(name) in names:
        return
    words = plain_name(name).split("_")
    if not (_NAME.fullmatch(name) or (len(words) < 4 and words[-1] in names)):  # such as `Ticket text`
        raise JobError(
            f"{table.file} seems to have no header: {name[:60]!r} looks like its first row. "
            "Set 'data.columns=[text]'. If it is a header, set data.text_column."
        )
    log.warning(
        "%s: its first row, %r, is taken for a header and gets no prediction. If it is none, set 'data.columns=[text]'",
        table.file,
        name,
    )


def _lines(file: Location, data: Data, column: str, has_header: bool) -> Table:
    """A blank line between texts is an empty text, so that each answer stands beside its line."""
    schema = pa.schema({column: pa.large_string()})

    def rows() -> Iterator[tuple[int, str]]:
        blanks, has_begun = list[tuple[int, str]](), False
        for number, line in enumerate(lines_of(file, data.encoding), 1):
            if not line.strip():
                blanks.append((number, ""))
                continue
            if has_begun or not has_header:
                yield from blanks
                yield number, line.rstrip("\r\n")
            blanks, has_begun = [], True

    def batches() -> Iterator[Batch]:
        for batch in in_batches(rows(), lambda row: len(row[1])):
            numbers, texts = zip(*batch, strict=True)
            yield Batch(pa.table([list(texts)], schema=schema), numbers)

    return Table(file, schema, batches, "line")
