"""What names in a folder mean: splits, Hive's partitions, and layouts that have readers of their own."""

import logging
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from urllib.parse import unquote

from ical_ray.data.image.images import SUFFIXES
from ical_ray.errors import some
from ical_ray.io.paths import Location
from ical_ray.io.tables import ARROW_SUFFIXES, READERS, suffix_of

Files = Mapping[str, Location]  # by their paths below the folder
SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
SPLIT_WORDS = SPLIT_NAMES | {"eval": "val", "evaluation": "val", "holdout": "test"}  # in a column
HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
log = logging.getLogger(__name__)


def split_from_name(path: str) -> str | None:
    """Return the split that a path names, going by its innermost part that names exactly one.

    `bank_train.csv`, `TrainSet.csv`, `train-00001-of-00004.parquet` and `train/part-1.csv` are all training rows.
    """
    for part in reversed(path.split("/")):
        splits = {SPLIT_NAMES[word] for word in _words(part) if word in SPLIT_NAMES}
        if len(splits) == 1:
            return splits.pop()
    return None


def _words(name: str) -> list[str]:
    """Return a name's words in lower case, without `of` and without the endings `data` and `set`."""
    camel_case_split = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    words = re.findall(r"[^\W\d_]+", camel_case_split.lower())
    stems = (re.sub(r"(data)?(set)?$|^of$", "", word) for word in words)
    return [stem for stem in stems if stem]


def images_in(files: Files) -> dict[str, Location]:
    return {path: file for path, file in files.items() if path.lower().endswith(SUFFIXES)}


def tables_in(files: Files) -> dict[str, Location]:
    """Return the files that are tables, going by their names.

    A `.json` file beside tables or images is as a rule metadata, unless it is named for a split or as the tables are.
    """
    suffixes = READERS.keys() - set(ARROW_SUFFIXES)  # Arrow files beside other tables are as a rule their copies
    tables = {path: file for path, file in files.items() if suffix_of(path) in suffixes}
    stems = {path: re.sub(r"\d+|\..*", "", file.name) for path, file in tables.items()}  # without shard numbers
    non_json_stems = {stem for path, stem in stems.items() if suffix_of(path) != ".json"}
    chosen = {
        path: file for path, file in tables.items() if stems[path] in non_json_stems or split_from_name(file.name)
    }
    if chosen or images_in(files):
        return chosen
    return tables


def tables_by_split(tables: Files, ignored_partitions: Container[str] = ()) -> dict[str, dict[str, Location]]:
    """Group tables by the splits that their paths name. The others are for training, unless some are named so."""
    split_by_path = {path: split_from_name(_without_partitions(path, ignored_partitions)) for path in tables}
    if None in split_by_path.values() and "train" not in split_by_path.values():
        # Then `dev_team.csv` is a shard like `may.csv`.
        split_by_path = {path: split if _is_only_a_split(path) else None for path, split in split_by_path.items()}
    named = defaultdict[str, dict[str, Location]](dict)
    unnamed = {}
    for path, file in tables.items():
        split = split_by_path[path]
        if split:
            named[split][path] = file
        else:
            unnamed[path] = file
    if not unnamed:
        return dict(named)
    if "train" in named:
        left_out = some(list(unnamed))
        log.warning("Left out, as other tables there are named train, val or test and these are not: %s", left_out)
    return {"train": unnamed, **named}  # named training tables replace the unnamed ones


def _is_only_a_split(path: str) -> bool:
    """Return whether a part of the path is a split's name with no other word."""
    stems = (part.partition(".")[0] for part in path.split("/"))
    return any(" ".join(_words(stem)) in SPLIT_NAMES for stem in stems)


def partitions_of(path: str) -> dict[str, str | None]:
    """Return the columns that Hive's folders give a file, as `day=2026-03-01/part-0.parquet` gives `day`."""
    partitions = {}
    for folder in path.split("/")[:-1]:
        key, equals, value = folder.partition("=")
        if key and equals:
            partitions[unquote(key)] = None if value == HIVE_NULL else unquote(value)
    return partitions


def _without_partitions(path: str, keys: Container[str]) -> str:
    kept = [part for part in path.split("/") if "=" not in part or unquote(part.partition("=")[0]) not in keys]
    return "/".join(kept)


def are_named_alike(paths: Iterable[str]) -> bool:
    """Return whether the paths differ only in numbers, partitions and suffixes, so that they cannot name classes."""
    names = {re.sub(r"[^/=]+=[^/]*/|[0-9a-f]{4,}|\d+|\.[^/]*$", "", path) for path in paths}
    return len(names) < 2


def holds_annotations(files: Files) -> bool:
    """Return whether a folder is laid out as PASCAL VOC is. A few XML files among class folders are strays."""
    xml_paths = [path.lower().split("/") for path in files if path.lower().endswith(".xml")]
    if any("annotations" in parts or "labels" in parts for parts in xml_paths):
        return True
    images = images_in(files)
    xml_stems = {parts[-1].removesuffix(".xml") for parts in xml_paths}
    annotated = sum(file.name.lower().rpartition(".")[0] in xml_stems for file in images.values())
    image_folders = {path.rpartition("/")[0] for path in images}
    if annotated and (2 * annotated > len(images) or len(image_folders) == 1):
        return True
    return not tables_in(files) and any("/JPEGImages/" in f"/{path}" for path in files)
