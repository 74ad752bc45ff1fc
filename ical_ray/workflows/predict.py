"""`ical predict`: label tables or images with a finished run's model, a block of rows at a time."""

import logging
import os
import tempfile
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path

import pyarrow as pa

from ical_ray.backends.choice import backend_for_prediction
from ical_ray.backends.gpus import DEVICE_KEYS
from ical_ray.config.defaults import data_section, scaling_section
from ical_ray.config.given import Overrides, only_keys
from ical_ray.config.keys import READING
from ical_ray.data.readers.unlabelled import Unlabelled
from ical_ray.errors import JobError
from ical_ray.io.frames import locate_data
from ical_ray.io.outputs import whole_file
from ical_ray.io.paths import Location, locate
from ical_ray.io.writers import writer_for
from ical_ray.runs import abstention
from ical_ray.runs.base_predictor import check_top_k
from ical_ray.runs.decisions import schema_for
from ical_ray.runs.folder import FILES, Run
from ical_ray.runs.predictor import open_predictor

KEYS = (*READING, abstention.KEY, "scaling.backend", "scaling.workers", *DEVICE_KEYS)
SECONDS_BETWEEN_NOTICES = 30.0
PathOrUri = str | os.PathLike[str]
Tables = Generator[pa.Table, None, None]
log = logging.getLogger(__name__)


def predict(
    run_dir: PathOrUri,
    source: PathOrUri,
    overrides: Overrides,
    output: PathOrUri | None,
    top_k: int | None,
    trust_code: bool,
) -> pa.Table:
    """Return all the labelled rows, and write them to `output` if that is given."""
    labelling = Labelling(run_dir, source, overrides, top_k, trust_code)
    kept = [labelling.schema.empty_table()]

    def keeping() -> Tables:
        for table in labelling.tables():
            kept.append(table)
            yield table

    if output:
        labelling.write(output, keeping())
    else:
        kept += labelling.tables()
    return pa.concat_tables(kept)


class Labelling:
    """Making one checks the run and the input. The work is done as `tables` is read."""

    def __init__(
        self, run_dir: PathOrUri, source: PathOrUri, overrides: Overrides, top_k: int | None, trust_code: bool
    ) -> None:
        check_top_k(top_k)
        keys = only_keys(overrides, KEYS, "predict")
        self.top_k = top_k
        self.scaling = scaling_section(keys)
        self.run = Run.open_finished(run_dir)
        self.predictor = open_predictor(self.run, trust_code, keys.get(abstention.KEY))
        trained_on = data_section(self.run.keys())
        self.input = Unlabelled(locate_data(source), self.predictor.modality, data_section(keys), trained_on)
        added = schema_for(self.predictor, top_k)
        self.schema = pa.schema([*_rename_clashes(self.input.schema, added.names), *added])

    def tables(self) -> Tables:
        """Yield blocks of rows with the input's columns, and then the model's."""
        backend = backend_for_prediction(self.scaling, self.input.rows, self.predictor.pipeline.rows_for_ray)
        done = 0
        accepted = 0
        said_at = time.monotonic()
        with tempfile.TemporaryDirectory(prefix="ical-") as scratch, backend.running(Path(scratch, "predict.log")):
            blocks = self.input.blocks()
            for block, decisions in backend.predict(self.run, self.predictor, blocks, self.top_k, self.scaling):
                yield pa.table([*block.rows.columns, *decisions.columns], schema=self.schema)
                done += len(decisions)
                if self.predictor.rule:
                    accepted += decisions["accepted"].to_pylist().count(True)
                if time.monotonic() - said_at > SECONDS_BETWEEN_NOTICES:
                    log.info("%s of %s rows", f"{done:,}", f"{self.input.rows:,}")
                    said_at = time.monotonic()
        if self.predictor.rule and done:
            log.info("Accepted %s of %s rows (%.1f%%)", f"{accepted:,}", f"{done:,}", 100 * accepted / done)

    def write(self, output: PathOrUri, tables: Tables) -> None:
        target = locate(output)
        write = writer_for(target.name)
        self._refuse_to_overwrite(target)
        with whole_file(target) as file, closing(tables):
            write(tables, self.schema, file)

    def _refuse_to_overwrite(self, target: Location) -> None:
        protected = {"the input": self.input.sources, "the run's own": [self.run.folder / name for name in FILES]}
        for what, files in protected.items():
            for file in files:
                if _is_same(file, target):
                    raise JobError(f"--output would overwrite {what} {file}. Choose another file.")


def _rename_clashes(schema: pa.Schema, added: list[str]) -> Iterator[pa.Field]:
    """Yield the input's columns. One that has the name of an added column gets the prefix `input_`."""
    for column in schema:
        name = column.name
        while name in added or (name != column.name and name in schema.names):
            name = f"input_{name}"
        if name != column.name:
            log.warning("The input's own column %s is kept as %s", column.name, name)
        yield column.with_name(name)


def _is_same(one: Location, other: Location) -> bool:
    return one.local.resolve() == other.local.resolve() if one.local and other.local else one == other
