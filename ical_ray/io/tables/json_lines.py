"""JSON Lines, and JSON documents that hold an array of objects. A first pass finds every column and its type."""

import json
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import Any

import pyarrow as pa

from ical_ray.config.job import Data
from ical_ray.errors import JobError
from ical_ray.io.batches import in_batches
from ical_ray.io.paths import Location
from ical_ray.io.tables.json_documents import rows_in_document
from ical_ray.io.tables.lines import read_lines
from ical_ray.io.tables.table import Batch, Table

_TYPES = {str: pa.large_string(), bool: pa.bool_(), int: pa.int64(), float: pa.float64()}
_MIXED = pa.json_(pa.large_string())  # for a column of objects or of several types, whose cells are kept as JSON
# A row's number, its size in characters, and its cells.
_Row = tuple[int, int, dict[str, Any]]


def open_json_lines(file: Location, data: Data, known_names: set[str]) -> Table:
    is_one_document = _is_one_document(file, data, known_names)
    unit = "item" if is_one_document else "line"

    def parse_items() -> Iterator[tuple[int, int, Any]]:
        lines = read_lines(file, data.encoding)
        if is_one_document:  # which has to be read whole
            items = rows_in_document(_parse_json("".join(lines), file, 1), file, known_names)
            for number, item in enumerate(items, 1):
                yield number, 0, item
        else:
            for number, line in enumerate(lines, 1):
                if line.strip():
                    yield number, len(line), _parse_json(line, file, number)

    def rows() -> Iterator[_Row]:
        for number, size, item in parse_items():
            if not isinstance(item, dict):
                raise JobError(f'{file}, {unit} {number} is no JSON object. Expected {{"text": …, "label": …}}.')
            if item:
                yield number, size, item

    types_by_column = defaultdict[str, set[pa.DataType]](set)
    for _, _, cells in rows():
        for name, value in cells.items():
            types = types_by_column[name]  # a column of nothing but nulls is a column too
            if value is not None:
                types.add(_arrow_type(value))
    schema = pa.schema([(name, _common_type(types)) for name, types in types_by_column.items()])

    def batches() -> Iterator[Batch]:
        for batch in in_batches(rows(), lambda row: row[1]):
            numbers = [number for number, _, _ in batch]
            columns = [_to_array([cells.get(field.name) for _, _, cells in batch], field.type) for field in schema]
            yield Batch(pa.table(columns, schema=schema), numbers)

    return Table(file, schema, batches, unit, all_numbers=lambda: (number for number, _, _ in parse_items()))


def _is_one_document(file: Location, data: Data, known_names: set[str]) -> bool:
    """Return whether the file is an array, an object that is spread over lines, or one line that wraps the rows."""
    lines = enumerate(map(str.strip, read_lines(file, data.encoding)), 1)
    first_two = list(islice(((number, line) for number, line in lines if line), 2))
    if not first_two:
        return False
    number, first_line = first_two[0]
    if first_line.startswith("["):
        return True
    if len(first_two) > 1:
        return first_line.startswith("{") and not first_line.endswith("}")
    document = _parse_json(first_line, file, number)
    return rows_in_document(document, file, known_names) != [document]


def _parse_json(text: str, file: Location, line: int) -> Any:
    """Parse a text that starts on this line of the file."""
    try:
        value = json.loads(text.rstrip(), parse_constant=lambda name: None)  # pandas writes NaN for an empty cell
        if "\\ud" in text or "\\uD" in text:
            json.dumps(value, ensure_ascii=False).encode()  # fails on a lone surrogate, which Arrow cannot hold
        return value
    except json.JSONDecodeError as error:
        line += error.lineno - 1
        cause = f"is not JSON ({error.msg}, at character {error.colno})"
    except UnicodeEncodeError:
        cause = "holds half of an emoji (a lone surrogate)"
    except (RecursionError, ValueError):
        cause = "is nested too deeply, or holds an enormous number"
    raise JobError(f"{file}, line {line} {cause}. Expected one JSON object on each line.")


def _arrow_type(value: Any) -> pa.DataType:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return pa.list_(pa.string())
    if isinstance(value, int) and abs(value) >= 2**63:
        return _MIXED
    return _TYPES.get(type(value), _MIXED)


def _common_type(types: set[pa.DataType]) -> pa.DataType:
    if len(types) > 1:
        return _MIXED
    return next(iter(types), pa.large_string())


def _to_array(cells: list[Any], arrow_type: pa.DataType) -> pa.Array:
    if arrow_type == _MIXED:
        cells = [None if cell is None else json.dumps(cell, ensure_ascii=False) for cell in cells]
    return pa.array(cells, arrow_type)
