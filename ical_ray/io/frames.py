"""Tables in memory: pandas' and Polars' DataFrames, Arrow's tables, and all else with Arrow's stream protocol.

A job is made of plain values, so it names a frame by a URI such as `memory://frame`. That leads to the rows for the
length of the call that was given them. They are written nowhere.
"""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import pyarrow as pa

from ical_ray.errors import JobError
from ical_ray.io.paths import Location, locate

SCHEME = "memory://"
_NAMES_BY_KEY = {"data.path": "frame", "data.val_path": "val_frame", "data.test_path": "test_frame"}
_lent: ContextVar["Frames"] = ContextVar("frames")


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


@dataclass(frozen=True, kw_only=True)
class Frame(Location):
    """A table in memory, which stands where a table's file would. Sent to another node, it takes its rows along."""

    rows: pa.Table = field(compare=False, repr=False)
    index: tuple[str, ...] = ()  # the columns of `rows` that hold pandas' index
    directory: Path = field(default_factory=Path.cwd)  # from which its images' paths start

    @property
    def local(self) -> None:
        return None

    def files(self) -> None:
        return None

    def beside(self, name: str) -> Location:
        return Location(str(self.directory / self.path)).beside(name)


class Frames:
    """The frames of one call, by their URIs."""

    def __init__(self) -> None:
        self.by_uri: dict[str, Frame] = {}
        self._uris: dict[int, str] = {}  # by the identity of what was given, since a stream can be read only once

    def in_job(self, job: Any, overrides: Any) -> tuple[Any, Any]:
        """Return `in_keys` of both."""
        return self.in_keys(job), self.in_keys(overrides)

    def in_keys(self, keys: Any, prefix: str = "") -> Any:
        """Return a job, its overrides or a space, nested or dotted, with a URI in place of each frame."""
        if not isinstance(keys, Mapping):
            if is_in_memory(keys):
                raise JobError(f'A {_kind_of(keys)} is data, not a job. Write {{"data.path": frame}}.')
            return keys
        return {name: self._in_value(f"{prefix}{name}", value) for name, value in keys.items()}

    def _in_value(self, key: str, value: Any) -> Any:
        table_key = ".".join(key.split(".")[-2:])  # it may be that of an arm, or of a space's job
        if table_key in _NAMES_BY_KEY:
            return self.uri_of(value, key, _NAMES_BY_KEY[table_key])
        if is_in_memory(value) and not is_one_column(value):
            raise JobError(f"{key} cannot be a {_kind_of(value)}. A table goes in {', '.join(_NAMES_BY_KEY)}.")
        return self.in_keys(value, f"{key}.") if isinstance(value, Mapping) else value

    def uri_of(self, value: Any, key: str, name: str) -> Any:
        """Return a path as it is, and for a frame a URI with this name. `key` is for messages."""
        if isinstance(value, str | os.PathLike | int | float | None):
            return value
        if id(value) not in self._uris:
            is_taken = SCHEME + name in self.by_uri
            free_name = f"{name}_{len(self.by_uri) + 1}" if is_taken else name
            self._uris[id(value)] = self.add(as_frame(value, key, free_name))
        return self._uris[id(value)]

    def add(self, frame: Frame) -> str:
        self.by_uri[frame.uri] = frame
        return frame.uri


@contextmanager
def lending_frames() -> Iterator[Frames]:
    """Within the block, `locate_data` finds the frames that are added to what this gives."""
    token = _lent.set(Frames())
    try:
        yield _lent.get()
    finally:
        _lent.reset(token)


def locate_data(uri: str | os.PathLike[str]) -> Location:
    """Return the location of a user's data, which may be a frame."""
    if not names_a_frame(uri):
        return locate(uri)
    frame = _lent.get(Frames()).by_uri.get(os.fspath(uri))
    if frame is None:
        key = next((key for key, name in _NAMES_BY_KEY.items() if uri == SCHEME + name), "data.path")
        raise JobError(
            f"{uri} stands for a table that was given in Python, and of which no copy is stored. Give it again, as in "
            f'{{"{key}": frame}}, or set {key} to a file with the same rows.'
        )
    return frame


