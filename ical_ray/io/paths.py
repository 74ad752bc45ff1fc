"""One path class for this machine's disks, for buckets and for the web. It serves users' data and our storage alike."""

import errno
import io
import json
import logging
import os
import posixpath
import secrets
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from stat import S_ISDIR
from typing import Any, BinaryIO
from urllib.parse import quote, unquote, urlsplit

import pyarrow as pa
from pyarrow import fs

from ical_ray.credentials import remember_secrets, scrub, scrub_uri
from ical_ray.environment import can_write, expand_home
from ical_ray.errors import DiskFullError, JobError, MissingFileError, ReadError, StorageError, some
from ical_ray.io import buckets, globs

_WEB = ("http://", "https://")
_STAGED = ".staged"
MOST_CHARACTERS_OF_A_CAUSE = 300
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Location:
    """A file, a folder or a glob. `locate` makes one, and `/` leads below it, as in pathlib.

    A file that is written appears whole or not at all. Reading raises `ReadError`, and writing `StorageError`.
    """

    path: str  # as `store` spells it. Without a store, a path on this machine or a web address.
    store: fs.FileSystem | None = field(default=None, compare=False)
    scheme: str = ""  # the store's, as in `s3://`
    given_uri: str = field(default="", compare=False, repr=False)  # with the host and query that `path` lacks

    def __str__(self) -> str:
        return os.fsencode(scrub_uri(self.scheme + self.path)).decode(errors="replace")

    def __truediv__(self, name: str) -> "Location":
        if not name:
            return self
        base, mark, query = self.given_uri.partition("#")[0].partition("?")
        uri = f"{base.rstrip('/')}/{quote(name, errors='replace')}{mark}{query}" if base else ""
        return Location(posixpath.join(self.path, name), self.store, self.scheme, uri)

    @property
    def uri(self) -> str:
        """The text that `locate` turns into this location again, without its secrets."""
        return scrub_uri(self.given_uri) if self.given_uri else str(self)

    @property
    def on_the_web(self) -> bool:
        return self.path.startswith(_WEB)

    @property
    def local(self) -> Path | None:
        return None if self.store or self.on_the_web else Path(self.path)

    @property
    def filesystem(self) -> fs.FileSystem:
        if self.on_the_web:
            raise JobError(f"Cannot open {self} as storage: it is a web address.")
        return self.store or fs.LocalFileSystem()

    @property
    def name(self) -> str:
        return posixpath.basename(urlsplit(self.path).path if self.on_the_web else self.path)

    @property
    def parent(self) -> "Location":
        return self._at(posixpath.dirname(os.path.abspath(self.path) if self.local else self.path))  # noqa: PTH100

    def beside(self, name: str) -> "Location":
        """Return the file that a cell of this table names. A table may not send us to the web."""
        if name.startswith(_WEB) or self.on_the_web:
            raise JobError("Images are not fetched from web addresses. Download them, and give their paths.")
        if "://" in name:
            return locate(name)
        folder = posixpath.dirname(self.path)
        as_written = posixpath.join(folder, name)
        if self.local and os.path.exists(as_written):  # noqa: PTH110
            return Location(as_written)
        return self._at(posixpath.normpath(posixpath.join(folder, name.replace("\\", "/"))))

    def _at(self, path: str) -> "Location":
        return Location(path, self.store, self.scheme)

    # Looking

    def exists(self) -> bool:
        return self._kind() != fs.FileType.NotFound

    def entries(self) -> list[fs.FileInfo]:
        """Return what lies directly in this folder, with sizes and times. A folder that is absent is empty."""
        if buckets.hides_folders(self.store):
            return buckets.children_among(self.path.rstrip("/"), self._list(self.path, recursive=True))
        return self._list(self.path)

    def file_entries(self) -> list[fs.FileInfo]:
        """Return the `entries` that are files, which on GCS takes fewer requests."""
        return [entry for entry in self._list(self.path) if entry.is_file]

    def names(self) -> list[str]:
        """Return the sorted names of the entries that are not hidden."""
        return sorted(entry.base_name for entry in self.entries() if not entry.base_name.startswith("."))

    def files(self) -> dict[str, "Location"] | None:
        """Return a folder's or a glob's files by their paths below it, without hidden ones. None for one file."""
        kind = fs.FileType.File if self.on_the_web else self._kind()
        if kind == fs.FileType.File:
            return None
        root = self.path.rstrip("/") + "/" if kind == fs.FileType.Directory else globs.root_of(self.path)
        if root is None:
            raise MissingFileError(f"Cannot read {self}: there is no such file or folder.")
        paths = self._walk(self.path) if kind == fs.FileType.Directory else self._matches(root)
        named = {path.removeprefix(root): self._at(path) for path in sorted(paths)}
        return {name: file for name, file in named.items() if not globs.has_hidden_part(name)}

    def size(self) -> int:
        """Return the bytes of all files in and below this folder."""
        return sum(entry.size for entry in self._list(self.path, recursive=True) if entry.is_file)

    def _kind(self) -> fs.FileType:
        if not self.local:
            return self._ask(self.path).type
        try:  # Arrow takes no name that is not Unicode, and no pipe for a file
            return fs.FileType.Directory if S_ISDIR(self.local.stat().st_mode) else fs.FileType.File
        except PermissionError as error:
            raise ReadError(f"Cannot read {self}: {cause_of(error)}. Check the location and your access.") from None
        except (OSError, ValueError):
            return fs.FileType.NotFound

    def _list(self, folder: str, recursive: bool = False) -> list[fs.FileInfo]:
        return self._ask(fs.FileSelector(folder.rstrip("/"), allow_not_found=True, recursive=recursive))

    def _ask(self, what: str | fs.FileSelector) -> Any:
        try:
            return self.filesystem.get_file_info(what)
        except OSError as error:
            raise ReadError(f"Cannot read {self}: {cause_of(error)}. Check the location and your access.") from None

    def _walk(self, folder: str) -> list[str]:
        if not self.store:
            return list(globs.walk_disk(folder))
        return [entry.path for entry in self._list(folder, recursive=True) if entry.is_file]

    def _matches(self, root: str) -> list[str]:
        """Return the files that this glob matches. If it matches only folders, their files."""
        if self.local:
            files, in_folders = globs.match_on_disk(self.path)
        else:
            files, in_folders = globs.match_among(self.path, root, self._walk(root))
        others = sorted(path for path in in_folders - set(files) if not globs.has_hidden_part(path.removeprefix(root)))
        if not files and not others:
            raise MissingFileError(f"No file matches {self}.")
        if files and others:
            log.warning("%s matches files and folders. The folders are left out, with %s", self, some(others))
        return list(dict.fromkeys(files)) or others

    # Reading

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """Open the file at its start, however often this is called."""
        try:
            if self.store:
                file = self.store.open_input_file(self.path)
            elif self.local and self.local.is_file():
                file = self.local.open("rb")
            else:
                file = io.BytesIO(self._content)
            with file:
                yield file
        except OSError as error:
            kind = MissingFileError if isinstance(error, FileNotFoundError) else ReadError
            raise kind(f"Cannot read {self}: {cause_of(error)}.") from None

    @cached_property
    def _content(self) -> bytes:
        """A download or a pipe can be read only once."""
        if self.local:
            return self.local.read_bytes()
        import smart_open  # slow to import, and a served model has no pin for it

        with smart_open.open(self.path, "rb", compression="disable") as file:
            return file.read()

    def read(self) -> bytes:
        with self.open() as file:
            return file.read()

    def read_json(self) -> Any:
        return json.loads(self.read())

    @contextmanager
    def on_disk(self) -> Iterator[Path]:
        """Give a path on this machine. A bucket's file or folder is copied here for the length of the block."""
        if self.on_the_web:
            raise JobError(f"{self} is a web address. Download it, and give its path.")
        if self.local:
            yield self.local
            return
        with tempfile.TemporaryDirectory(prefix="ical-") as scratch:
            copy = Path(scratch, posixpath.basename(self.path.rstrip("/")))
            files = self.files()
            for name, file in ({"": self} if files is None else files).items():
                (copy / name).parent.mkdir(parents=True, exist_ok=True)
                with file.open() as source, (copy / name).open("wb") as target:
                    shutil.copyfileobj(source, target, 2**24)
            try:
                yield copy
            except JobError as error:
                raise JobError(str(error).replace(str(copy), str(self).rstrip("/"))) from None

    # Writing

    def write(self, content: bytes) -> None:
        """Write the file, and make its folder if need be."""
        with self._writing():
            if self.local:
                _write_and_rename(self.local, content)
            else:
                # A store shows an object once its stream is closed, which Ctrl-C in this thread would do too early.
                with ThreadPoolExecutor(1) as thread:
                    thread.submit(self._upload, content).result()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            failure = f"Cannot write {self}: {cause_of(error)}."
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise DiskFullError(f"{failure} Make room, and repeat the command: what was saved is whole.") from None
            raise StorageError(failure) from error

    def _upload(self, content: bytes) -> None:
        with self.filesystem.open_output_stream(self.path, compression=None) as file:
            file.write(content)

    def write_json(self, value: object) -> None:
        self.write(json_bytes(value))

    def make_folder(self) -> None:
        """Make the folder, on a disk. A bucket needs none."""
        if self.local:
            with self._writing():
                self.local.mkdir(parents=True, exist_ok=True)

    def write_all(self, files: Mapping[str, bytes]) -> None:
        """Write files by their paths below this folder."""
        for path, content in files.items():
            (self / path).write(content)

    def remove(self) -> None:
        """Delete the file, if it is there."""
        self._delete(self.filesystem.delete_file)

    def remove_all(self) -> None:
        """Delete the folder. One that is read-only is left, so that its run can still be printed."""
        if self.local is None or can_write(self.local):
            self._delete(self.filesystem.delete_dir)

    def remove_staged(self) -> None:
        """Delete what a process that was killed was writing, in this folder or below."""
        if self.local:
            for file in self.local.rglob(f".*{_STAGED}"):
                file.unlink(missing_ok=True)

    def _delete(self, delete: Callable[[str], None]) -> None:
        try:
            delete(self.path)
        except OSError as error:
            # Storage that is read-only refuses to delete even what it does not have.
            if not isinstance(error, FileNotFoundError) and self.exists():
                raise StorageError(f"Cannot delete {self}: {str(error).rstrip('.')}.") from error


