"""Images or texts in folders that are named for their classes, and the folders that only look like that."""

import logging
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from ical_ray.data.readers.advice import setting
from ical_ray.data.readers.layouts import SPLIT_NAMES, Files, split_named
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
    """Rather than being listed by the tables. A stray table does not outweigh two classes."""
    if not files or not tables:
        return bool(files)
    folders = {tuple(path.split("/")[:-1]) for path in files}
    below_splits = {parts[1:] if parts and parts[0].lower() in SPLIT_NAMES else parts for parts in folders}
    lie_among_them = all("/" in path and tuple(path.split("/")[:-1]) in folders for path in tables)
    return len({parts[0] for parts in below_splits if parts}) > 1 or (lie_among_them and below_splits != {()})


def look_like_classes(files: Files) -> bool:
    """Whether they lie in two or more folders whose names say nothing of splits, packing or the kind of file."""
    folders = {path.split("/")[-2] for path in files if "/" in path}
    return sum(not (_STRUCTURAL.fullmatch(name) or split_named(name)) for name in folders) > 1


def class_folders(files: Files, unwrap: bool) -> dict[str, list[tuple[str | None, Location]]]:
    """By split, each file with the folder that names its class. `unwrap` looks inside a folder that is alone."""
    paths: _Paths = {tuple(path.split("/")): file for path, file in files.items()}
    while _is_wrapped(paths) and not _split_folders(paths):
        if not (_split_folders(inside := _inside(paths)) or unwrap):
            break
        paths = inside
    if not (tops := _split_folders(paths)):
        return {"train": _with_classes(paths)}
    if others := ["/".join(parts) for parts in paths if parts[0] not in tops]:
        log.warning("Left out, as they are in no train, val or test folder: %s", some(others))
    splits, trained = defaultdict[str, list](list), set[str]()
    for top, split in sorted(tops.items(), key=lambda item: item[1] != "train"):
        own = _inside({parts: file for parts, file in paths.items() if parts[0] == top})
        while _is_wrapped(own) and next(iter(own))[0] not in trained:  # as in `train/images/cat`
            own = _inside(own)
        trained |= {parts[0] for parts in own}
        splits[split] += _with_classes(own)
    return dict(splits)


def _is_wrapped(paths: _Paths) -> bool:
    return len({parts[0] for parts in paths}) == 1 and all(len(parts) > 2 for parts in paths)


def _inside(paths: _Paths) -> _Paths:
    return {parts[1:]: file for parts, file in paths.items()}


def _with_classes(paths: _Paths) -> list[tuple[str | None, Location]]:
    return [(parts[0] if parts[1:] else None, file) for parts, file in paths.items()]


def _split_folders(paths: _Paths) -> dict[str, str]:
    """Each one's split, or none if the top folders are classes: `train` and `toy_train` may be, beside `car`."""
    tops = {parts[0] for parts in paths if parts[1:]}
    named = {top: split for top in sorted(tops) if (split := split_named(top))}
    if len(set(named.values())) < 2:
        named = {top: split for top, split in named.items() if top.lower() in SPLIT_NAMES}
    elif len(named) == len(tops):
        return named
    in_classes = sum(len(parts) > 2 for parts in paths if parts[0] in named)
    return named if in_classes > sum(len(parts) == 2 for parts in paths if parts[0] not in named) else {}


def check_are_classes(location: Location, rows: Sequence[tuple[str | None, Location]]) -> None:
    """Refuse folders such as `images` and `masks`, or `batch_1` and `batch_2`, whose names are no labels."""
    below = defaultdict[str, set[str]](set)  # each class's files, by their paths below it and without suffixes
    for name, file in rows:
        if name:
            below[name].add(file.path.rpartition(f"/{name}/")[2].rpartition(".")[0])
    if len(below) < 2:
        return
    names = sorted(below)
    inner = [{path.partition("/")[0] for path in paths if "/" in path} for paths in below.values()]
    shared = sorted(name for name in set.intersection(*inner) if not split_named(name))
    are_copies = len(shared) > 1 and 2 * len(set.intersection(*below.values())) > max(map(len, below.values()))
    first = setting("data.path", str(location / names[0]))
    inside = f"If {some(shared)} are the classes, name one folder, as in {first}."
    if are_copies or all(map(_STRUCTURAL.fullmatch, names)):
        remedy = inside if shared else "Sort the files into a folder for each class, or list their labels in a table."
        raise JobError(
            f"The folders {some(names)} in {location} do not look like classes. {remedy} "
            f"If they are classes after all, set {setting('data.class_names', names)}."
        )
    if len(shared) > 1:
        log.warning("The classes are %s, though each has the same folders inside. %s", some(names), inside)
