"""A folder on a disk or in an object store, whose files appear whole or not at all."""

import errno
import json
import os
import secrets
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pyarrow as pa
from pyarrow import fs

from ical_ray.credentials import remember_secrets, scrub_uri
from ical_ray.environment import can_write
from ical_ray.errors import DiskFullError, JobError, StorageError

_STAGED = ".staged"


@dataclass(frozen=True)
class Folder:
    """`uri` is an absolute path, or a URI that pyarrow knows."""

    uri: str

    @cached_property
    def _place(self) -> tuple[fs.FileSystem, str]:
        if "://" not in self.uri:
            return fs.LocalFileSystem(), self.uri
        remember_secrets(self.uri)
        try:
            return fs.FileSystem.from_uri(self.uri)
        except (pa.ArrowException, OSError, ValueError, ImportError) as error:
            raise JobError(f"Cannot open {self} as storage: {error}") from None

    @property
    def filesystem(self) -> fs.FileSystem:
        return self._place[0]

    @property
    def local(self) -> Path | None:
        return Path(self.path()) if isinstance(self.filesystem, fs.LocalFileSystem) else None

    @property
    def name(self) -> str:
        return self.path().rpartition("/")[2]

    def __str__(self) -> str:
        return scrub_uri(self.uri)

    def __truediv__(self, name: str) -> "Folder":
        if self.local:
            return Folder(str(self.local / name))
        base, mark, query = self.uri.partition("#")[0].partition("?")
        below = Folder(f"{base.rstrip('/')}/{quote(name)}{mark}{query}")
        vars(below)["_place"] = self.filesystem, self.path(name)  # opening a store anew would cost it a request
        return below

    def path(self, name: str = "") -> str:
        """As `filesystem` spells it."""
        return f"{self._place[1].rstrip('/')}/{name}".rstrip("/")

    def has(self, name: str) -> bool:
        return self._look(self.path(name)).type != fs.FileType.NotFound

    def names(self) -> list[str]:
        return sorted(entry.base_name for entry in self._entries() if not entry.base_name.startswith("."))

    def sizes(self) -> dict[str, int]:
        return {entry.base_name: entry.size for entry in self._entries()}

    def times_of(self, prefix: str) -> dict[str, float]:
        """When each file whose name starts so was last written, in seconds by the storage's own clock."""
        found = (entry for entry in self._entries() if entry.base_name.startswith(prefix))
        return {entry.base_name: entry.mtime_ns / 1e9 for entry in found}

    def _entries(self) -> list[fs.FileInfo]:
        return self._look(fs.FileSelector(self.path(), allow_not_found=True))

    def _look(self, what: str | fs.FileSelector) -> Any:
        try:
            return self.filesystem.get_file_info(what)
        except OSError as error:
            raise JobError(f"Cannot read the storage at {self}: {error}. Check the location and your access.") from None

    def read(self, name: str) -> bytes:
        with self.filesystem.open_input_stream(self.path(name), compression=None) as file:
            return file.read()

    def write(self, name: str, content: bytes) -> None:
        try:
            if self.local:
                _write_and_rename(self.local / name, content)
            else:
                # A store shows an object once its stream is closed, which Ctrl-C in this thread would do too early.
                with ThreadPoolExecutor(1) as thread:
                    thread.submit(self._upload, name, content).result()
        except OSError as error:
            failure = f"Cannot write {self / name}: {str(error.strerror or error).rstrip('.')}."
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise DiskFullError(f"{failure} Make room, and repeat the command: what was saved is whole.") from None
            raise StorageError(failure) from error

    def _upload(self, name: str, content: bytes) -> None:
        with self.filesystem.open_output_stream(self.path(name), compression=None) as file:
            file.write(content)

    def write_all(self, files: Mapping[str, bytes]) -> None:
        """A file's path may have one folder in it."""
        for path, content in files.items():
            folder, _, name = path.rpartition("/")
            (self / folder).write(name, content)

    def read_json(self, name: str) -> Any:
        return json.loads(self.read(name))

    def write_json(self, name: str, value: Any) -> None:
        self.write(name, json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False).encode() + b"\n")

    def remove(self, name: str) -> None:
        self._delete(self.filesystem.delete_file, name)

    def remove_all(self) -> None:
        """Tidy the folder away. One that is read-only is left, so that its run can still be printed."""
        if self.local is None or can_write(self.local):
            self._delete(self.filesystem.delete_dir, "")

    def _delete(self, delete: Callable[[str], None], name: str) -> None:
        try:
            delete(self.path(name))
        except OSError as error:
            # Storage that is read-only refuses to delete even what it does not have.
            if not isinstance(error, FileNotFoundError) and self.has(name):
                raise StorageError(f"Cannot delete {self / name}: {str(error).rstrip('.')}.") from error

    def remove_staged(self) -> None:
        """What a process that was killed was writing, here or below."""
        for file in self.local.rglob(f".*{_STAGED}") if self.local else ():
            file.unlink(missing_ok=True)


def _write_and_rename(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    staged = path.with_name(f".{secrets.token_hex(8)}{_STAGED}")
    try:
        with staged.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())  # or a machine that loses power may keep the new name and not the content
        staged.replace(path)
    finally:
        staged.unlink(missing_ok=True)
