"""COCO's annotations: each image's labels are the categories of its objects. Boxes and masks are not read."""

import json
import logging
import re
from collections import defaultdict
from typing import Any

from ical_ray.data.readers.image_root import ImageRoot
from ical_ray.data.readers.labels import Label, clean_name
from ical_ray.data.readers.layouts import Files, images_in, split_named
from ical_ray.errors import JobError, some
from ical_ray.io.paths import Location
from ical_ray.io.tables.json_documents import COCO_KEYS

# The classes of each image, by the name that the annotations give its file.
Annotations = dict[str, set[str]]
_USED_FIELDS = {*COCO_KEYS, "id", "image_id", "category_id", "name", "file_name", "segments_info"}
_OPENS_LIKE_COCO = re.compile(rb'\A(\xef\xbb\xbf)?\s*\{.*?"(images|annotations|categories)"\s*:\s*\[', re.DOTALL)
log = logging.getLogger(__name__)


def find_annotations(files: Files) -> dict[str, Annotations]:
    """Those of each COCO file, by its path. COCO's own download has other kinds beside its `instances`."""
    stems = {path.rpartition(".")[0] for path in images_in(files)}
    paths = [path for path in files if path.lower().endswith(".json") and path.rpartition(".")[0] not in stems]
    instances = [path for path in paths if files[path].name.startswith("instances")]
    found = {path: _read(files[path]) for path in instances or paths}
    return {path: annotations for path, annotations in found.items() if annotations is not None}


def coco_rows(
    annotated: dict[str, Annotations], files: Files, root: ImageRoot
) -> dict[str, list[tuple[Label, Location]]]:
    """By split, each image with its labels. The annotation file's name gives the split, or else the image's folder."""
    labels = defaultdict[str, dict[str, set[str]]](dict)  # by the image's path, and then by split
    missing = defaultdict[str, list[tuple[Label, Location]]](list)
    path_of = {file: path for path, file in root.images.items()}
    for source, annotations in annotated.items():
        for name, classes in annotations.items():
            path = path_of.get(files[source].parent / name) or root.path_of(name, files[source])
            split = split_named(source) or _split_of_folder(path or "") or "train"
            if path:
                labels[path].setdefault(split, set()).update(classes)
            else:  # reading it will say so
                missing[split].append((tuple(sorted(classes)), root.folder / name))

    rows = defaultdict[str, list[tuple[Label, Location]]](list)
    for path, by_split in sorted(labels.items()):
        own = _split_of_folder(path)
        for split in [own] if own in by_split else by_split:  # an image that two splits list is its folder's
            rows[split].append((tuple(sorted(by_split[split])), root.images[path]))
    for split, unread in missing.items():
        rows[split] += unread
    if unlisted := [path for path in root.images if path not in labels]:
        log.warning("%s images are left out, as no COCO file lists them: %s", f"{len(unlisted):,}", some(unlisted))
    return dict(rows)


def _split_of_folder(path: str) -> str | None:
    return split_named(path.rpartition("/")[0])


def _read(file: Location) -> Annotations | None:
    """None if it is some other JSON."""
    with file.open() as content:
        if not _OPENS_LIKE_COCO.match(content.read(2**16)):
            return None
    try:
        # Polygons take most of the memory, so each is dropped as soon as it is parsed.
        document = json.loads(file.read(), object_hook=_used_fields)
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":  # JSON Lines
            return None
        raise JobError(f"{file}, line {error.lineno} is not JSON ({error.msg}). Export it again.") from None
    except (UnicodeError, RecursionError) as error:
        raise JobError(f"Cannot read {file} as JSON: {error}.") from None
    if not document.keys() >= COCO_KEYS:
        return None
    try:
        return _classes_by_image(document)
    except (KeyError, TypeError, AttributeError) as error:
        raise JobError(
            f"{file} is not whole as COCO annotations: it lacks the field, image or category {error}. Each image "
            "needs an id and a file_name, each category an id and a name, and each annotation the ids of both."
        ) from None


def _used_fields(item: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in item.items() if key in _USED_FIELDS}


def _classes_by_image(document: dict[str, Any]) -> Annotations:
    names = {category["id"]: clean_name(str(category["name"])) for category in document["categories"]}
    files = {image["id"]: str(image["file_name"]) for image in document["images"]}
    classes: Annotations = {name: set() for name in files.values()}
    for annotation in document["annotations"]:
        for item in annotation.get("segments_info", [annotation]):  # the panoptic form nests them
            classes[files[annotation["image_id"]]].add(names[item["category_id"]])
    return classes
