"""Users' tables in any format, as Arrow batches. One file and one entry of `READERS` add a format."""

from collections.abc import Callable
from pathlib import PurePosixPath

from ical_ray.config.job import Data
from ical_ray.data.locations import Location
from ical_ray.data.tables.delimited import open_delimited
from ical_ray.data.tables.excel import open_excel
from ical_ray.data.tables.json_lines import open_json_lines
from ical_ray.data.tables.parquet import open_parquet
from ical_ray.data.tables.table import Table

# A reader gets the file, the `data.*` keys, and the names by which a header may be known.
READERS: dict[str, Callable[[Location, Data, set[str]], Table]] = {
    **dict.fromkeys([".csv", ".tsv", ".tab"], open_delimited),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], open_json_lines),
    **dict.fromkeys([".parquet", ".pq"], open_parquet),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], open_excel),
}


def suffix_of(name: str) -> str:
    return PurePosixPath(name.lower().removesuffix(".gz")).suffix


def open_table(file: Location, data: Data, names: set[str]) -> Table:
    """A file of any other name is taken for CSV."""
    return READERS.get(suffix_of(file.name), open_delimited)(file, data, names)
