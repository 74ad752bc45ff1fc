"""An output that appears whole or not at all, however long it takes to write."""

import secrets
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import IO

from ical_ray.environment import check_lasts
from ical_ray.errors import JobError
from ical_ray.io import globs
from ical_ray.io.paths import Location


def check_target(target: Location) -> None:
    """Refuse a place that cannot hold an output."""
    if target.on_the_web:
        raise JobError(f"--output: {target} is a web address. Name a file.")
    if target.local and target.local.is_dir():
        raise JobError(f"--output: {target} is a folder. Name a file.")
    if target.local:
        check_lasts("--output", str(target.local.absolute()))


def would_change(target: Location, source: Location) -> bool:
    """Whether writing `target` would replace, or add to, what a file, a folder or a glob holds."""
    if not (target.local and source.local):
        return target.scheme == source.scheme and globs.would_hold(source.path, target.path)
    written = target.local.resolve()
    if globs.would_hold(str(source.local.resolve()), str(written)):
        return True
    # A folder or a glob may reach the file through a link.
    may_be_linked = written.exists() and (source.local.is_dir() or (globs.root_of(source.path) and not source.exists()))
    files = source.files() if may_be_linked else None
    return any(Path(file.path).resolve() == written for file in (files or {}).values())


@contextmanager
def whole_file(target: Location) -> Iterator[IO[bytes]]:
    """Open a file for writing. Its content reaches `target` only if the block ends without an error."""
    check_target(target)
    store = target.store
    path = Path(target.path)
    if store:
        writing = spooled(lambda: store.open_output_stream(target.path, compression=None))
    elif path.exists() and not path.is_file():  # a pipe or a device must not be replaced
        writing = spooled(lambda: path.open("wb"))
    else:
        writing = _write_then_rename(path.resolve())
    try:
        with writing as file:
            yield file
    except OSError as error:
        raise JobError(f"--output: cannot write {target}: {error.strerror or error}.") from None


@contextmanager
def spooled(open_stream: Callable[[], AbstractContextManager[IO[bytes]]]) -> Iterator[IO[bytes]]:
    """Collect the output in a temporary file and copy it to the stream at the end, as a stream takes nothing back."""
    with tempfile.TemporaryFile() as file:
        yield file
        file.seek(0)
        with open_stream() as stream:
            shutil.copyfileobj(file, stream)


@contextmanager
def _write_then_rename(path: Path) -> Iterator[IO[bytes]]:
    path.parent.mkdir(parents=True, exist_ok=True)
    staged = path.with_name(f".{path.name[:50]}.{secrets.token_hex(4)}")
    try:
        with staged.open("wb") as file:
            if path.exists():
                shutil.copymode(path, staged)
            yield file
        staged.replace(path)
    finally:
        staged.unlink(missing_ok=True)
