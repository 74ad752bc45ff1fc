"""JSON Lines, and JSON documents that hold an array of objects. A first pass finds every column and its type."""

import json
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from ical_ray.config.job import Data
from ical_ray.errors import JobError
from ical_ray.io.batches import in_batches
from ical_ray.io.paths import Location
from ical_ray.io.tables.json_documents import rows_in_document
from ical_ray.io.tables.lines import lines_of
from ical_ray.io.tables.table import Batch, Table

_TYPES = {str: pa.large_string(), bool: pa.bool_(), int: pa.int64(), float: pa.float64()}
_MIXED = pa.json_(pa.large_string())
# A row's number, its size in characters, and its cells.
_Row = tuple[int, int, dict[str, Any]]


def open_json_lines(file: Location, data: Data, names: set[str]) -> Table:
    is_one_document = _is_one_document(file, data, names)
    unit = "item" if is_one_document else "line"
    kinds = defaultdict[str, set[pa.DataType]](set)

    def rows() -> Iterator[_Row]:
        lines = lines_of(file, data.encoding)
        if is_one_document:  # which has to be read whole
            items = rows_in_document(_parsed("".join(lines), file, 1), file, names)
            parsed = ((n, 0, item) for n, item in enumerate(items, 1))
        else:
            parsed = ((n, len(line), _parsed(line, file, n)) for n, line in enumerate(lines, 1) if line.strip())
        for number, size, row in parsed:
            if not isinstance(row, dict):
                raise JobError(f'{file}, {unit} {number} is no JSON object. Expected {{"text": …, "label": …}}.')
            if row:
                yield number, size, row

    for name, value in chain.from_iterable(row.items() for *_, row in rows()):
        kinds[name].update(() if value is None else [_type_of(value)])
    schema = pa.schema([(name, _one_type(own)) for name, own in kinds.items()])

    def batches() -> Iterator[Batch]:
        for batch in in_batches(rows(), lambda row: row[1]):
            columns = [_array([row.get(own.name) for *_, row in batch], own.type) for own in schema]
            yield Batch(pa.table(columns, schema=schema), [number for number, *_ in batch])

    return Table(file, schema, batches, unit)


def _is_one_document(file: Location, data: Data, names: set[str]) -> bool:
    """Whether it is an array, an object that is spread over lines, or one line that wraps the rows."""
    lines = enumerate(map(str.strip, lines_of(file, data.encoding)), 1)
    start = list(islice(((number, line) for number, line in lines if line), 2))
    if not start:
        return False
    number, first = start[0]
    if first.startswith("["):
        return True
    if len(start) > 1:
        return first.startswith("{") and not first.endswith("}")
    document = _parsed(first, file, number)
    return rows_in_document(document, file, names) != [document]


def _parsed(text: str, file: Location, line: int) -> Any:
    try:
        value = json.loads(text.rstrip(), parse_constant=lambda name: None)  # pandas writes NaN for an empty cell
        if "\\ud" in text or "\\uD" in text:
            json.dumps(value, ensure_ascii=False).encode()
        return value
    except json.JSONDecodeError as error:
        line, cause = line + error.lineno - 1, f"is not JSON ({error.msg}, at character {error.colno})"
    except UnicodeEncodeError:
        cause = "holds half of an emoji (a lone surrogate)"
    except (RecursionError, ValueError):
        cause = "is nested too deeply, or holds an enormous number"
    raise JobError(f"{file}, line {line} {cause}. Expected one JSON object on each line.")


def _type_of(value: Any) -> pa.DataType:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return pa.list_(pa.string())
    return _MIXED if isinstance(value, int) and abs(value) >= 2**63 else _TYPES.get(type(value), _MIXED)


def _one_type(kinds: set[pa.DataType]) -> pa.DataType:
    return _MIXED if len(kinds) > 1 else next(iter(kinds), pa.large_string())


def _array(cells: list[Any], kind: pa.DataType) -> pa.Array:
    if kind == _MIXED:
        cells = [None if cell is None else json.dumps(cell, ensure_ascii=False) for cell in cells]
    return pa.array(cells, kind)
