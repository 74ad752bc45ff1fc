"""What the files in a folder mean: tables that are splits or shards, or images in folders named for their classes."""

import logging
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from ical_ray.data.images import SUFFIXES
from ical_ray.data.locations import Location
from ical_ray.data.tables import READERS, suffix_of
from ical_ray.errors import some

Files = Mapping[str, Location]  # by their paths below the folder
SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
log = logging.getLogger(__name__)


def split_named(path: str) -> str | None:
    """`train.csv`, `bank_train.csv`, `train-00001-of-00004.parquet` and `train/part-1.csv` are all training rows."""
    for part in reversed(path.lower().split("/")):
        if len(splits := {SPLIT_NAMES[word] for word in re.findall(r"[^\W\d_]+", part) if word in SPLIT_NAMES}) == 1:
            return splits.pop()
    return None


def images_in(files: Files) -> dict[str, Location]:
    return {path: file for path, file in files.items() if path.lower().endswith(SUFFIXES)}


def tables_in(files: Files) -> dict[str, Location]:
    """A `.json` file beside tables is as a rule about them, unless it is named for a split."""
    tables = {path: file for path, file in files.items() if suffix_of(path) in READERS}
    return {path: file for path, file in tables.items() if suffix_of(path) != ".json" or split_named(file.name)} or (
        {} if images_in(files) else tables
    )


def tables_by_split(tables: Files) -> dict[str, list[Location]]:
    splits = defaultdict[str | None, list[Location]](list)
    for path, file in tables.items():
        splits[split_named(path)].append(file)
    if (unnamed := splits.pop(None, [])) and "train" in splits:
        names = some([file.name for file in unnamed])
        log.warning("Left out, as other tables there are named train, val or test and these are not: %s", names)
    return ({"train": unnamed} if unnamed else {}) | {split: own for split, own in splits.items() if split}


def class_folders(images: Files, unwrap: bool) -> dict[str, list[tuple[str | None, Location]]]:
    """By split, each image with the folder that names its class. `unwrap` looks inside a folder that is alone."""
    paths = {tuple(path.split("/")): file for path, file in images.items()}
    while len({parts[0] for parts in paths}) == 1 and all(len(parts) > 2 for parts in paths):
        if not (unwrap or all(parts[1].lower() in SPLIT_NAMES for parts in paths)) or _has_splits(list(paths)):
            break
        paths = {parts[1:]: file for parts, file in paths.items()}
    if not _has_splits(list(paths)):
        paths = {("train", *parts): file for parts, file in paths.items()}
    splits, others = defaultdict(list), list[str]()
    for (top, *below), file in paths.items():
        if below and top.lower() in SPLIT_NAMES:
            splits[SPLIT_NAMES[top.lower()]].append((below[0] if below[1:] else None, file))
        else:
            others.append("/".join([top, *below]))
    if others:
        log.warning("Left out, as they are in no train, val or test folder: %s", some(others))
    return dict(splits)


def _has_splits(paths: Sequence[tuple[str, ...]]) -> bool:
    """`train` may also be a class, beside `car` and `bus`. Its images then lie directly in it."""
    return any(parts[0].lower() in SPLIT_NAMES and len(parts) > 2 for parts in paths) and (
        sum(len(parts) == 2 for parts in paths if parts[0].lower() not in SPLIT_NAMES)
        < sum(len(parts) > 2 for parts in paths if parts[0].lower() in SPLIT_NAMES)
    )


def holds_class_folders(files: Files) -> bool:
    """Rather than tables that list the images. A stray table does not outweigh two classes."""
    if not (images := images_in(files)) or not (tables := tables_in(files)):
        return bool(images)
    folders = {tuple(path.split("/")[:-1]) for path in images}
    below_splits = {parts[1:] if parts and parts[0].lower() in SPLIT_NAMES else parts for parts in folders}
    lie_among_images = all("/" in path and tuple(path.split("/")[:-1]) in folders for path in tables)
    return len({parts[0] for parts in below_splits if parts}) > 1 or (lie_among_images and below_splits != {()})


def holds_annotations(files: Files) -> bool:
    """Whether it is laid out as PASCAL VOC is. A stray XML file describes no image."""
    notes = [path.lower().split("/") for path in files if path.lower().endswith(".xml")]
    stems = {file.name.lower().rpartition(".")[0] for file in images_in(files).values()}
    described = ({"annotations", "labels"} & {*parts} or parts[-1].removesuffix(".xml") in stems for parts in notes)
    return any(described) or (not tables_in(files) and any("/JPEGImages/" in f"/{path}" for path in files))
