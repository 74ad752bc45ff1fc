"""A file without labels may have no header either: it may be a text on each line."""

import logging
import re
from collections.abc import Iterator

import pyarrow as pa

from ical_ray.config.job import Data
from ical_ray.data.batches import in_batches
from ical_ray.data.locations import Location
from ical_ray.data.tables import READERS, open_table, suffix_of
from ical_ray.data.tables.lines import lines_of
from ical_ray.data.tables.table import Batch, Table, plain_name
from ical_ray.data.tables.unread import refuse_unread_format
from ical_ray.errors import JobError

# A first line of at most three words that ends in one of these names its column.
_HEADER_WORD = re.compile(
    r"([^\W_]+_){0,2}(text|body|tweet|subject|title|description|headline|document|input|prompt|transcript|summary)s?"
)
_NAME = re.compile(r"[^\W\u0e00-\u9fff]+|\w{1,4}")  # in scripts without spaces, more characters make a sentence
log = logging.getLogger(__name__)


def open_unlabelled(file: Location, data: Data, names: set[str], column: str) -> Table:
    """A table, or else the lines of a file that has no table's suffix. `column` is the one that is looked for."""
    if suffix_of(file.name) in READERS or data.columns or data.delimiter or _starts_like_a_table(file, data, names):
        table = open_table(file, data, names)
        check_has_header(table, names)
        return table
    first = next(filter(str.strip, lines_of(file, data.encoding)), "")
    return _lines(file, data, column, has_header=plain_name(first) in (plain_name(column), "text"))


def check_has_header(table: Table, names: set[str]) -> None:
    """In a table of one column, nothing but its wording tells a header from a first row."""
    if not table.header_may_be_a_row or len(table.schema) != 1:
        return
    (name,) = table.schema.names
    if plain_name(name) in names or _HEADER_WORD.fullmatch(plain_name(name)):
        return
    if not _NAME.fullmatch(name):
        raise JobError(
            f"{table.file} seems to have no header: {name[:60]!r} looks like its first row. "
            "Set 'data.columns=[text]'. If it is a header, set data.text_column."
        )
    log.warning(
        "%s: its first row, %r, is taken for a header and gets no prediction. If it is none, set 'data.columns=[text]'",
        table.file,
        name,
    )


def _starts_like_a_table(file: Location, data: Data, names: set[str]) -> bool:
    refuse_unread_format(file)
    first = next(filter(str.strip, lines_of(file, data.encoding)), "").strip()
    if "__label__" in first or "\t" in first or re.fullmatch(r'"?\w*"?([,;|]"?\w+"?)+', first, re.ASCII):
        return True
    try:
        columns = open_table(file, data, names).schema.names
    except JobError:
        return False
    return len(columns) > 1 and any(plain_name(name) in names for name in columns)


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
