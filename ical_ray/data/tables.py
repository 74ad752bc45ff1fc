"""Users' tables. Every cell is read as text, so that `007` and `NA` stay what they are."""

import csv
from collections import Counter
from pathlib import Path

import pyarrow as pa

from ical_ray.errors import JobError

MAX_CELL_CHARACTERS = 10_000_000


def read_table(path: Path) -> pa.Table:
    header, *rows = _read_csv(path)
    if repeated := [name for name, count in Counter(header).items() if count > 1]:
        raise JobError(f"{path} has two columns named {repeated[0]!r}. Rename one.")
    return pa.table({name: pa.array([row[i] for row in rows], pa.large_string()) for i, name in enumerate(header)})


def _read_csv(path: Path) -> list[list[str]]:
    rows: list[list[str]] = []
    line, blanks = 1, 0
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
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
                    # Under a header of one column, a blank line between rows is a row with an empty cell.
                    rows += [[""]] * blanks + [row] if rows and len(row) == 1 else [row]
                blanks = 0 if row else blanks + 1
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
