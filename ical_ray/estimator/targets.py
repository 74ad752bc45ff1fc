"""An estimator's `y` as a table's columns. Labels keep their own type outside, and have names inside the model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from ical_ray.config.keys import Keys
from ical_ray.data.readers.labels import clean_name
from ical_ray.errors import JobError
from ical_ray.io.column_names import normalise_name

# A reader must doubt a file's cells. In `y`, each distinct value is a class, whatever it looks like.
_TAKEN_AS_GIVEN = {"data.missing_labels": [], "data.similar_labels": "keep", "data.label_separator": "none"}
LABEL_KEYS = ("data.label_column", "data.label_columns", "data.class_names", "data.label_map", *_TAKEN_AS_GIVEN)


@dataclass(frozen=True)
class Targets:
    classes: np.ndarray  # (K,) as scikit-learn sorts them
    names: list[str]  # of each in the model
    labels: np.ndarray  # (N,) indices into `classes`, or (N, K) flags

    @classmethod
    def of(cls, y: Any, columns_of_x: Sequence[str]) -> Self:
        if y is None:
            raise JobError("fit needs y: a label for each row, or a matrix of 0 and 1 with a column for each class.")
        if hasattr(y, "toarray"):
            values = y.toarray()
        else:
            _check_cells(y)
            values = np.asarray(y)
        if values.ndim == 2 and values.shape[1] > 1:
            if not np.isin(values, (0, 1)).all():
                raise JobError("y has several columns, so each is a class, and its cells should be 0 or 1.")
            numbers = np.arange(values.shape[1])
            names = _free_names(_names_of(getattr(y, "columns", numbers)), columns_of_x)
            return cls(numbers, names, values.astype(np.int8))
        values = column_or_1d(values, warn=True)
        check_classification_targets(values)
        classes, labels = np.unique(values, return_inverse=True)
        return cls(classes, _names_of(classes), labels)

    @property
    def is_multi_label(self) -> bool:
        return self.labels.ndim == 2

    def added_to(self, rows: pa.Table) -> tuple[pa.Table, Keys]:
        """Return the rows with columns of these labels, and the keys that read them."""
        if len(rows) != len(self.labels):
            raise JobError(f"X has {len(rows):,} rows and y has {len(self.labels):,}. Give a label for each row.")
        if not self.is_multi_label:
            (name,) = _free_names(["label"], rows.column_names)
            cells = pa.array(self.names).take(self.labels)
            return rows.append_column(name, cells), _TAKEN_AS_GIVEN | {"data.label_column": name}
        for name, flags in zip(self.names, self.labels.T, strict=True):
            rows = rows.append_column(name, pa.array(flags))
        return rows, _TAKEN_AS_GIVEN | {"data.label_columns": self.names}


def _check_cells(y: Any) -> None:
    """NumPy would turn a NaN among texts into the class `nan`, so this looks at the cells as they were given."""
    for (position, *_), cell in np.ndenumerate(np.atleast_1d(np.asarray(y, dtype=object))):
        if isinstance(cell, str | int):
            continue
        if isinstance(cell, Iterable) and not isinstance(cell, bytes):
            raise JobError(
                f"y has a {type(cell).__name__} at position {position}. Give a label for each row, or for several "
                "labels a row a matrix of 0 and 1, as MultiLabelBinarizer makes."
            )
        if not pa.scalar(cell, from_pandas=True).is_valid:
            raise JobError(f"y has no label at position {position}: it is {cell}. Leave such rows out.")


def _free_names(names: list[str], taken: Sequence[str]) -> list[str]:
    """Return names for further columns: these, with a suffix if the table has one of them."""
    while set(map(normalise_name, names)) & set(map(normalise_name, taken)):
        names = [f"{name}_y" for name in names]
    return names


def _names_of(classes: Sequence[Any] | np.ndarray) -> list[str]:
    """Return the labels as texts. Where a reader would trim one, or find it empty, all are quoted."""
    names = [str(label) for label in classes]
    if all(name and name == clean_name(name) for name in names):
        return names
    return [ascii(name) for name in names]
