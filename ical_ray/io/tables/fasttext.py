"""fastText's lines, as in `__label__billing __label__urgent I was charged twice`."""

import re
from collections.abc import Iterator

import pyarrow as pa

from ical_ray.config.job import Data
from ical_ray.io.batches import in_batches
from ical_ray.io.paths import Location
from ical_ray.io.tables.lines import lines_of
from ical_ray.io.tables.table import Batch, Table

# A label may stand anywhere in its line. fastText's own scripts leave a comma behind it.
_LABEL = re.compile(r"(?<![^\s,])__label__(\S+?)(?:,(?=__label__)|\s*,(?!\S)|(?!\S))")
_LABEL_IN_CSV = re.compile(r"(?<![^\s,])__label__([^\s,]+)\s*,?")


def open_fasttext(file: Location, data: Data, comma_separated: bool) -> Table:
    """The columns are `text` and `label`. The latter holds lists if any line has several labels."""
    label = _LABEL_IN_CSV if comma_separated else _LABEL

    def rows() -> Iterator[tuple[int, str, list[str]]]:
        for number, line in enumerate(lines_of(file, data.encoding), 1):
            if line.strip():
                yield number, label.sub("", line).strip(), label.findall(line)

    multi_label = any(len(set(labels)) > 1 for _, _, labels in rows())
    schema = pa.schema({"text": pa.large_string(), "label": pa.list_(pa.string()) if multi_label else pa.string()})

    def batches() -> Iterator[Batch]:
        for batch in in_batches(rows(), lambda row: len(row[1])):
            numbers, texts, labels = zip(*batch, strict=True)
            cells = [(own if multi_label else own[0]) if own else None for own in labels]
            yield Batch(pa.table([list(texts), cells], schema=schema), numbers)

    return Table(file, schema, batches, "line")
