"""Sorts a folder's files into tables, images, text files, and those that are left out."""

import json
import logging
import re
from collections.abc import Iterable
from contextlib import suppress

from ical_ray.config.job import Data
from ical_ray.data import layouts
from ical_ray.data.columns import USUAL_NAMES, header_names
from ical_ray.data.locations import Location
from ical_ray.data.tables import READERS, open_table, suffix_of
from ical_ray.data.tables.table import Table, plain_name
from ical_ray.data.tables.unread import ARCHIVES, refuse_versioned_table
from ical_ray.errors import JobError, some

TEXT_SUFFIXES = (".txt", ".text", ".md", ".eml", "")
NOTE_BYTES = 2**20
# What tools and people leave beside the data. `_temporary` holds Spark's uncommitted rows, Hugging Face's `cache-`
# files copy rows, and Kaggle's sample has made-up labels.
_BOOKKEEPING = re.compile(
    r"(^|/)_(temporary|spark_metadata)/"
    r"|(^|/)(_SUCCESS|_(common_)?metadata|_(committed|started)_\d+|Thumbs\.db|desktop\.ini|cache-[0-9a-f_]+\.arrow)$"
    r"|(^|/)(dataset_infos?|dataset_dict)\.json$|(^|/)(?i:sample_?submission)[^/]*$"
    r"|^(?i:readme|licen[cs]e|changelog|citation)[^/]*$"
)
log = logging.getLogger(__name__)


class Contents:
    """`earlier` holds the columns that a finished run was trained on."""

    def __init__(self, location: Location, files: dict[str, Location], data: Data, earlier: Data) -> None:
        self.location, self.data, self.names = location, data, header_names(data, earlier)
        self.is_current = data.rules_version > 1
        if self.is_current:
            refuse_versioned_table(location, files)
            files = _without_bookkeeping(location, files)
        self.files, self.images, self.tables = files, layouts.images_in(files), layouts.tables_in(files)
        self.documents = {
            path: file
            for path, file in files.items()
            if suffix_of(path) in TEXT_SUFFIXES and not layouts.partitions_of(path)
        }
        self._opened: dict[str, Table] = {}

    def open(self, path: str) -> Table:
        """A table, with the columns that Hive's folders above it stand for."""
        if path not in self._opened:
            table = open_table(self.files[path], self.data, self.names)
            self._opened[path] = table.with_constants(layouts.partitions_of(path) if self.is_current else {})
        return self._opened[path]

    def shards(self) -> dict[str, Location]:
        """The tables, and with them any file of another name that proves to hold such rows."""
        if not self.is_current or self.images:
            return self.tables
        theirs = next(filter(None, map(self._columns, self.tables)), set[str]())
        return {
            path: file
            for path, file in self.files.items()
            if path in self.tables or self._is_packed_shard(path) or self._fits(path, theirs)
        }

    def warn_of_others(self, used: Iterable[str], reason: str) -> None:
        others = self.files.keys() - set(used)
        if left_out := sorted(path for path in others if not _is_note(self.files[path])):
            files = f"{len(left_out):,} files are" if len(left_out) > 1 else "1 file is"
            log.warning("%s: %s left out, as %s: %s", self.location, files, reason, some(left_out))

    def _columns(self, path: str) -> set[str]:
        try:
            return set(map(plain_name, self.open(path).schema.names))
        except JobError:
            return set()

    def _fits(self, path: str, theirs: set[str]) -> bool:
        ours = self._columns(path)
        inputs = ours & self.names - set(USUAL_NAMES["label"])
        if not theirs:
            return len(ours) > 1 and bool(ours & self.names)
        return ours == theirs or bool(inputs & theirs)

    def _is_packed_shard(self, path: str) -> bool:
        """Opening it will say to unpack it."""
        unpacked = path.rpartition(".")[0]
        return path.lower().endswith(ARCHIVES) and suffix_of(unpacked) in READERS and unpacked not in self.files


def _without_bookkeeping(location: Location, files: dict[str, Location]) -> dict[str, Location]:
    beside_arrow = {re.sub(r"[^/]*$", "state.json", path, count=1) for path in files if path.endswith(".arrow")}
    ignored = [path for path in files if _BOOKKEEPING.search(path) or path in beside_arrow]
    if ignored:
        log.info("%s: ignoring %s", location, some(ignored))
    return {path: files[path] for path in sorted(files.keys() - set(ignored))}


def _is_note(file: Location) -> bool:
    """Whether it is JSON without rows, such as a list of the classes."""
    if suffix_of(file.name) != ".json":
        return False
    with suppress(ValueError, RecursionError), file.open() as content:
        document = json.loads(content.read(NOTE_BYTES))
        values = list(document.values()) if isinstance(document, dict) else document
        return not isinstance(values, list) or not any(isinstance(value, dict | list) for value in values)
    return False
