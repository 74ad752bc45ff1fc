"""Reads PASCAL VOC 2007, and any folder laid out like it."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

import numpy as np

from ical_ray.data.dataset import SPLITS, Dataset, numbered_sets
from ical_ray.data.readers.gathering import Gatherer, concat_records
from ical_ray.data.readers.layouts import SPLIT_NAMES, Files, images_in
from ical_ray.data.readers.voc_annotations import read_annotation
from ical_ray.environment import cache_dir
from ical_ray.errors import JobError, some
from ical_ray.io.downloads import torchvision_download
from ical_ray.io.paths import Location, locate

LAYOUT = "A VOC-style folder has Annotations/ with an XML file for each image in JPEGImages/, or both side by side."
_ANNOTATION_FOLDERS = ("annotations", "labels")
log = logging.getLogger(__name__)


def read_voc2007(folder: str | None, gatherer: Gatherer) -> Dataset:
    """Read VOC 2007 from a folder, or else download it.

    As in the paper, trainval is for training, so that validation takes a tenth of it and not the official half.
    """
    voc = _VocFolder(locate(folder or _download()), prefer="VOC2007")
    keys_by_split = {"train": voc.read_image_set("trainval"), "test": voc.read_image_set("test")}
    if not all(keys_by_split.values()):
        missing = "test" if keys_by_split["train"] else "trainval"
        raise JobError(
            f"{voc.root} lacks ImageSets/Main/{missing}.txt. Unpack both of VOC "
            "2007's archives into one folder. For a folder of your own, leave data.name out."
        )
    records = {split: voc.gather(keys, gatherer) for split, keys in keys_by_split.items()}
    return _build_dataset(records, gatherer, map_method="11-point")


def read_voc_folders(paths: Mapping[str, str], gatherer: Gatherer, skip_bad_images: bool = False) -> Dataset:
    """Read VOC-style folders, which `paths` holds by split.

    That for `train` is split by its ImageSets, if it has any. A folder for `val` or `test` takes that split's place.
    """
    main_folder = _VocFolder(locate(paths["train"]))
    sources = {split: (main_folder, keys) for split, keys in main_folder.keys_by_split().items()}
    for split in paths.keys() - {"train"}:
        folder = _VocFolder(locate(paths[split]))
        keys = folder.read_image_set(split) or list(folder.annotations)
        sources[split] = (folder, keys)
    records = {}
    for split in SPLITS:
        folder, keys = sources[split]
        records[split] = folder.gather(keys, gatherer, skip_bad_images)
    _, val_keys = sources["val"]
    has_trainval = "val" not in paths and set(val_keys) <= set(main_folder.read_image_set("trainval"))
    return _build_dataset(records, gatherer, has_trainval=has_trainval)


def _build_dataset(splits: Mapping[str, np.ndarray], gatherer: Gatherer, **settings: Any) -> Dataset:
    used_ids = set(np.concatenate([records["label"] for records in splits.values()]).tolist())
    # A class that only skipped images have is no class.
    labels = [dict(label) if label_id in used_ids else {} for label, label_id in gatherer.label_ids.items()]
    targets, classes = numbered_sets(labels)
    return gatherer.build_dataset("image", splits, targets, classes, **settings)


class _VocFolder:
    """A VOC-style folder. An annotation's or image's key is its path below its folder, without its extension."""

    def __init__(self, location: Location, prefer: str | None = None) -> None:
        is_local_non_folder = location.local and not location.local.is_dir()
        all_files = None if is_local_non_folder else location.files()
        if all_files is None:
            raise JobError(f"{location} is not a folder. {LAYOUT}")
        root_path = _find_root(location, all_files, prefer)
        self.root = location / root_path
        files = _files_below(all_files, root_path)

        annotation_folder = _find_subfolder(_xml_files(files), *_ANNOTATION_FOLDERS)
        xml_files = _xml_files(_files_below(files, annotation_folder))
        self.annotations = {_key(path): file for path, file in _sort_by_path(xml_files)}

        image_folder = _find_subfolder(files, "jpegimages", "images")
        self.image_folder = self.root / image_folder
        self.images: dict[str, list[Location]] = defaultdict(list)
        for path, file in _sort_by_path(images_in(_files_below(files, image_folder))):
            self.images[_key(path)].append(file)
        if not self.images:
            raise JobError(
                f"{self.root / annotation_folder} holds annotations, but {self.image_folder} holds no image. {LAYOUT}"
            )

        text_files = {path.lower(): file for path, file in files.items() if path.lower().endswith(".txt")}
        self.image_sets = _files_below(text_files, "imagesets/main")

    def read_image_set(self, split: str) -> list[str]:
        """Return the keys that a split's file in ImageSets/Main lists, or none if there is no such file."""
        names = [name for name, named_split in SPLIT_NAMES.items() if named_split == split] or [split]
        files = [self.image_sets[f"{name}.txt"] for name in names if f"{name}.txt" in self.image_sets]
        if not files:
            return []
        file = files[0]
        try:
            lines = file.read().decode("utf-8-sig").splitlines()
        except UnicodeDecodeError as error:
            raise JobError(f"Cannot read {file} as UTF-8 text: {error}") from None
        keys = []
        for number, line in enumerate(map(str.strip, lines), 1):
            if not line:
                continue
            path = PureWindowsPath(line)  # some tools list files, with either kind of slash
            key = next((key for key in (line, path.as_posix(), path.stem) if key in self.annotations), None)
            if not key:
                raise JobError(f"{file}: line {number} names {line[:80]!r}, which has no annotation (XML file).")
            keys.append(key)
        return list(dict.fromkeys(keys))

    def keys_by_split(self) -> dict[str, list[str]]:
        """Return each split's keys, and warn of the files that are in none.

        Without a train.txt, the training rows are those of trainval.txt, or else all, that are not held out.
        """
        splits = {split: self.read_image_set(split) for split in SPLITS}
        held_out = {*splits["val"], *splits["test"]}
        trainval = self.read_image_set("trainval")
        if self.image_sets and not (held_out or trainval or splits["train"]):
            any_list = next(iter(self.image_sets.values()))
            folder = str(any_list).rpartition("/")[0]
            log.warning("%s has no train.txt, trainval.txt, val.txt or test.txt, so it is ignored", folder)
        if not splits["train"]:
            splits["train"] = [key for key in trainval or self.annotations if key not in held_out]

        unlisted = sorted(self.annotations.keys() - held_out - set(splits["train"]))
        if unlisted:
            names = _list_names(self.annotations[key] for key in unlisted)
            log.warning("Left out, as they are in no train, val or test list of ImageSets/Main: %s", names)
        if len(self.images) > len(self.annotations):
            names = _list_names(files[0] for key, files in self.images.items() if key not in self.annotations)
            log.warning("Left out, as they have no annotation (one without objects would count): %s", names)
        return splits

    def gather(self, keys: list[str], gatherer: Gatherer, skip_bad_images: bool = False) -> np.ndarray:
        """Read these annotations and their images, and return the records of the images that are readable."""
        with ThreadPoolExecutor() as pool:
            annotations = list(pool.map(read_annotation, [self.annotations[key] for key in keys]))
        files = [self._find_image(key, file_name) for key, (file_name, _) in zip(keys, annotations, strict=True)]
        labels = (frozenset(classes.items()) for _, classes in annotations)
        records = concat_records(gatherer.gather_images(files, labels, skip_bad_images))
        unreadable = [files[row] for row in np.flatnonzero(records["unreadable"])]
        if unreadable:
            log.warning("Left out, as they cannot be read as images: %s", _list_names(unreadable))
        return records[~records["unreadable"]]

    def _find_image(self, key: str, file_name: str) -> Location:
        """Return the image with the annotation's key, or else the one that its <filename> names.

        The key comes first, since files get renamed and the name inside then goes stale.
        """
        named = PureWindowsPath(file_name)
        named_key = str(PurePosixPath(key).parent / named.stem)
        files = self.images.get(key, [])
        if not files and named_key not in self.annotations:
            files = self.images.get(named_key, [])
        if len(files) > 1:
            files = [file for file in files if file.name == named.name] or files
        if len(files) != 1:
            cause = f"could describe {_list_names(files)}" if files else f"has no image in {self.image_folder}"
            raise JobError(f"{self.annotations[key]} {cause}. Each annotation needs one image of the same name.")
        return files[0]


