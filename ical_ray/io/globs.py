"""Which files a folder or a glob holds. Paths are texts with `/` between their parts."""

import glob
import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from ical_ray.errors import ReadError

_FOLDER_BEFORE_A_WILDCARD = re.compile(r"(?:[^*?[]*/)?(?=[^/]*[*?[])")


def root_of(pattern: str) -> str | None:
    """Return the folder before a glob's first wildcard, with its slash. None if the text is no glob."""
    match = _FOLDER_BEFORE_A_WILDCARD.match(pattern)
    return match[0] if match else None


def walk_disk(folder: str) -> Iterator[str]:
    """Yield the files at any depth below a folder. Links are followed, and hidden folders are not entered."""
    for place, folders, names in os.walk(folder, onerror=_refuse_folder, followlinks=True):
        here = Path(place).resolve()
        visible = [name for name in folders if not _is_hidden(name)]
        # A link that leads back up would never end.
        folders[:] = [name for name in visible if not here.is_relative_to((here / name).resolve())]
        yield from (posixpath.join(place, name) for name in names)


def match_on_disk(pattern: str) -> tuple[list[str], set[str]]:
    """Return the files that a glob matches, and the files in the folders that it matches."""
    found = glob.glob(pattern, recursive=True)  # noqa: PTH207
    files = [path for path in found if Path(path).is_file()]
    in_folders = {file for path in found if Path(path).is_dir() for file in walk_disk(path)}
    return files, in_folders


def match_among(pattern: str, root: str, paths: Iterable[str]) -> tuple[list[str], set[str]]:
    """As `match_on_disk`, among the paths that a bucket holds below the glob's `root`."""
    wanted = pattern.removeprefix(root).rstrip("/").split("/")
    parts_of = {path: path.removeprefix(root).split("/") for path in paths}
    files = [path for path, parts in parts_of.items() if _is_match(parts, wanted)]
    in_folders = {path for path, parts in parts_of.items() if _is_match(parts, [*wanted, "*", "**"])}
    return files, in_folders


def would_hold(pattern: str, path: str) -> bool:
    """Whether a file at this path is the one that `pattern` names, or would be among those of its folder or glob."""
    folder = pattern.rstrip("/")
    return f"{path}/".startswith(f"{folder}/") or _is_match(path.split("/"), [*folder.split("/"), "**"])


def has_hidden_part(path: str) -> bool:
    return any(map(_is_hidden, path.split("/")))


def _is_match(parts: list[str], pattern: list[str]) -> bool:
    """Whether a path's parts match a glob's, in which `**` stands for any number of them."""
    if not pattern:
        return not parts
    if pattern[0] == "**":
        return any(_is_match(parts[skipped:], pattern[1:]) for skipped in range(len(parts) + 1))
    return bool(parts) and fnmatchcase(parts[0], pattern[0]) and _is_match(parts[1:], pattern[1:])


def _is_hidden(name: str) -> bool:
    """The others are what macOS adds to an archive, Excel beside an open workbook, and Synology for thumbnails."""
    return name.startswith((".", "__MACOSX", "~$", "@eaDir"))


def _refuse_folder(error: OSError) -> None:
    raise ReadError(f"Cannot read {error.filename}: {error.strerror}.")
