"""`ical predict`: label a table, an image or a folder of images with a finished run's model."""

import logging
import os
from pathlib import Path

import numpy as np
import pyarrow as pa

from ical_ray.config.defaults import data_section
from ical_ray.config.given import Overrides, only_keys
from ical_ray.data.export import as_csv
from ical_ray.data.sources import read_inputs
from ical_ray.errors import JobError
from ical_ray.runs.folder import Run
from ical_ray.runs.predictor import Predictor
from ical_ray.runs.storage import Folder

KEYS = ("data.text_column", "data.image_column")
_OF_ONE_LABEL = {"prediction": pa.string(), "confidence": pa.float64()}
_OF_HCP = {name: pa.list_(kind) for name, kind in (_OF_ONE_LABEL | {"boxes": pa.list_(pa.int64())}).items()}
log = logging.getLogger(__name__)
Location = str | os.PathLike[str]


def predict(run_dir: Location, source: Location, overrides: Overrides, output: Location | None) -> pa.Table:
    data, run = data_section(only_keys(overrides, KEYS, "predict")), Run.open_finished(run_dir)
    path, target = Path(source).expanduser(), Path(output).expanduser().resolve() if output else None
    if target == path.resolve():
        raise JobError(f"--output would overwrite the input {path}. Choose another file.")
    if target and target.suffix.lower() in (".parquet", ".jsonl", ".json", ".xlsx", ".tsv"):
        raise JobError(f"--output is written as CSV, which {target.name} does not sound like. End its name in .csv.")
    predictor = Predictor(run)
    table, inputs = read_inputs(path, predictor.modality, data, data_section(run.keys()))

    decisions = predictor.predict(inputs)
    for name, kind in (_OF_HCP if run.blueprint().hypotheses else _OF_ONE_LABEL).items():
        values = [row[name] for row in decisions]
        if name == "confidence":  # float32 scores hold no more digits, and the last of them would vary with the batch
            values = [np.round(value, 6) for value in values]
        table = _with_column(table, name, pa.array(values, kind))
    if target:
        try:
            if target.exists() and not target.is_file():  # a pipe or a device must not be replaced
                target.write_bytes(as_csv(table))
            else:
                Folder(str(target.parent)).write(target.name, as_csv(table))
        except OSError as error:
            raise JobError(f"--output: cannot write {target}: {error}") from None
    return table


def _with_column(table: pa.Table, name: str, values: pa.Array) -> pa.Table:
    if name in table.column_names:
        renamed = name
        while renamed in table.column_names:
            renamed = f"input_{renamed}"
        log.warning("The input's own column %s is kept as %s", name, renamed)
        table = table.rename_columns({name: renamed})
    return table.append_column(name, values)
