"""The cache of preprocessed rows, in `storage/.prepared`.

An entry holds one step's result for one list of inputs, and is named for both. So labels and splits may change and
keep it. Each attempt at an entry writes Parquet files to a folder of its own, and the manifest publishes that folder.
"""

import hashlib
import json
import socket
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from ical_ray.data.dataset import Dataset
from ical_ray.errors import IcalError, JobError
from ical_ray.io.paths import Location
from ical_ray.pipelines import shards
from ical_ray.pipelines.manifest import read_manifest, write_manifest
from ical_ray.pipelines.shards import Shards
from ical_ray.pipelines.steps import BlockFunction, BlockMapper, Step, with_arrays

VERSION = 8  # raise it when a transform changes, so that older entries are ignored
HASHES = "hashes"  # of an attempt's inputs. It is written first, so it also shows a worker that it shares the storage.
MAX_ENTRIES_SEARCHED = 32  # for rows to reuse
ABSENT_OR_DAMAGED = (OSError, ValueError, IcalError)


@dataclass(frozen=True)
class Entry:
    array: Shards
    lexicon: list[str]
    folder: Location  # of the attempt that was published


@dataclass(frozen=True)
class _Reusable:
    """The rows that another entry of the same step already has."""

    array: Shards
    rows: np.ndarray  # (N,) for each of our rows, the entry's row with the same input, or −1


class StepCache:
    """One step's entry for one dataset."""

    def __init__(self, storage: Location, step: Step, dataset: Dataset) -> None:
        self.step = step
        self.dataset = dataset
        self.hashes = dataset.hashes[: step.rows(dataset)].astype("<u8")
        self.root = storage / ".prepared"
        self.prefix = _digest(json.dumps([VERSION, step.name, step.settings], sort_keys=True).encode()) + "-"
        self.folder = self._folder_for(self.hashes.tobytes())

    def load(self) -> Entry:
        """Return the entry. Raises one of `ABSENT_OR_DAMAGED` if there is none that is whole."""
        return self._load(self.folder)

    def compute(self, backend: BlockMapper, earlier: Mapping[str, Shards], use_gpu: bool) -> None:
        """Run the step on the backend, and publish its result. `earlier` has the arrays of the steps before it."""
        attempt = self.folder / uuid.uuid4().hex
        (attempt / HASHES).write(self.hashes.tobytes())
        try:
            reusable = self._find_reusable() if self.step.reuses_rows else []
            backend.announce(self._message(reusable))
            transform, lexicon = self._bound_transform(backend, use_gpu)
            needed = {name: earlier[name] for name in self.step.needs}
            row_bytes = self.step.row_bytes(self.dataset)
            writer = _BlockWriter(transform, needed, reusable, attempt, row_bytes)
            is_reused = np.any([other.rows >= 0 for other in reusable], axis=0) if reusable else None
            blocks = self.step.blocks(self.dataset, is_reused)
            # As a list, so that Ctrl-C cannot leave the backend's blocks running while the attempt is removed.
            written = list(backend.map_blocks(self.step, writer, blocks, use_gpu))
            files = sorted((file["first_row"], file["bytes"]) for table in written for file in table.to_pylist())
        except BaseException:
            self._discard(attempt)
            raise
        manifest = {"parts": attempt.name, "rows": len(self.hashes), "row_bytes": row_bytes, "files": files}
        write_manifest(self.folder, manifest | {"lexicon": lexicon})

    def _discard(self, attempt: Location) -> None:
        """Remove an attempt, and the entry's folder unless another attempt lies in it."""
        with suppress(IcalError, OSError):
            attempt.remove_all()
            if self.folder.local:
                self.folder.local.rmdir()

    def _bound_transform(self, backend: BlockMapper, use_gpu: bool) -> tuple[BlockFunction, list[str]]:
        """Return the transform as a function of a block alone, and the lexicon that it needs, if any."""
        step = self.step
        if step.runs_model:
            return partial(step.transform, device="cuda" if use_gpu else "cpu"), []
        if step.find_words:
            tables = backend.map_blocks(step, step.find_words, step.blocks(self.dataset), use_gpu)
            lexicon = sorted({word for table in tables for word in table["word"].to_pylist()})
            return partial(step.transform, lexicon=pa.array(lexicon, pa.string())), lexicon
        return step.transform, []

    def _folder_for(self, hashes: bytes) -> Location:
        return self.root / (self.prefix + _digest(hashes))

    def _load(self, folder: Location) -> Entry:
        manifest = read_manifest(folder)
        attempt = folder / manifest["parts"]
        sizes = {entry.base_name: entry.size for entry in attempt.entries()}
        if any(sizes.get(shards.name_of(first_row)) != size for first_row, size in manifest["files"]):
            raise ValueError(f"A file in {attempt} is missing or cut short")
        starts = np.array([first_row for first_row, _ in manifest["files"]])
        shape = (manifest["rows"], *self.step.row_shape)
        array = Shards(
            attempt.filesystem, attempt.path, starts, np.dtype(self.step.dtype), shape, manifest["row_bytes"]
        )
        return Entry(array, manifest["lexicon"], attempt)

    def _find_reusable(self) -> list[_Reusable]:
        """Look for our inputs in the step's other entries. Each row is taken from one of them at most."""
        is_missing = np.ones(len(self.hashes), dtype=bool)
        reusable = []
        for entry, hashes in self._other_entries():
            distinct, first_rows = np.unique(hashes, return_index=True)
            places = np.searchsorted(distinct, self.hashes).clip(max=len(distinct) - 1)
            is_found = is_missing & (distinct[places] == self.hashes)
            if is_found.any():
                reusable.append(_Reusable(entry.array, np.where(is_found, first_rows[places], -1)))
                is_missing &= ~is_found
            if not is_missing.any():
                break
        return reusable

    def _other_entries(self) -> Iterator[tuple[Entry, np.ndarray]]:
        """Yield the step's entries for other inputs, with those inputs' hashes. On a disk, the newest come first."""
        found = [info for info in self.root.entries() if info.base_name.startswith(self.prefix)]
        found.sort(key=lambda info: info.mtime_ns or 0, reverse=True)
        for info in found[:MAX_ENTRIES_SEARCHED]:
            folder = self.root / info.base_name
            try:
                entry = self._load(folder)
                hashes = (entry.folder / HASHES).read()
            except ABSENT_OR_DAMAGED:
                continue
            are_hashes_whole = self._folder_for(hashes) == folder
            if are_hashes_whole and folder != self.folder:
                yield entry, np.frombuffer(hashes, "<u8")

    def _message(self, reusable: Sequence[_Reusable]) -> str:
        reused = sum(int((other.rows >= 0).sum()) for other in reusable)
        if not reused:
            return self.step.message
        if reused == len(self.hashes):
            return f"Taking the {self.step.name} of all {reused:,} rows from the cache"
        return f"{self.step.message} for the {len(self.hashes) - reused:,} of {len(self.hashes):,} rows that are new"


