"""Where data lies: a file, a folder or a glob, on this machine or behind a URI."""

import glob
import io
import logging
import os
import posixpath
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import BinaryIO
from urllib.parse import unquote, urlsplit

import pyarrow as pa
import smart_open
from pyarrow import fs

from ical_ray.credentials import scrub, scrub_uri
from ical_ray.errors import JobError, some

_WEB = ("http://", "https://")
_BEFORE_A_GLOB = re.compile(r"(?:[^*?[]*/)?(?=[^/]*[*?[])")
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Location:
    path: str  # as `store` spells it. Without a store, a path on this machine or a web address.
    store: fs.FileSystem | None = field(default=None, compare=False)
    scheme: str = ""  # the store's, as in `s3://`

    def __str__(self) -> str:
        return os.fsencode(scrub_uri(self.scheme + self.path)).decode(errors="replace")

    @property
    def on_the_web(self) -> bool:
        return self.path.startswith(_WEB)

    @property
    def local(self) -> Path | None:
        return None if self.store or self.on_the_web else Path(self.path)

    @property
    def name(self) -> str:
        return posixpath.basename(urlsplit(self.path).path if self.on_the_web else self.path)

    @property
    def parent(self) -> "Location":
        return self._at(posixpath.dirname(os.path.abspath(self.path) if self.local else self.path))  # noqa: PTH100

    def exists(self) -> bool:
        return self._kind() != fs.FileType.NotFound

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """From the start, however often it is called."""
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
            raise JobError(f"Cannot read {self}: {_cause(error)}.") from None

    @cached_property
    def _content(self) -> bytes:
        """A download or a pipe can be read only once."""
        with smart_open.open(self.path, "rb", compression="disable") as file:
            return file.read()

    def read(self) -> bytes:
        with self.open() as file:
            return file.read()

    @contextmanager
    def on_disk(self) -> Iterator[Path]:
        """For a reader that needs a path: a file or folder of a store is copied here for the length of the block."""
        if self.on_the_web:
            raise JobError(f"{self} is a web address. Download it, and give its path.")
        if self.local:
            yield self.local
            return
        with tempfile.TemporaryDirectory(prefix="ical-") as scratch:
            copy, files = Path(scratch, posixpath.basename(self.path.rstrip("/"))), self.files()
            for name, file in ({"": self} if files is None else files).items():
                (copy / name).parent.mkdir(parents=True, exist_ok=True)
                with file.open() as theirs, (copy / name).open("wb") as ours:
                    shutil.copyfileobj(theirs, ours, 2**24)
            try:
                yield copy
            except JobError as error:
                raise JobError(str(error).replace(str(copy), str(self).rstrip("/"))) from None

    def below(self, name: str) -> "Location":
        return self._at(posixpath.join(self.path, name) if name else self.path)

    def beside(self, name: str) -> "Location":
        """The file that a cell of this table names. A table may not send us to the web."""
        if name.startswith(_WEB) or self.on_the_web:
            raise JobError("Images are not fetched from web addresses. Download them, and give their paths.")
        if "://" in name:
            return locate(name)
        folder = posixpath.dirname(self.path)
        if self.local and os.path.exists(own := posixpath.join(folder, name)):  # noqa: PTH110
            return Location(own)
        return self._at(posixpath.normpath(posixpath.join(folder, name.replace("\\", "/"))))

    def files(self) -> dict[str, "Location"] | None:
        """What a folder or a glob holds, by the path below it and without hidden files. None for one file."""
        if self.on_the_web or (kind := self._kind()) == fs.FileType.File:
            return None
        if kind == fs.FileType.Directory:
            root, paths = self.path.rstrip("/") + "/", list(self._walk(self.path))
        elif match := _BEFORE_A_GLOB.match(self.path):
            root, paths = match[0], self._matches(match[0])
            if not paths:
                raise JobError(f"No file matches {self}.")
        else:
            raise JobError(f"Cannot read {self}: there is no such file or folder.")
        named = {path.removeprefix(root): self._at(path) for path in sorted(paths)}
        return {name: file for name, file in named.items() if not _has_hidden_part(name)}

    def _at(self, path: str) -> "Location":
        return Location(path, self.store, self.scheme)

    def _kind(self) -> fs.FileType:
        if self.local:
            is_there = fs.FileType.File if os.path.exists(self.path) else fs.FileType.NotFound  # noqa: PTH110
            return fs.FileType.Directory if os.path.isdir(self.path) else is_there  # noqa: PTH112
        return self._ask(self.path).type

    def _ask(self, what: str | fs.FileSelector) -> fs.FileInfo:
        assert self.store
        try:
            return self.store.get_file_info(what)
        except OSError as error:
            raise JobError(f"Cannot read {self}: {_cause(error)}. Check the location and your access.") from None

    def _walk(self, folder: str) -> Iterator[str]:
        if self.store:
            found = self._ask(fs.FileSelector(folder.rstrip("/"), allow_not_found=True, recursive=True))
            yield from (entry.path for entry in found if entry.is_file)
            return
        for place, folders, names in os.walk(folder, onerror=_refuse_folder, followlinks=True):
            here = Path(place).resolve()  # a link that leads back up would never end
            folders[:] = [n for n in folders if not _is_hidden(n) and not here.is_relative_to((here / n).resolve())]
            yield from (posixpath.join(place, name) for name in names)

    def _matches(self, root: str) -> list[str]:
        """The files that this glob matches. If it matches only folders, their files."""
        if self.local:
            found = glob.glob(self.path, recursive=True)  # noqa: PTH207
            files = [path for path in found if Path(path).is_file()]
            in_folders = {file for path in found if Path(path).is_dir() for file in self._walk(path)}
        else:
            pattern = self.path.removeprefix(root).rstrip("/").split("/")
            parts = {path: path.removeprefix(root).split("/") for path in self._walk(root)}
            files = [path for path, own in parts.items() if _is_match(own, pattern)]
            in_folders = {path for path, own in parts.items() if _is_match(own, [*pattern, "*", "**"])}
        passed_over = sorted(path for path in in_folders.difference(files) if not _has_hidden_part(path, root))
        if files and passed_over:
            log.warning("%s matches files and folders. The folders are left out, with %s", self, some(passed_over))
        return list(dict.fromkeys(files)) or passed_over


