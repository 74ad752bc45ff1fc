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
    suffixes = READERS.keys() - set(ARROW_SUFFIXES)  # Arrow files beside other tables are as a rule their copies
    tables = {path: file for path, file in files.items() if suffix_of(path) in suffixes}
    stems = {path: re.sub(r"\d+|\..*", "", file.name) for path, file in tables.items()}
    shards = {stem for path, stem in stems.items() if suffix_of(path) != ".json"}
    chosen = {path: file for path, file in tables.items() if stems[path] in shards or split_named(file.name)}
    return chosen or ({} if images_in(files) else tables)


def tables_by_split(tables: Files, ignored_partitions: Container[str] = ()) -> dict[str, dict[str, Location]]:
    names = {path: split_named(_without_partitions(path, ignored_partitions)) for path in tables}
    if None in names.values() and "train" not in names.values():  # then `dev_team.csv` is a shard like `may.csv`
        names = {path: name if _is_only_a_split(path) else None for path, name in names.items()}
    splits = defaultdict[str | None, dict[str, Location]](dict)
    for path, file in tables.items():
        splits[names[path]][path] = file
    if (unnamed := splits.pop(None, {})) and "train" in splits:
        left_out = some(list(unnamed))
        log.warning("Left out, as other tables there are named train, val or test and these are not: %s", left_out)
    return ({"train": unnamed} if unnamed else {}) | {split: own for split, own in splits.items() if split}


def _is_only_a_split(path: str) -> bool:
    return any(" ".join(_words(part.partition(".")[0])) in SPLIT_NAMES for part in path.split("/"))


def partitions_of(path: str) -> dict[str, str | None]:
    """The columns that Hive's folders give a file, as `day=2026-03-01/part-0.parquet` gives `day`."""
    pairs = (folder.partition("=") for folder in path.split("/")[:-1])
    return {
        unquote(key): None if value == HIVE_NULL else unquote(value) for key, equals, value in pairs if key and equals
    }


def _without_partitions(path: str, keys: Container[str]) -> str:
    return "/".join(part for part in path.split("/") if "=" not in part or unquote(part.partition("=")[0]) not in keys)


def are_named_alike(paths: Iterable[str]) -> bool:
    """Whether these differ only in numbers, partitions and suffixes, so that their names cannot be classes."""
    names = {re.sub(r"[^/=]+=[^/]*/|[0-9a-f]{4,}|\d+|\.[^/]*$", "", path) for path in paths}
    return len(names) < 2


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
