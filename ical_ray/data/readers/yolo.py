"""YOLO's annotations: a text file for each image, with a class's number at the start of each line."""

import logging
import re
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import yaml

from ical_ray.config.bounded_yaml import Loader
from ical_ray.data.readers.image_root import ImageRoot
from ical_ray.data.readers.labels import Label, parse_label
from ical_ray.data.readers.layouts import Files, images_in, split_from_name
from ical_ray.errors import JobError, at, some
from ical_ray.io.paths import Location
from ical_ray.io.tables.lines import read_lines

SAMPLE_FILES = 50  # among which the first that is not empty must hold a box
_OBJECT = re.compile(rb"(\d+)(?:\.0*)?(?:\s+[-+.\de]+){4,}")
_CLASS_NAME_FILES = ("classes.txt", "obj.names", "classes.names", "_darknet.labels", "labels.txt")
log = logging.getLogger(__name__)


def find_label_files(files: Files) -> dict[str, Location]:
    """Return each image's label file by the image's path, or none if those files hold captions and not boxes."""
    label_files = {}
    for path in images_in(files):
        beside_image = f"{path.rpartition('.')[0]}.txt"
        in_labels_folder = re.sub(r"^(.*/)?images/", r"\1labels/", beside_image)
        file = files.get(in_labels_folder) or files.get(beside_image)
        if file:
            label_files[path] = file
    contents = (file.read().strip() for file in list(label_files.values())[:SAMPLE_FILES])
    first_content = next((content for content in contents if content), b"")
    first_line = first_content.partition(b"\n")[0]
    return label_files if _OBJECT.fullmatch(first_line.strip()) else {}


def yolo_rows(
    label_files: Files, files: Files, root: ImageRoot, keep_numbers: bool
) -> dict[str, list[tuple[Label, Location]]]:
    """Return, by split, each image with its labels. With `keep_numbers`, or if no file names them, as numbers."""
    class_names = None if keep_numbers else _find_class_names(files)
    listed_splits = _read_split_lists(files, label_files, root)
    with ThreadPoolExecutor() as pool:
        numbers_by_file = list(pool.map(_read_class_numbers, label_files.values()))
    rows = defaultdict[str, list[tuple[Label, Location]]](list)
    for (path, label_file), numbers in zip(label_files.items(), numbers_by_file, strict=True):
        split = listed_splits.get(path) or split_from_name(path.rpartition("/")[0]) or "train"
        label = at(str(label_file), parse_label, numbers, class_names)
        rows[split].append((label, files[path]))
    unlabelled = [path for path in images_in(files) if path not in label_files]
    if unlabelled:
        log.warning(
            "%s images are left out, as they have no label file (an empty one would count): %s",
            f"{len(unlabelled):,}",
            some(unlabelled),
        )
    return dict(rows)


def _read_split_lists(files: Files, label_files: Files, root: ImageRoot) -> dict[str, str]:
    """Return the split of each image that a file such as `val.txt` lists."""
    label_locations = set(label_files.values())
    split_by_path = {}
    for file in files.values():
        if not file.name.lower().endswith(".txt") or file in label_locations:
            continue
        split = split_from_name(file.name)
        if split:
            paths = (root.find_path(line, file) for line in read_lines(file, None))
            split_by_path.update({path: split for path in paths if path})
    return split_by_path


def _read_class_numbers(file: Location) -> list[int]:
    class_numbers = set()
    for line_number, line in enumerate(file.read().splitlines(), 1):
        match = _OBJECT.fullmatch(line.strip())
        if match:
            class_numbers.add(int(match[1]))
        elif line.strip():
            raise JobError(
                f"{file}, line {line_number} is no YOLO object. Expected a class's number, and then its box."
            )
    return sorted(class_numbers)


def _find_class_names(files: Files) -> list[str] | None:
    """Return the names in a YAML file, or else in a file such as `classes.txt`."""
    for path, file in files.items():
        if path.lower().endswith((".yaml", ".yml")):
            names = _read_yaml_names(file)
            if names:
                return names
    for file in files.values():
        if file.name.lower() in _CLASS_NAME_FILES:
            return [line.strip() for line in read_lines(file, None) if line.strip()]
    return None


def _read_yaml_names(file: Location) -> list[str] | None:
    """Return a YAML file's `names`, which is a list or maps numbers to names.

    Each is taken as written, so that `no` is not False.
    """
    try:
        root = at(str(file), yaml.compose, "".join(read_lines(file, None)), Loader)
    except yaml.YAMLError as error:
        raise JobError(f"{file} is not valid YAML: {' '.join(str(error).split())}") from None
    entries = root.value if isinstance(root, yaml.MappingNode) else []
    names = next((value for key, value in entries if key.value == "names"), None)
    if isinstance(names, yaml.SequenceNode):
        return [str(item.value) for item in names.value]
    if isinstance(names, yaml.MappingNode):
        name_by_number = {str(key.value): str(value.value) for key, value in names.value}
        numbers = [int(key) for key in name_by_number if key.isdecimal() and len(key) < 6]
        class_count = max(numbers, default=-1) + 1
        return [name_by_number.get(str(number), str(number)) for number in range(class_count)]
    return None