@dataclass(frozen=True)
class _BlockWriter:
    """What a backend runs on each block: it writes the block's result, and returns the files' first rows and sizes.

    A file is named for its first row, so a block that is run again leaves nothing twice.
    """

    transform: BlockFunction
    needed: Mapping[str, Shards]
    reusable: Sequence[_Reusable]
    folder: Location
    row_bytes: int

    def __call__(self, block: pa.Table) -> pa.Table:
        if not (self.folder / HASHES).exists():
            raise JobError(
                f"The node {socket.gethostname()} does not share the storage: it does not see {self.folder}. "
                "Set storage to a URI or a folder that every node has."
            )
        files = []
        for first_row, content in shards.serialised(self._result(block), self.row_bytes):
            (self.folder / shards.name_of(first_row)).write(content)
            files.append({"first_row": first_row, "bytes": len(content)})
        return pa.Table.from_pylist(files)

    def _result(self, block: pa.Table) -> pa.Table:
        rows = block["row"].to_numpy()
        is_missing = np.ones(len(rows), dtype=bool)
        parts = []
        for other in self.reusable:
            is_found = other.rows[rows] >= 0
            if is_found.any():
                with suppress(OSError):  # rows that are damaged there are computed
                    cells = other.array.cells(other.rows[rows[is_found]])
                    parts.append(pa.table({"row": rows[is_found], "input": cells}))
                    is_missing &= ~is_found
        if not parts:
            return self.transform(with_arrays(block, self.needed))
        if is_missing.any():
            parts.append(self.transform(with_arrays(block.filter(is_missing), self.needed)))
        return pa.concat_tables(parts).sort_by("row")


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]
