"""COCO's annotations: each image's labels are the categories of its objects. Boxes and masks are not read."""

import json
import logging
import re
from collections import defaultdict
from typing import Any

from ical_ray.data.readers.image_root import ImageRoot
from ical_ray.data.readers.labels import Label, clean_name
from ical_ray.data.readers.layouts import Files, images_in, split_from_name
from ical_ray.errors import JobError, some
from ical_ray.io.paths import Location
from ical_ray.io.tables.json_documents import COCO_KEYS

# The classes of each image, by the name that the annotations give its file.
Annotations = dict[str, set[str]]
_USED_FIELDS = {*COCO_KEYS, "id", "image_id", "category_id", "name", "file_name", "segments_info"}
_OPENS_LIKE_COCO = re.compile(rb'\A(\xef\xbb\xbf)?\s*\{.*?"(images|annotations|categories)"\s*:\s*\[', re.DOTALL)
log = logging.getLogger(__name__)


def find_annotations(files: Files) -> dict[str, Annotations]:
    """Return the annotations of each COCO file, by its path."""
    image_stems = {path.rpartition(".")[0] for path in images_in(files)}
    paths = [path for path in files if path.lower().endswith(".json") and path.rpartition(".")[0] not in image_stems]
    # COCO's own download has captions and keypoints beside its `instances`.
    instances = [path for path in paths if files[path].name.startswith("instances")]
    found = {path: _read_annotations(files[path]) for path in instances or paths}
    return {path: annotations for path, annotations in found.items() if annotations is not None}


def coco_rows(
    annotated: dict[str, Annotations], files: Files, root: ImageRoot
) -> dict[str, list[tuple[Label, Location]]]:
    """Return, by split, each image with its labels. The annotation file names the split, or else the image's folder."""
    labels = defaultdict[str, dict[str, set[str]]](dict)  # by the image's path, and then by split
    missing = defaultdict[str, list[tuple[Label, Location]]](list)
    path_by_file = {file: path for path, file in root.images.items()}
    for source, annotations in annotated.items():
        for name, classes in annotations.items():
            path = path_by_file.get(files[source].parent / name) or root.find_path(name, files[source])
            split = split_from_name(source) or _split_of_folder(path or "") or "train"
            if path:
                labels[path].setdefault(split, set()).update(classes)
            else:  # it stays a row, so that loading it reports the missing file
                missing[split].append((tuple(sorted(classes)), root.folder / name))

    rows = defaultdict[str, list[tuple[Label, Location]]](list)
    for path, by_split in sorted(labels.items()):
        folder_split = _split_of_folder(path)
        # An image that two splits list belongs to that of its folder.
        splits = [folder_split] if folder_split in by_split else list(by_split)
        for split in splits:
            rows[split].append((tuple(sorted(by_split[split])), root.images[path]))
    for split, missing_rows in missing.items():
        rows[split] += missing_rows
    unlisted = [path for path in root.images if path not in labels]
    if unlisted:
        log.warning("%s images are left out, as no COCO file lists them: %s", f"{len(unlisted):,}", some(unlisted))
    return dict(rows)


def _split_of_folder(path: str) -> str | None:
    return split_from_name(path.rpartition("/")[0])


def _read_annotations(file: Location) -> Annotations | None:
    """Read a COCO file, or return None if it is some other JSON."""
    with file.open() as content:
        if not _OPENS_LIKE_COCO.match(content.read(2**16)):
            return None
    try:
        # Polygons take most of the memory, so each is dropped as soon as it is parsed.
        document = json.loads(file.read(), object_hook=_keep_used_fields)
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


def _keep_used_fields(item: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in item.items() if key in _USED_FIELDS}


def _classes_by_image(document: dict[str, Any]) -> Annotations:
    category_names = {category["id"]: clean_name(str(category["name"])) for category in document["categories"]}
    file_names = {image["id"]: str(image["file_name"]) for image in document["images"]}
    classes: Annotations = {name: set() for name in file_names.values()}
    for annotation in document["annotations"]:
        for item in annotation.get("segments_info", [annotation]):  # the panoptic form nests them
            file_name = file_names[annotation["image_id"]]
            classes[file_name].add(category_names[item["category_id"]])
    return classes
