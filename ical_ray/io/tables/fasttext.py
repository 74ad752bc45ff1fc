"""fastText's lines, as in `__label__billing __label__urgent I was charged twice`."""

import re
from collections.abc import Iterator

import pyarrow as pa

from ical_ray.config.job import Data
from ical_ray.io.batches import in_batches
from ical_ray.io.paths import Location
from ical_ray.io.tables.lines import read_lines
from ical_ray.io.tables.table import Batch, Table

# A label may stand anywhere in its line. fastText's own scripts leave a comma behind it.
_LABEL = re.compile(r"(?<![^\s,])__label__(\S+?)(?:,(?=__label__)|\s*,(?!\S)|(?!\S))")
_LABEL_IN_CSV = re.compile(r"(?<![^\s,])__label__([^\s,]+)\s*,?")


def open_fasttext(file: Location, data: Data, comma_separated: bool) -> Table:
    """Open the lines as a table of `text` and `label`. The latter holds lists if any line has several labels."""
    label_pattern = _LABEL_IN_CSV if comma_separated else _LABEL

    def rows() -> Iterator[tuple[int, str, list[str]]]:
        for number, line in enumerate(read_lines(file, data.encoding), 1):
            if line.strip():
                text = label_pattern.sub("", line).strip()
                yield number, text, label_pattern.findall(line)

    multi_label = any(len(set(labels)) > 1 for _, _, labels in rows())
    label_type = pa.list_(pa.string()) if multi_label else pa.string()
    schema = pa.schema({"text": pa.large_string(), "label": label_type})

    def label_cell(labels: list[str]) -> list[str] | str | None:
        if not labels:
            return None
        return labels if multi_label else labels[0]

    def batches() -> Iterator[Batch]:
        for batch in in_batches(rows(), lambda row: len(row[1])):
            numbers, texts, label_lists = zip(*batch, strict=True)
            label_cells = [label_cell(labels) for labels in label_lists]
            yield Batch(pa.table([list(texts), label_cells], schema=schema), numbers)

    return Table(file, schema, batches, "line")