def names_a_frame(uri: str | os.PathLike[str]) -> bool:
    return os.fspath(uri).startswith(SCHEME)


def is_in_memory(value: Any) -> bool:
    """Whether the value is a table or a column that Arrow can read."""
    return hasattr(type(value), "__arrow_c_stream__")


def as_frame(value: Any, key: str, name: str) -> Frame:
    """Read a table through Arrow's protocol. `key` says in messages what it was given as."""
    kind = _kind_of(value)
    if is_one_column(value):
        raise JobError(
            f"{key} is a {kind}, and it should be a table with named columns. Give the whole DataFrame, or for one "
            'column pyarrow.table({"text": texts}).'
        )
    if not is_in_memory(value):
        raise JobError(f"{key} is a {kind}. It should be a path, a pandas or Polars DataFrame, or an Arrow table.")
    _refuse_polars_objects(value, key)
    try:
        rows = pa.RecordBatchReader.from_stream(value).read_all()
    except (pa.ArrowException, ValueError, TypeError, OverflowError) as error:
        cause = "; ".join(str(part)[:200] for part in reversed(error.args))  # pandas' column is named last
        raise JobError(
            f"{key}: Arrow cannot read this {kind} ({cause}). Each column needs a name of its own, and cells of one "
            'type such as texts, numbers, bytes or lists. Convert the column, as with astype("string"), or drop it. '
            "For an index, use reset_index(drop=True)."
        ) from None
    columns = [_in_plain_type(column) for column in rows.columns]
    plain = pa.table(columns, names=rows.column_names, metadata=rows.schema.metadata)
    plain, index = _with_index(value, plain)
    return Frame(name, scheme=SCHEME, rows=plain, index=index)


def _kind_of(value: Any) -> str:
    return type(value).__name__


def is_one_column(value: Any) -> bool:
    """Whether the value is a list, an array or a Series, and so no table."""
    return isinstance(value, list | tuple | pa.Array | pa.ChunkedArray) or len(getattr(value, "shape", ())) == 1


def _refuse_polars_objects(value: Any, key: str) -> None:
    """Polars hands Arrow the objects' addresses in memory, which would pass for bytes."""
    polars = sys.modules.get("polars")
    if polars and isinstance(value, polars.DataFrame):
        for name, kind in value.schema.items():
            if kind == polars.Object:
                raise JobError(f"{key}: the column {name} holds Python objects. Make them texts or bytes, or drop it.")


def _with_index(value: Any, rows: pa.Table) -> tuple[pa.Table, tuple[str, ...]]:
    """Return the rows, and their columns that hold pandas' index. In Arrow's own data, a named one is like any."""
    levels = (rows.schema.pandas_metadata or {}).get("index_columns", [])
    names = tuple(level for level in levels if level in rows.column_names)
    if isinstance(value, pa.Table | pa.RecordBatch | pa.RecordBatchReader):
        return rows, tuple(name for name in names if name.startswith("__index_level_"))
    # Of a range, Arrow has only a description. `set_index` makes one of ids that count up.
    described = next((level for level in levels if isinstance(level, dict)), None)
    if not described or described["name"] is None or str(described["name"]) in rows.column_names:
        return rows, names
    name = str(described["name"])
    numbers = range(described["start"], described["stop"], described["step"])
    if len(numbers) != len(rows):  # another library has kept the description of other rows
        return rows, names
    return rows.append_column(name, pa.array(numbers, pa.int64())), (name,)


def _in_plain_type(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return a column without Polars' views, which much of Arrow cannot take, and with its categories spelt out."""
    column = column.cast(_without_views(column.type))
    if not pa.types.is_dictionary(column.type):
        return column
    return pa.chunked_array([chunk.dictionary_decode() for chunk in column.chunks], column.type.value_type)


def _without_views(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_string_view(kind):
        return pa.large_string()
    if pa.types.is_binary_view(kind):
        return pa.large_binary()
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, _without_views(kind.value_type), kind.ordered)
    if pa.types.is_large_list(kind):
        return pa.large_list(_without_views(kind.value_type))
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(_without_views(kind.value_type), kind.list_size)
    if pa.types.is_struct(kind):
        return pa.struct([member.with_type(_without_views(member.type)) for member in kind])
    return kind
