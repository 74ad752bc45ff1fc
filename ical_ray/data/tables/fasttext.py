"""fastText's lines, as in `__label__billing __label__urgent I was charged twice`."""

import re
from collections.abc import Iterator

import pyarrow as pa

from ical_ray.config.job import Data
from ical_ray.data.batches import in_batches
from ical_ray.data.locations import Location
from ical_ray.data.tables.lines import lines_of
from ical_ray.data.tables.table import Batch, Table

# A label may stand anywhere in its line. fastText's own scripts leave a comma behind it.
_LABEL = re.compile(r"(?<!\S)__label__([^\s,]+)\s*,?")


def holds_fasttext_lines(file: Location, data: Data) -> bool:
    first = next((line for line in lines_of(file, data.encoding) if line.strip()), "")
    return _LABEL.search(first) is not None


def open_fasttext(file: Location, data: Data) -> Table:
    """The columns are `text` and `label`. The latter holds lists if any line has several labels."""

    def rows() -> Iterator[tuple[int, str, list[str]]]:
        for number, line in enumerate(lines_of(file, data.encoding), 1):
            if line.strip():
                yield number, _LABEL.sub("", line).strip(), _LABEL.findall(line)

    multi_label = any(len(set(labels)) > 1 for _, _, labels in rows())
    schema = pa.schema({"text": pa.large_string(), "label": pa.list_(pa.string()) if multi_label else pa.string()})

    def batches() -> Iterator[Batch]:
        for batch in in_batches(rows(), lambda row: len(row[1])):
            numbers, texts, labels = zip(*batch, strict=True)
            cells = [(own if multi_label else own[0]) if own else None for own in labels]
            yield Batch(pa.table([list(texts), cells], schema=schema), numbers)

    return Table(file, schema, batches, "line")
