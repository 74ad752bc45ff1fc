"""Images or texts in folders that are named for their classes, and the folders that only look like that."""

import logging
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from ical_ray.data.readers.advice import format_setting
from ical_ray.data.readers.layouts import SPLIT_NAMES, Files, split_from_name
from ical_ray.errors import JobError, some
from ical_ray.io.paths import Location

_Paths = Mapping[tuple[str, ...], Location]  # by the parts of their paths below the folder
# Folders that say what their files are, or how they were packed.
_STRUCTURAL = re.compile(
    r"(?i)(jpeg)?(images|imgs?)|masks?|segmentations?|annotations|labels|thumb(nail)?s|originals?|resized"
    r"|(batch|shard|chunk|(.*_)?(images?|imgs?)([ _-]?part)?)[ _-]?\d+"
)
log = logging.getLogger(__name__)


def lie_in_class_folders(files: Files, tables: Files) -> bool:
    """Return whether the files' folders label them, and not the tables. A stray table does not outweigh two classes."""
    if not files or not tables:
        return bool(files)
    folders = {tuple(path.split("/")[:-1]) for path in files}
    below_splits = {parts[1:] if parts and parts[0].lower() in SPLIT_NAMES else parts for parts in folders}
    classes = {parts[0] for parts in below_splits if parts}
    tables_lie_among_files = all("/" in path and tuple(path.split("/")[:-1]) in folders for path in tables)
    return len(classes) > 1 or (len(classes) == 1 and tables_lie_among_files)


def look_like_classes(files: Files) -> bool:
    """Return whether the files lie in several folders whose names say nothing of splits, packing or kinds of file."""
    folders = {path.split("/")[-2] for path in files if "/" in path}
    classes = [name for name in folders if not (_STRUCTURAL.fullmatch(name) or split_from_name(name))]
    return len(classes) > 1


def group_by_split_and_class(files: Files, unwrap: bool) -> dict[str, list[tuple[str | None, Location]]]:
    """Return, by split, each file with the folder that names its class.

    A lone top folder is entered if it holds split folders, or with `unwrap` in any case.
    """
    paths: _Paths = {tuple(path.split("/")): file for path, file in files.items()}
    while _has_lone_top_folder(paths) and not _split_folders(paths):
        inside = _strip_top_folder(paths)
        if not (unwrap or _split_folders(inside)):
            break
        paths = inside

    split_by_folder = _split_folders(paths)
    if not split_by_folder:
        return {"train": _pair_with_classes(paths)}
    outside = ["/".join(parts) for parts in paths if parts[0] not in split_by_folder]
    if outside:
        log.warning("Left out, as they are in no train, val or test folder: %s", some(outside))

    splits = defaultdict[str, list](list)
    seen_classes: set[str] = set()
    # Training folders come first, so that a test folder with a single class is not mistaken for a wrapper.
    for folder, split in sorted(split_by_folder.items(), key=lambda item: item[1] != "train"):
        inside = _strip_top_folder({parts: file for parts, file in paths.items() if parts[0] == folder})
        while _has_lone_top_folder(inside) and next(iter(inside))[0] not in seen_classes:  # as in `train/images/cat`
            inside = _strip_top_folder(inside)
        seen_classes |= {parts[0] for parts in inside}
        splits[split] += _pair_with_classes(inside)
    return dict(splits)


def _has_lone_top_folder(paths: _Paths) -> bool:
    """Return whether all files lie in subfolders of one folder."""
    return len({parts[0] for parts in paths}) == 1 and all(len(parts) > 2 for parts in paths)


def _strip_top_folder(paths: _Paths) -> _Paths:
    return {parts[1:]: file for parts, file in paths.items()}


def _pair_with_classes(paths: _Paths) -> list[tuple[str | None, Location]]:
    return [(parts[0] if len(parts) > 1 else None, file) for parts, file in paths.items()]


def _split_folders(paths: _Paths) -> dict[str, str]:
    """Return the split of each top folder that names one.

    The result is empty if the top folders are classes, as `train` and `toy_train` may be beside `car`.
    """
    top_folders = {parts[0] for parts in paths if len(parts) > 1}
    split_by_folder = {}
    for folder in sorted(top_folders):
        split = split_from_name(folder)
        if split:
            split_by_folder[folder] = split
    if len(set(split_by_folder.values())) < 2:  # then only an exact name counts
        split_by_folder = {folder: split for folder, split in split_by_folder.items() if folder.lower() in SPLIT_NAMES}
    elif len(split_by_folder) == len(top_folders):
        return split_by_folder
    files_in_splits = sum(len(parts) > 2 for parts in paths if parts[0] in split_by_folder)
    files_in_top_classes = sum(len(parts) == 2 for parts in paths if parts[0] not in split_by_folder)
    return split_by_folder if files_in_splits > files_in_top_classes else {}


def check_are_classes(location: Location, rows: Sequence[tuple[str | None, Location]]) -> None:
    """Refuse folders such as `images` and `masks`, or `batch_1` and `batch_2`, whose names are no labels."""
    stems_by_class = defaultdict[str, set[str]](set)  # each class's files, by their paths below it and without suffixes
    for name, file in rows:
        if name:
            path_below_class = file.path.rpartition(f"/{name}/")[2]
            stems_by_class[name].add(path_below_class.rpartition(".")[0])
    if len(stems_by_class) < 2:
        return
    names = sorted(stems_by_class)
    subfolders = [{stem.partition("/")[0] for stem in stems if "/" in stem} for stems in stems_by_class.values()]
    shared_subfolders = sorted(name for name in set.intersection(*subfolders) if not split_from_name(name))
    shared_stems = set.intersection(*stems_by_class.values())
    largest_class = max(len(stems) for stems in stems_by_class.values())
    are_copies = len(shared_subfolders) > 1 and 2 * len(shared_stems) > largest_class

    example = format_setting("data.path", str(location / names[0]))
    if shared_subfolders:
        remedy = f"If {some(shared_subfolders)} are the classes, name one folder, as in {example}."
    else:
        remedy = "Sort the files into a folder for each class, or list their labels in a table."
    if are_copies or all(_STRUCTURAL.fullmatch(name) for name in names):
        raise JobError(
            f"The folders {some(names)} in {location} do not look like classes. {remedy} "
            f"If they are classes after all, set {format_setting('data.class_names', names)}."
        )
    if len(shared_subfolders) > 1:
        log.warning("The classes are %s, though each has the same folders inside. %s", some(names), remedy)
