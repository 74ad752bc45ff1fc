"""What the files in a folder mean: tables that are splits or shards, or images in folders named for their classes."""

import logging
import re
from collections import defaultdict
from collections.abc import Mapping

from ical_ray.data.images import SUFFIXES
from ical_ray.data.locations import Location
from ical_ray.data.tables import READERS, suffix_of
from ical_ray.errors import some

Files = Mapping[str, Location]  # by their paths below the folder
_Paths = Mapping[tuple[str, ...], Location]  # by the parts of those
SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
log = logging.getLogger(__name__)


def split_named(path: str) -> str | None:
    """`bank_train.csv`, `TrainSet.csv`, `train-00001-of-00004.parquet` and `train/part-1.csv` are all training rows."""
    for part in reversed(path.split("/")):
        if len(splits := {SPLIT_NAMES[word] for word in _words(part) if word in SPLIT_NAMES}) == 1:
            return splits.pop()
    return None


def _words(name: str) -> list[str]:
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return [word for own in words if (word := re.sub(r"(data)?(set)?$|^of$", "", own))]


def images_in(files: Files) -> dict[str, Location]:
    return {path: file for path, file in files.items() if path.lower().endswith(SUFFIXES)}


def tables_in(files: Files) -> dict[str, Location]:
    """A `.json` file beside tables is as a rule about them, unless it is named for a split or as they are."""
    tables = {path: file for path, file in files.items() if suffix_of(path) in READERS}
    stems = {path: re.sub(r"\d+|\..*", "", file.name) for path, file in tables.items()}
    shards = {stem for path, stem in stems.items() if suffix_of(path) != ".json"}
    chosen = {path: file for path, file in tables.items() if stems[path] in shards or split_named(file.name)}
    return chosen or ({} if images_in(files) else tables)


def tables_by_split(tables: Files) -> dict[str, list[Location]]:
    names = {path: split_named(path) for path in tables}
    if None in names.values() and "train" not in names.values():  # then `dev_team.csv` is a shard like `may.csv`
        names = {path: name if _is_only_a_split(path) else None for path, name in names.items()}
    splits = defaultdict[str | None, list[Location]](list)
    for path, file in tables.items():
        splits[names[path]].append(file)
    if (unnamed := splits.pop(None, [])) and "train" in splits:
        left_out = some([file.name for file in unnamed])
        log.warning("Left out, as other tables there are named train, val or test and these are not: %s", left_out)
    return ({"train": unnamed} if unnamed else {}) | {split: own for split, own in splits.items() if split}


def _is_only_a_split(path: str) -> bool:
    return any(" ".join(_words(part.partition(".")[0])) in SPLIT_NAMES for part in path.split("/"))


def class_folders(images: Files, unwrap: bool) -> dict[str, list[tuple[str | None, Location]]]:
    """By split, each image with the folder that names its class. `unwrap` looks inside a folder that is alone."""
    paths: _Paths = {tuple(path.split("/")): file for path, file in images.items()}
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


def holds_class_folders(files: Files) -> bool:
    """Rather than tables that list the images. A stray table does not outweigh two classes."""
    if not (images := images_in(files)) or not (tables := tables_in(files)):
        return bool(images)
    folders = {tuple(path.split("/")[:-1]) for path in images}
    below_splits = {parts[1:] if parts and parts[0].lower() in SPLIT_NAMES else parts for parts in folders}
    lie_among_images = all("/" in path and tuple(path.split("/")[:-1]) in folders for path in tables)
    return len({parts[0] for parts in below_splits if parts}) > 1 or (lie_among_images and below_splits != {()})


def holds_annotations(files: Files) -> bool:
    """Whether it is laid out as PASCAL VOC is. A few XML files among class folders are strays."""
    notes = [path.lower().split("/") for path in files if path.lower().endswith(".xml")]
    if any({"annotations", "labels"} & {*parts} for parts in notes):
        return True
    images, stems = images_in(files), {parts[-1].removesuffix(".xml") for parts in notes}
    described = sum(file.name.lower().rpartition(".")[0] in stems for file in images.values())
    if described and (2 * described > len(images) or len({path.rpartition("/")[0] for path in images}) == 1):
        return True
    return not tables_in(files) and any("/JPEGImages/" in f"/{path}" for path in files)
