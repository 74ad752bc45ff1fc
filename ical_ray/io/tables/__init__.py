"""Users' tables in any format, as Arrow batches. One file and one entry of `READERS` add a format."""

from collections.abc import Callable
from pathlib import PurePosixPath

from ical_ray.config.job import Data
from ical_ray.io.frames import Frame
from ical_ray.io.paths import Location
from ical_ray.io.tables.arrow import open_arrow
from ical_ray.io.tables.delimited import open_delimited
from ical_ray.io.tables.excel import open_excel
from ical_ray.io.tables.fasttext import open_fasttext
from ical_ray.io.tables.first_lines import looks_like_fasttext, looks_like_json_lines, read_first_lines
from ical_ray.io.tables.frame import open_frame
from ical_ray.io.tables.json_lines import open_json_lines
from ical_ray.io.tables.parquet import open_parquet
from ical_ray.io.tables.table import Table
from ical_ray.io.tables.unread import refuse_unread_format

ARROW_SUFFIXES = (".arrow", ".arrows", ".feather", ".ipc")
# A reader gets the file, the `data.*` keys, and the known column names, by which it recognises a header.
READERS: dict[str, Callable[[Location, Data, set[str]], Table]] = {
    **dict.fromkeys([".csv", ".tsv", ".tab"], open_delimited),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], open_json_lines),
    **dict.fromkeys([".parquet", ".pq"], open_parquet),
    **dict.fromkeys(ARROW_SUFFIXES, open_arrow),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], open_excel),
}


def suffix_of(name: str) -> str:
    """Return a file name's suffix in lower case, ignoring a final `.gz`."""
    return PurePosixPath(name.lower().removesuffix(".gz")).suffix


def open_table(file: Location, data: Data, known_names: set[str]) -> Table:
    """Open a table by its suffix. A file of any other suffix is fastText's lines, JSON Lines, or else CSV."""
    if isinstance(file, Frame):
        return open_frame(file, data)
    suffix = suffix_of(file.name)
    reader = READERS.get(suffix, open_delimited)
    if reader is open_delimited:
        refuse_unread_format(file)
        lines = [] if data.columns else read_first_lines(file, data)
        if looks_like_fasttext(lines):
            return open_fasttext(file, data, comma_separated=suffix == ".csv")
        if looks_like_json_lines(lines):
            reader = open_json_lines
    return reader(file, data, known_names)
