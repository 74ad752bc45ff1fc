"""Users' tables in any format, as Arrow batches. One file and one entry of `READERS` add a format."""

from collections.abc import Callable
from pathlib import PurePosixPath

from ical_ray.config.job import Data
from ical_ray.io.paths import Location
from ical_ray.io.tables.arrow import open_arrow
from ical_ray.io.tables.delimited import open_delimited
from ical_ray.io.tables.excel import open_excel
from ical_ray.io.tables.fasttext import open_fasttext
from ical_ray.io.tables.first_lines import are_fasttext, are_json, first_lines
from ical_ray.io.tables.json_lines import open_json_lines
from ical_ray.io.tables.parquet import open_parquet
from ical_ray.io.tables.table import Table
from ical_ray.io.tables.unread import refuse_unread_format

ARROW_SUFFIXES = (".arrow", ".arrows", ".feather", ".ipc")
# A reader gets the file, the `data.*` keys, and the names by which a header may be known.
READERS: dict[str, Callable[[Location, Data, set[str]], Table]] = {
    **dict.fromkeys([".csv", ".tsv", ".tab"], open_delimited),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], open_json_lines),
    **dict.fromkeys([".parquet", ".pq"], open_parquet),
    **dict.fromkeys(ARROW_SUFFIXES, open_arrow),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], open_excel),
}


def suffix_of(name: str) -> str:
    return PurePosixPath(name.lower().removesuffix(".gz")).suffix


def open_table(file: Location, data: Data, names: set[str]) -> Table:
    """Open a table by its suffix. A file of any other suffix is fastText's lines, JSON Lines, or else CSV."""
    reader = READERS.get(suffix_of(file.name), open_delimited)
    if reader is open_delimited:
        refuse_unread_format(file)
        lines = [] if data.columns else first_lines(file, data)
        if are_fasttext(lines):
            return open_fasttext(file, data, comma_separated=suffix_of(file.name) == ".csv")
        if are_json(lines):
            reader = open_json_lines
    return reader(file, data, names)
