"""Users' tables. Every cell is read as text, so that `007` and `NA` stay what they are."""

import csv
from collections import Counter
from pathlib import Path

import pyarrow as pa

from ical_ray.errors import JobError


def read_table(path: Path) -> pa.Table:
    header, *rows = _read_csv(path)
    if repeated := [name for name, count in Counter(header).items() if count > 1]:
        raise JobError(f"{path} has two columns named {repeated[0]!r}. Rename one.")
    return pa.table({name: pa.array([row[i] for row in rows], pa.large_string()) for i, name in enumerate(header)})


def _read_csv(path: Path) -> list[list[str]]:
    rows: list[list[str]] = []
    line = 1
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            reader = csv.reader(file, strict=True)
            for row in reader:
                if rows and row and len(row) != len(rows[0]):
                    raise JobError(
                        f"{path}, line {line}: {len(row)} cells under a header of {len(rows[0])}. "
                        "Expected the header first, commas between cells, and quotes around texts that hold commas."
                    )
                if row:
                    rows.append(row)
                line = reader.line_num + 1
    except OSError as error:
        raise JobError(f"Cannot read {path}: {error.strerror}. Expected a CSV file.") from None
    except UnicodeDecodeError:
        raise JobError(f"{path} is not UTF-8 text. Save it as a UTF-8 CSV.") from None
    except csv.Error as error:
        raise JobError(
            f"{path}, line {line}: {error}. Check that the cells are comma-separated and the quotes closed."
        ) from None
    if not rows:
        raise JobError(f"{path} is empty. Expected a header and rows.")
    return rows
