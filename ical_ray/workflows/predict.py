"""`ical predict`: label tables or images with a finished run's model, a block of rows at a time."""

import logging
import os
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

import pyarrow as pa

from ical_ray.config.defaults import data_section
from ical_ray.config.given import Overrides, only_keys
from ical_ray.config.keys import READING
from ical_ray.data.readers.unlabelled import Block, Unlabelled
from ical_ray.errors import JobError
from ical_ray.io.outputs import whole_file
from ical_ray.io.paths import Location, locate
from ical_ray.io.writers import writer_for
from ical_ray.runs.decisions import decide, schema_of
from ical_ray.runs.folder import FILES, Run
from ical_ray.runs.predictor import Predictor, check_top_k

KEYS = (*READING, "scaling.workers")
ROWS_FOR_RAY = {"text": 50_000, "image": 5_000}  # with fewer, starting it costs more than it saves
SECONDS_BETWEEN_NOTICES = 30.0
Place = str | os.PathLike[str]
log = logging.getLogger(__name__)


def predict(
    run_dir: Place, source: Place, overrides: Overrides, output: Place | None, top_k: int | None, trust_code: bool
) -> pa.Table:
    labelling, kept = Labelling(run_dir, source, overrides, top_k, trust_code), list[pa.Table]()

    def keeping() -> Iterator[pa.Table]:
        for table in labelling.tables():
            kept.append(table)
            yield table

    if output:
        labelling.write(output, keeping())
    return pa.concat_tables([labelling.schema.empty_table(), *(kept if output else labelling.tables())])


class Labelling:
    """Making one checks the run and the input. The work is done as `tables` is read."""

    def __init__(
        self, run_dir: Place, source: Place, overrides: Overrides, top_k: int | None, trust_code: bool
    ) -> None:
        check_top_k(top_k)
        keys, self.run = only_keys(overrides, KEYS, "predict"), Run.open_finished(run_dir)
        self.predictor, self.top_k, self.workers = Predictor(self.run, trust_code), top_k, keys.get("scaling.workers")
        self.input = Unlabelled(
            locate(source), self.predictor.modality, data_section(keys), data_section(self.run.keys())
        )
        self.added = schema_of(self.run.model_config(), top_k)
        self.schema = pa.schema([*_renamed(self.input.schema, self.added.names), *self.added])

    def tables(self) -> Iterator[pa.Table]:
        """The input's columns, and then ours."""
        done, said_at = 0, time.monotonic()
        for block, decisions in self._decided():
            yield pa.table([*block.rows.columns, *decisions.columns], schema=self.schema)
            done += len(decisions)
            if time.monotonic() - said_at > SECONDS_BETWEEN_NOTICES:
                log.info("%s of %s rows", f"{done:,}", f"{self.input.rows:,}")
                said_at = time.monotonic()

    def write(self, output: Place, tables: Iterable[pa.Table]) -> None:
        write = writer_for((target := locate(output)).name)
        ours = [self.run.folder / name for name in FILES]
        if taken := next((file for file in [*self.input.sources, *ours] if _is_same(file, target)), None):
            what = "the run's own" if taken in ours else "the input"
            raise JobError(f"--output would overwrite {what} {taken}. Choose another file.")
        with whole_file(target) as file, closing(iter(tables)):  # type: ignore[type-var]
            write(tables, self.schema, file)

    def _decided(self) -> Iterator[tuple[Block, pa.Table]]:
        if not self.workers and self.input.rows < ROWS_FOR_RAY[self.predictor.modality]:
            yield from (
                (own, decide(self.predictor, own.inputs, self.added, self.top_k)) for own in self.input.blocks()
            )
            return
        from ical_ray.backends.ray.connect import connected
        from ical_ray.backends.ray.predict import decided

        log.info("Labelling %s rows with Ray Data", f"{self.input.rows:,}")
        with tempfile.TemporaryDirectory(prefix="ical-") as scratch, connected(Path(scratch, "ray.log")):
            yield from decided(self.run, self.input.blocks(), self.added, self.top_k, self.workers)


def _renamed(schema: pa.Schema, ours: list[str]) -> Iterator[pa.Field]:
    for column in schema:
        name = column.name
        while name in ours or (name != column.name and name in schema.names):
            name = f"input_{name}"
        if name != column.name:
            log.warning("The input's own column %s is kept as %s", column.name, name)
        yield column.with_name(name)


def _is_same(one: Location, other: Location) -> bool:
    return one.local.resolve() == other.local.resolve() if one.local and other.local else one == other