def locate(uri: str | os.PathLike[str]) -> Location:
    """Return the location of a path, a web address, or a URI that pyarrow knows."""
    uri = os.fspath(uri)
    remember_secrets(uri)
    if uri.startswith(_WEB):
        return Location(uri)
    if "://" not in uri or uri.startswith("file://"):
        path = unquote(uri.removeprefix("file://").removeprefix("localhost")) if "://" in uri else uri
        return Location(os.path.normpath(expand_home(path)))
    try:
        if uri.startswith(buckets.SCHEMES):
            store, path, uri = buckets.open_key(uri)
        else:
            store, path = fs.FileSystem.from_uri(uri)
    except (pa.ArrowException, OSError, ValueError, ImportError) as error:
        advice = " In a URI, write ? as %3F, [ as %5B and ] as %5D." if set(uri) & set("?[]") else ""
        raise JobError(f"Cannot open {scrub_uri(uri)}: {str(error).rstrip('.')}.{advice}") from None
    return Location(path, store, uri.partition("://")[0] + "://", uri)


def json_bytes(value: object) -> bytes:
    return json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False).encode() + b"\n"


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


def cause_of(error: OSError) -> str:
    """Return the error in one line, without secrets or a full stop."""
    message = buckets.plain_message(error.strerror or str(error))
    return scrub(message).strip().partition("\n")[0][:MOST_CHARACTERS_OF_A_CAUSE].rstrip(".")