def _find_root(location: Location, files: Files, prefer: str | None) -> str:
    """Return the dataset's path below `location`: empty, or up to two folders down, as VOCdevkit/VOC2007 is."""
    xml_folders = {tuple(path.split("/")[:-1]) for path in _xml_files(files)}
    for depth in range(3):
        # A root holds XML files itself, or in a folder such as Annotations.
        roots = {
            parts[:depth] for parts in xml_folders if len(parts) == depth or parts[depth].lower() in _ANNOTATION_FOLDERS
        }
        found = sorted("/".join(parts) for parts in roots if not any(part.startswith("_") for part in parts))
        preferred = [folder for folder in found if folder.rpartition("/")[2] == prefer]
        found = preferred or found
        if len(found) > 1:
            raise JobError(
                f"{location / found[0]} and {location / found[1]} both hold a data set. Give one as "
                "data.path, and any other as data.val_path or data.test_path."
            )
        if found:
            return found[0]
        xml_folders = {parts for parts in xml_folders if len(parts) > depth}
    raise JobError(f"{location} holds no annotations. {LAYOUT} For a table, give its file.")


def _xml_files(files: Files) -> Files:
    return {path: file for path, file in files.items() if path.lower().endswith(".xml")}


def _files_below(files: Files, folder: str) -> Files:
    prefix = f"{folder}/" if folder else ""
    return {path.removeprefix(prefix): file for path, file in files.items() if path.startswith(prefix)}


def _find_subfolder(files: Files, *names: str) -> str:
    """Return the first of these subfolders that is there, in any case, or else "" for the folder itself."""
    subfolders = [path.partition("/")[0] for path in files if "/" in path]
    by_lower_case = {subfolder.lower(): subfolder for subfolder in subfolders}
    return next((by_lower_case[name] for name in names if name in by_lower_case), "")


def _sort_by_path(files: Files) -> list[tuple[str, Location]]:
    return sorted(files.items(), key=lambda item: item[0].split("/"))


def _key(path: str) -> str:
    return path.rpartition(".")[0]


def _list_names(files: Iterable[Location]) -> str:
    return some([file.name for file in files])


def _download() -> Path:
    from torchvision.datasets import VOCDetection  # slow to import

    root = cache_dir("downloads/voc2007")
    done_marker = root / "unpacked"
    if not done_marker.exists():
        log.info("Downloading voc2007")
        with torchvision_download("voc2007"):
            VOCDetection(root, "2007", "trainval", download=True)
            VOCDetection(root, "2007", "test", download=True)
        done_marker.touch()
    return root
