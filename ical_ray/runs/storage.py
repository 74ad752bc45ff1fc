"""A folder on a disk or in an object store, whose files appear whole or not at all."""

import json
import secrets
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pyarrow as pa
from pyarrow import fs

from ical_ray.credentials import scrub
from ical_ray.errors import JobError


@dataclass(frozen=True)
class Folder:
    """`uri` is an absolute path, or a URI that pyarrow knows."""

    uri: str

    @cached_property
    def _place(self) -> tuple[fs.FileSystem, str]:
        if "://" not in self.uri:
            return fs.LocalFileSystem(), self.uri
        try:
            return fs.FileSystem.from_uri(self.uri)
        except (pa.ArrowException, OSError) as error:
            raise JobError(f"Cannot open {self.uri} as storage: {error}") from None

    @property
    def filesystem(self) -> fs.FileSystem:
        return self._place[0]

    @property
    def local(self) -> Path | None:
        return Path(self.path()) if isinstance(self.filesystem, fs.LocalFileSystem) else None

    def __str__(self) -> str:
        return scrub(self.uri)

    def __truediv__(self, name: str) -> "Folder":
        if self.local:
            return Folder(str(self.local / name))
        base, mark, query = self.uri.partition("?")
        return Folder(f"{base.rstrip('/')}/{quote(name)}{mark}{query}")

    def path(self, name: str = "") -> str:
        """As `filesystem` spells it."""
        return f"{self._place[1].rstrip('/')}/{name}".rstrip("/")

    def has(self, name: str) -> bool:
        return self._look(self.path(name)).type != fs.FileType.NotFound

    def names(self) -> list[str]:
        entries = self._look(fs.FileSelector(self.path(), allow_not_found=True))
        return sorted(entry.base_name for entry in entries if not entry.base_name.startswith("."))

    def _look(self, what: str | fs.FileSelector) -> Any:
        try:
            return self.filesystem.get_file_info(what)
        except OSError as error:
            raise JobError(f"Cannot read the storage at {self}: {error}. Check the location and your access.") from None

    def read(self, name: str) -> bytes:
        with self.filesystem.open_input_stream(self.path(name), compression=None) as file:
            return file.read()

    def write(self, name: str, content: bytes) -> None:
        # An object store shows an object only once it is complete. A disk needs a rename.
        staged = f".{name}.{secrets.token_hex(4)}" if self.local else name
        if self.local:
            self.local.mkdir(parents=True, exist_ok=True)
        try:
            with self.filesystem.open_output_stream(self.path(staged), compression=None) as file:
                file.write(content)
            if staged != name:
                self.filesystem.move(self.path(staged), self.path(name))
        finally:
            if staged != name:
                self.remove(staged)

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
        with suppress(FileNotFoundError):
            self.filesystem.delete_file(self.path(name))

    def remove_all(self) -> None:
        with suppress(FileNotFoundError):
            self.filesystem.delete_dir(self.path())
