"""Finds an image by the name that a table or an annotation gives it: a path, a file's name, or an id."""

from collections import defaultdict
from typing import Any

from ical_ray.data.readers.layouts import SPLIT_NAMES, Files, images_in, split_from_name
from ical_ray.errors import JobError, some
from ical_ray.io.paths import Location, locate

IMAGE_ROOT_ADVICE = "If the images lie in another folder, set data.image_root."


class ImageRoot:
    """An index of the images below a folder."""

    def __init__(self, folder: Location, files: Files) -> None:
        self.folder = folder
        self.images = images_in(files)
        self.subfolder_names = {name for path in self.images for name in path.split("/")[:-1]}
        # `a/b.jpg` is found as `a/b.jpg`, `a/b`, `b.jpg` and `b`.
        self.paths_by_ending: dict[str, list[str]] = defaultdict(list)
        for path in self.images:
            parts = path.split("/")
            for start in range(len(parts)):
                ending = "/".join(parts[start:])
                self.paths_by_ending[ending].append(path)
                self.paths_by_ending[ending.rpartition(".")[0]].append(path)

    @classmethod
    def from_uri(cls, uri: str) -> "ImageRoot":
        """Index the folder that `data.image_root` names."""
        folder = locate(uri)
        root = cls(folder, folder.files() or {})
        if not root.images:
            raise JobError(f"data.image_root: {folder} is not a folder of images.")
        return root

    def matches(self, cell: Any) -> list[str]:
        """Return the paths that a cell could mean. One that it spells out from the root wins over deeper ones."""
        parts = _image_name(cell).split("/")
        # Drop the folders above the root, here or on another machine.
        while len(parts) > 1 and parts[0] not in self.subfolder_names:
            parts.pop(0)
        name = "/".join(parts)
        paths = self.paths_by_ending.get(name, [])
        exact = [path for path in paths if path == name]
        exact_but_for_suffix = [path for path in paths if path.rpartition(".")[0] == name]
        return exact or exact_but_for_suffix or paths

    def find_path(self, cell: Any, source: Location) -> str | None:
        """Return the one path that a cell of the file `source` means. Of several, that in the file's split wins."""
        paths = self.matches(cell)
        split = split_from_name(source.name) or SPLIT_NAMES.get(source.parent.name.lower())
        if len(paths) > 1 and split:
            paths = [path for path in paths if split_from_name(path) == split] or paths
        if len(paths) > 1:
            raise JobError(
                f"{source}: {_image_name(cell)!r} could be {some(paths)}, in {self.folder}. "
                "Set data.image_root to the folder that is meant, or give whole paths."
            )
        return paths[0] if paths else None

    def resolve(self, cell: Any, source: Location) -> Any:
        """Return the file that a cell names. A cell with bytes, nothing, or an absolute path to elsewhere stays so."""
        path = self.find_path(cell, source)
        if path:
            return self.images[path]
        name = _image_name(cell)
        if not name or name.startswith("/") or "://" in name:
            return cell
        return self.folder / name


def _image_name(cell: Any) -> str:
    """Return the path or id in a cell, with forward slashes. It is empty for a cell that holds neither."""
    if isinstance(cell, dict) and not cell.get("bytes"):
        cell = cell.get("path")
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    if type(cell) not in (str, int) or "\0" in str(cell):
        return ""
    return str(cell).strip().replace("\\", "/").removeprefix("./")
