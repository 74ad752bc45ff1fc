"""Finds an image by the name that a table or an annotation gives it: a path, a file's name, or an id."""

from collections import defaultdict
from typing import Any

from ical_ray.data.readers.layouts import SPLIT_NAMES, Files, images_in, split_named
from ical_ray.errors import JobError, some
from ical_ray.io.paths import Location, locate

ELSEWHERE = "If the images lie in another folder, set data.image_root."


class ImageRoot:
    def __init__(self, folder: Location, files: Files) -> None:
        self.folder, self.images = folder, images_in(files)
        self.folders = {folder for path in self.images for folder in path.split("/")[:-1]}
        self.paths: dict[str, list[str]] = defaultdict(list)  # by each ending of theirs, with and without the suffix
        for path in self.images:
            parts = path.split("/")
            for start in range(len(parts)):
                ending = "/".join(parts[start:])
                self.paths[ending].append(path)
                self.paths[ending.rpartition(".")[0]].append(path)

    @classmethod
    def at(cls, uri: str) -> "ImageRoot":
        folder = locate(uri)
        root = cls(folder, folder.files() or {})
        if not root.images:
            raise JobError(f"data.image_root: {folder} is not a folder of images.")
        return root

    def matches(self, cell: Any) -> list[str]:
        """The paths that a cell could mean. One that it spells out from the root wins over those further down."""
        parts = _name_in(cell).split("/")
        while len(parts) > 1 and parts[0] not in self.folders:  # those above the root, here or on another machine
            parts.pop(0)
        name = "/".join(parts)
        paths = self.paths.get(name, [])
        spelt_out = [path for path in paths if path == name]
        return spelt_out or [path for path in paths if path.rpartition(".")[0] == name] or paths

    def path_of(self, cell: Any, source: Location) -> str | None:
        """The one path that a cell of the file `source` means. Of several, that in the folder of its own split."""
        paths = self.matches(cell)
        split = split_named(source.name) or SPLIT_NAMES.get(source.parent.name.lower())
        if len(paths) > 1 and split:
            paths = [path for path in paths if split_named(path) == split] or paths
        if len(paths) > 1:
            raise JobError(
                f"{source}: {_name_in(cell)!r} could be {some(paths)}, in {self.folder}. "
                "Set data.image_root to the folder that is meant, or give whole paths."
            )
        return paths[0] if paths else None

    def find(self, cell: Any, source: Location) -> Any:
        """The file that a cell names. A cell that holds bytes, nothing, or an absolute path to elsewhere stays so."""
        name = _name_in(cell)
        if path := self.path_of(cell, source):
            return self.images[path]
        return cell if not name or name.startswith("/") or "://" in name else self.folder / name


def _name_in(cell: Any) -> str:
    if isinstance(cell, dict) and not cell.get("bytes"):
        cell = cell.get("path")
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    if type(cell) not in (str, int) or "\0" in str(cell):
        return ""
    return str(cell).strip().replace("\\", "/").removeprefix("./")