def locate(uri: str | os.PathLike[str]) -> Location:
    if (uri := os.fspath(uri)).startswith(_WEB):
        return Location(uri)
    if "://" not in uri or uri.startswith("file://"):
        path = unquote(uri.removeprefix("file://").removeprefix("localhost")) if "://" in uri else uri
        return Location(os.path.normpath(Path(path).expanduser()))
    try:
        store, path = fs.FileSystem.from_uri(uri)
    except (pa.ArrowException, OSError, ImportError) as error:
        raise JobError(f"Cannot open {uri}: {error}") from None
    return Location(path, store, uri.partition("://")[0] + "://")


def _is_match(parts: list[str], pattern: list[str]) -> bool:
    """Whether a path's parts match a glob's, in which `**` stands for any number of them."""
    if not pattern:
        return not parts
    if pattern[0] == "**":
        return any(_is_match(parts[skipped:], pattern[1:]) for skipped in range(len(parts) + 1))
    return bool(parts) and fnmatchcase(parts[0], pattern[0]) and _is_match(parts[1:], pattern[1:])


def _has_hidden_part(path: str, below: str = "") -> bool:
    return any(map(_is_hidden, path.removeprefix(below).split("/")))


def _is_hidden(name: str) -> bool:
    """The others are what macOS adds to an archive, Excel beside an open workbook, and Synology for thumbnails."""
    return name.startswith((".", "__MACOSX", "~$", "@eaDir"))


def _refuse_folder(error: OSError) -> None:
    raise JobError(f"Cannot read {error.filename}: {error.strerror}.")


def _cause(error: OSError) -> str:
    return error.strerror or scrub(str(error)).strip().partition("\n")[0][:200]
