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
from ical_ray.io.column_names import normalise_name
from ical_ray.io.paths import Location
from ical_ray.io.tables import ARROW_SUFFIXES, READERS, open_table, suffix_of
from ical_ray.io.tables.first_lines import looks_like_table, read_first_lines
from ical_ray.io.tables.table import Table
from ical_ray.io.tables.unread import ARCHIVES, refuse_versioned_table

SAMPLE_FILES = 20  # that are opened to tell text files from tables
_TEXT_SUFFIX = re.compile(r"\.(txt|text|md|eml|\d*|[0-9a-f]{16,})|")  # mail is often numbered, or named by a hash
_METADATA_FILE = re.compile(r"(?i)[\w-]*(class|categor|label|meta|info|config|schema)[\w-]*\.json")
# What tools and people leave beside the data. `_temporary` holds Spark's uncommitted rows, Hugging Face's `cache-`
# files copy rows, and Kaggle's sample has made-up labels.
_BOOKKEEPING = re.compile(
    r"(^|/)_(temporary|spark_metadata)/"
    r"|(^|/)(_SUCCESS|_(common_)?metadata|_(committed|started)_\d+|Thumbs\.db|desktop\.ini|cache-[0-9a-f_]+\.arrow)$"
    r"|(^|/)(dataset_infos?|dataset_dict)\.json$|(^|/)(?i:sample_?submission)[^/]*$"
    r"|^(?i:readme|licen[cs]e|changelog|citation)(\.([a-z]+\.)?(md|txt|rst|cff))?$"
)
log = logging.getLogger(__name__)


class FolderContents:
    """A folder's files, by kind and by their paths below it. `earlier` holds the columns of a finished run."""

    def __init__(self, location: Location, files: dict[str, Location], data: Data, earlier: Data) -> None:
        self.location = location
        self.data = data
        self.known_names = header_names(data, earlier)
        if not data.has_first_rules:
            refuse_versioned_table(location, files)
            files = _without_bookkeeping(location, files)
        self.files = files
        self.images = layouts.images_in(files)
        self.tables = layouts.tables_in(files)
        arrow_files = {path: file for path, file in files.items() if suffix_of(path) in ARROW_SUFFIXES}
        tables_are_metadata = all(_METADATA_FILE.fullmatch(file.name) for file in self.tables.values())
        if arrow_files and tables_are_metadata and not data.has_first_rules:
            self.tables = arrow_files
        self._opened: dict[str, Table] = {}

    def open(self, path: str) -> Table:
        """Open a table, and add the columns that Hive's folders above it stand for."""
        if path not in self._opened:
            table = open_table(self.files[path], self.data, self.known_names)
            partitions = {} if self.data.has_first_rules else layouts.partitions_of(path)
            self._opened[path] = table.with_constants(partitions)
        return self._opened[path]

    @cached_property
    def image_root(self) -> ImageRoot:
        return ImageRoot(self.location, self.files)

    @cached_property
    def documents(self) -> dict[str, Location]:
        """The files that are one text each. There are none if most such files start as tables do."""
        files = {path: file for path, file in self.files.items() if _TEXT_SUFFIX.fullmatch(suffix_of(path))}
        files = {path: file for path, file in files.items() if not layouts.partitions_of(path)}
        stride = max(len(files) // SAMPLE_FILES, 1)
        sample = list(files)[::stride]
        table_count = sum(self._starts_as_a_table(path) for path in sample)
        return {} if 2 * table_count > len(sample) else files

    def shards(self) -> dict[str, Location]:
        """Return the tables, and any file of another name that proves to hold such rows and is no copy."""
        if self.data.has_first_rules:
            return self.tables
        if not self.tables:
            if self.documents:
                return {}
            return {path: file for path, file in self.files.items() if self._starts_as_a_table(path)}
        readable_columns = (columns for columns in map(self._column_names, self.tables) if columns)
        table_columns = next(readable_columns, set[str]())
        table_stems = {_stem(path) for path in self.tables}

        def is_shard(path: str) -> bool:
            if path in self.tables:
                return True
            if self.images or _stem(path) in table_stems:
                return False
            return _is_archived_table(path) or self._has_matching_columns(path, table_columns)

        return {path: file for path, file in self.files.items() if is_shard(path)}

    def warn_of_unused(self, used: Iterable[str], reason: str) -> None:
        """Warn of the files that are neither `used` nor metadata."""
        unused = self.files.keys() - set(used)
        metadata = sorted(filter(self._is_metadata, unused))
        if metadata:
            log.info("%s: ignoring %s", self.location, some(metadata))
        left_out = sorted(unused.difference(metadata))
        if left_out:
            subject = f"{len(left_out):,} files are" if len(left_out) > 1 else "1 file is"
            log.warning("%s: %s left out, as %s: %s", self.location, subject, reason, some(left_out))

    def _is_metadata(self, path: str) -> bool:
        """`may_labelled.json` is named like metadata. It holds rows, whole or not, if it names a column of inputs."""
        if not _METADATA_FILE.fullmatch(self.files[path].name):
            return False
        with self.files[path].open() as file:
            quoted = re.findall(r'"([^"]*)"', file.read(2**16).decode(errors="replace"))
        return set(map(normalise_name, quoted)).isdisjoint(self.known_names - set(USUAL_NAMES["label"]))

    def _column_names(self, path: str) -> set[str]:
        """Return a file's normalised column names, or none if it cannot be read as a table."""
        try:
            return {normalise_name(name) for name in self.open(path).schema.names}
        except JobError:
            return set()

    def _has_matching_columns(self, path: str, table_columns: set[str]) -> bool:
        """Return whether a file has the tables' columns, or at least their column of inputs."""
        columns = self._column_names(path)
        shared_inputs = (columns & table_columns & self.known_names) - set(USUAL_NAMES["label"])
        return bool(columns) and (columns == table_columns or bool(shared_inputs))

    def _starts_as_a_table(self, path: str) -> bool:
        try:
            lines = read_first_lines(self.files[path], self.data)
        except JobError:  # it is no text
            return False
        has_text_header = bool(lines) and normalise_name(lines[0]) == "text"
        return looks_like_table(lines, self.known_names) or has_text_header


def _stem(path: str) -> str:
    """Return a path without its suffixes, which is equal for `rows.csv`, `rows.csv.bak` and `rows.feather`."""
    folder, _, name = path.rpartition("/")
    stem = re.sub(r"([.][a-zA-Z][^.]*)+$", "", name)
    return f"{folder}/{stem}"


def _is_archived_table(path: str) -> bool:
    """Return whether the name is like `rows.csv.zip`. It counts as a shard, so that opening it says to unpack it."""
    return path.lower().endswith(ARCHIVES) and suffix_of(path.rpartition(".")[0]) in READERS


def _without_bookkeeping(location: Location, files: dict[str, Location]) -> dict[str, Location]:
    # Hugging Face's `save_to_disk` writes a `state.json` beside its Arrow files.
    state_files = {re.sub(r"[^/]*$", "state.json", path, count=1) for path in files if path.endswith(".arrow")}
    ignored = [path for path in files if _BOOKKEEPING.search(path) or path in state_files]
    if ignored:
        log.info("%s: ignoring %s", location, some(ignored))
    return {path: files[path] for path in sorted(files.keys() - set(ignored))}
