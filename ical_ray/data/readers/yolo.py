"""YOLO's annotations: a text file for each image, with a class's number at the start of each line."""

import logging
import re
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import yaml

from ical_ray.config.bounded_yaml import Loader
from ical_ray.data.readers.image_root import ImageRoot
from ical_ray.data.readers.labels import Label, label_in
from ical_ray.data.readers.layouts import Files, images_in, split_named
from ical_ray.errors import JobError, at, some
from ical_ray.io.paths import Location
from ical_ray.io.tables.lines import read_lines

FILES_TO_TELL_BY = 50
_OBJECT = re.compile(rb"(\d+)(?:\.0*)?(?:\s+[-+.\de]+){4,}")
_LISTS_OF_NAMES = ("classes.txt", "obj.names", "classes.names", "_darknet.labels", "labels.txt")
log = logging.getLogger(__name__)


def find_label_files(files: Files) -> dict[str, Location]:
    """Each image's label file, by the image's path. Empty unless those files hold boxes, as captions do not."""
    found = {}
    for path in images_in(files):
        beside = f"{path.rpartition('.')[0]}.txt"
        apart = re.sub(r"^(.*/)?images/", r"\1labels/", beside)
        if file := files.get(apart) or files.get(beside):
            found[path] = file
    contents = (file.read().strip() for file in list(found.values())[:FILES_TO_TELL_BY])
    first_line = next(filter(None, contents), b"").partition(b"\n")[0]
    return found if _OBJECT.fullmatch(first_line.strip()) else {}


def yolo_rows(
    label_files: Files, files: Files, root: ImageRoot, numbered: bool
) -> dict[str, list[tuple[Label, Location]]]:
    """By split, each image with its labels. With `numbered`, or without a file of names, those stay numbers."""
    names = None if numbered else _class_names(files)
    listed = _listed_splits(files, label_files, root)
    with ThreadPoolExecutor() as pool:
        numbers = list(pool.map(_class_numbers, label_files.values()))
    rows = defaultdict[str, list[tuple[Label, Location]]](list)
    for (path, file), own in zip(label_files.items(), numbers, strict=True):
        split = listed.get(path) or split_named(path.rpartition("/")[0]) or "train"
        rows[split].append((at(str(file), label_in, own, names), files[path]))
    if bare := [path for path in images_in(files) if path not in label_files]:
        log.warning(
            "%s images are left out, as they have no label file (an empty one would count): %s",
            f"{len(bare):,}",
            some(bare),
        )
    return dict(rows)


def _listed_splits(files: Files, label_files: Files, root: ImageRoot) -> dict[str, str]:
    """The split of each image that a file such as `val.txt` lists."""
    splits, of_images = dict[str, str](), set(label_files.values())
    for file in files.values():
        if file.name.lower().endswith(".txt") and file not in of_images and (split := split_named(file.name)):
            paths = (root.path_of(line, file) for line in read_lines(file, None))
            splits |= {path: split for path in paths if path}
    return splits


def _class_numbers(file: Location) -> list[int]:
    numbers = set()
    for number, line in enumerate(file.read().splitlines(), 1):
        if match := _OBJECT.fullmatch(line.strip()):
            numbers.add(int(match[1]))
        elif line.strip():
            raise JobError(f"{file}, line {number} is no YOLO object. Expected a class's number, and then its box.")
    return sorted(numbers)


def _class_names(files: Files) -> list[str] | None:
    for path, file in files.items():
        if path.lower().endswith((".yaml", ".yml")) and (names := _names_in_yaml(file)):
            return names
    for file in files.values():
        if file.name.lower() in _LISTS_OF_NAMES:
            return [line.strip() for line in read_lines(file, None) if line.strip()]
    return None


def _names_in_yaml(file: Location) -> list[str] | None:
    """`names` is a list, or maps numbers to names. Each is taken as written, so that `no` is not False."""
    try:
        root = at(str(file), yaml.compose, "".join(read_lines(file, None)), Loader)
    except yaml.YAMLError as error:
        raise JobError(f"{file} is not valid YAML: {' '.join(str(error).split())}") from None
    entries = root.value if isinstance(root, yaml.MappingNode) else []
    names = next((value for key, value in entries if key.value == "names"), None)
    if isinstance(names, yaml.MappingNode):
        by_number = {str(key.value): str(value.value) for key, value in names.value}
        count = max((int(number) + 1 for number in by_number if number.isdecimal() and len(number) < 6), default=0)
        return [by_number.get(str(number), str(number)) for number in range(count)]
    return [str(item.value) for item in names.value] if isinstance(names, yaml.SequenceNode) else None
