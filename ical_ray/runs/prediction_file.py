"""The format of `predictions.parquet`: the held-out rows' labels and logits."""

import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

SCORES_IN_A_ROW_GROUP = 2**18  # Parquet takes several times their size to write or read them


def serialise(
    split: np.ndarray,
    rows: np.ndarray,
    hashes: np.ndarray,
    groups: np.ndarray,
    labels: np.ndarray,
    logits: np.ndarray,
    boxes: np.ndarray | None = None,
) -> bytes:
    _, group_numbers = np.unique(groups, return_inverse=True)  # an id is the hash of a user's cell
    columns = {
        "split": split,
        "row": rows,
        "hash": hashes,
        "group": group_numbers,
        "label": labels,
        "scores": logits,
        "boxes": boxes,
    }
    table = pa.table({name: _as_lists(array) for name, array in columns.items() if array is not None})
    group_rows = max(SCORES_IN_A_ROW_GROUP // logits.shape[1], 1)
    buffer = io.BytesIO()
    pq.write_table(table, buffer, group_rows, use_dictionary=["split"])
    return buffer.getvalue()


def column_names(content: bytes) -> list[str]:
    return pq.read_schema(pa.BufferReader(content)).names


def read_column(content: bytes, split: str, column: str) -> np.ndarray:
    """Return the column's values for the `val` or `test` rows."""
    parts = []
    file = pq.ParquetFile(pa.BufferReader(content))
    for number in range(file.num_row_groups):
        group = file.read_row_group(number, ["split", column])
        is_in_split = group["split"].to_numpy() == split
        parts.append(_as_array(group[column].combine_chunks())[is_in_split])
    return np.concatenate(parts)


def _as_lists(array: np.ndarray) -> pa.Array:
    cells = pa.array(array.ravel())
    for size in reversed(array.shape[1:]):
        cells = pa.FixedSizeListArray.from_arrays(cells, size)
    return cells


def _as_array(cells: pa.Array) -> np.ndarray:
    if not pa.types.is_fixed_size_list(cells.type):
        return cells.to_numpy(zero_copy_only=False)
    inner = _as_array(cells.flatten())
    return inner.reshape(len(cells), cells.type.list_size, *inner.shape[1:])
