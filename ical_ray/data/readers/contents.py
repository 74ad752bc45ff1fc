"""Sorts a folder's files into tables, images, text files, and those that are left out."""

import logging
import re
from collections.abc import Iterable
from functools import cached_property

from ical_ray.config.job import Data
from ical_ray.data.readers import layouts
from ical_ray.data.readers.columns import USUAL_NAMES, header_names
from ical_ray.data.readers.image_root import ImageRoot
from ical_ray.errors import JobError, some
from ical_ray.io.paths import Location
from ical_ray.io.tables import ARROW_SUFFIXES, READERS, open_table, suffix_of
from ical_ray.io.tables.first_lines import looks_like_table, read_first_lines
from ical_ray.io.tables.table import Table, normalise_name
from ical_ray.io.tables.unread import ARCHIVES, refuse_versioned_table

FILES_TO_TELL_BY = 20
_TEXT_SUFFIX = re.compile(r"\.(txt|text|md|eml|\d*|[0-9a-f]{16,})|")  # mail is often numbered, or named by a hash
_NOTE = re.compile(r"(?i)[\w-]*(class|categor|label|meta|info|config|schema)[\w-]*\.json")  # about the rows
# What tools and people leave beside the data. `_temporary` holds Spark's uncommitted rows, Hugging Face's `cache-`
# files copy rows, and Kaggle's sample has made-up labels.
_BOOKKEEPING = re.compile(
    r"(^|/)_(temporary|spark_metadata)/"
    r"|(^|/)(_SUCCESS|_(common_)?metadata|_(committed|started)_\d+|Thumbs\.db|desktop\.ini|cache-[0-9a-f_]+\.arrow)$"
    r"|(^|/)(dataset_infos?|dataset_dict)\.json$|(^|/)(?i:sample_?submission)[^/]*$"
    r"|^(?i:readme|licen[cs]e|changelog|citation)(\.([a-z]+\.)?(md|txt|rst|cff))?$"
)
log = logging.getLogger(__name__)


class Contents:
    """`earlier` holds the columns that a finished run was trained on."""

    def __init__(self, location: Location, files: dict[str, Location], data: Data, earlier: Data) -> None:
        self.location, self.data, self.names = location, data, header_names(data, earlier)
        if not data.has_first_rules:
            refuse_versioned_table(location, files)
            files = _without_bookkeeping(location, files)
        self.files, self.images, self.tables = files, layouts.images_in(files), layouts.tables_in(files)
        arrow = {path: file for path, file in files.items() if suffix_of(path) in ARROW_SUFFIXES}
        if arrow and all(_NOTE.fullmatch(file.name) for file in self.tables.values()) and not data.has_first_rules:
            self.tables = arrow
        self._opened: dict[str, Table] = {}

    def open(self, path: str) -> Table:
        """A table, with the columns that Hive's folders above it stand for."""
        if path not in self._opened:
            table = open_table(self.files[path], self.data, self.names)
            self._opened[path] = table.with_constants({} if self.data.has_first_rules else layouts.partitions_of(path))
        return self._opened[path]

    @cached_property
    def image_root(self) -> ImageRoot:
        return ImageRoot(self.location, self.files)

    @cached_property
    def documents(self) -> dict[str, Location]:
        """The files that are one text each. There are none if most such files start as tables do."""
        files = {path: file for path, file in self.files.items() if _TEXT_SUFFIX.fullmatch(suffix_of(path))}
        files = {path: file for path, file in files.items() if not layouts.partitions_of(path)}
        spread = list(files)[:: max(len(files) // FILES_TO_TELL_BY, 1)]
        return {} if 2 * sum(map(self._starts_as_a_table, spread)) > len(spread) else files

    def shards(self) -> dict[str, Location]:
        """The tables, and with them any file of another name that proves to hold such rows and is no copy."""
        if self.data.has_first_rules:
            return self.tables
        if not self.tables:
            others = {} if self.documents else self.files
            return {path: file for path, file in others.items() if self._starts_as_a_table(path)}
        theirs, stems = next(filter(None, map(self._columns, self.tables)), set[str]()), set(map(_stem, self.tables))
        others = {path: file for path, file in self.files.items() if _stem(path) not in stems and not self.images}
        return {
            path: file
            for path, file in self.files.items()
            if path in self.tables or (path in others and (_is_packed_table(path) or self._fits(path, theirs)))
        }

    def warn_of_others(self, used: Iterable[str], reason: str) -> None:
        others = self.files.keys() - set(used)
        if left_out := sorted(path for path in others if not _NOTE.fullmatch(self.files[path].name)):
            files = f"{len(left_out):,} files are" if len(left_out) > 1 else "1 file is"
            log.warning("%s: %s left out, as %s: %s", self.location, files, reason, some(left_out))

    def _columns(self, path: str) -> set[str]:
        try:
            return set(map(normalise_name, self.open(path).schema.names))
        except JobError:
            return set()

    def _fits(self, path: str, theirs: set[str]) -> bool:
        ours = self._columns(path)
        shared_inputs = (ours & theirs & self.names) - set(USUAL_NAMES["label"])
        return bool(ours) and (ours == theirs or bool(shared_inputs))

    def _starts_as_a_table(self, path: str) -> bool:
        try:
            lines = read_first_lines(self.files[path], self.data)
        except JobError:  # it is no text
            return False
        return looks_like_table(lines, self.names) or list(map(normalise_name, lines[:1])) == ["text"]


def _stem(path: str) -> str:
    """Equal for `rows.csv`, `rows.csv.bak` and `rows.feather`."""
    folder, _, name = path.rpartition("/")
    return f"{folder}/{re.sub(r'([.][a-zA-Z][^.]*)+$', '', name)}"


def _is_packed_table(path: str) -> bool:
    """Opening it will say to unpack it."""
    return path.lower().endswith(ARCHIVES) and suffix_of(path.rpartition(".")[0]) in READERS


def _without_bookkeeping(location: Location, files: dict[str, Location]) -> dict[str, Location]:
    beside_arrow = {re.sub(r"[^/]*$", "state.json", path, count=1) for path in files if path.endswith(".arrow")}
    ignored = [path for path in files if _BOOKKEEPING.search(path) or path in beside_arrow]
    if ignored:
        log.info("%s: ignoring %s", location, some(ignored))
    return {path: files[path] for path in sorted(files.keys() - set(ignored))}
