"""PASCAL VOC 2007, and any folder laid out like it."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

import numpy as np

from ical_ray.data.dataset import SPLITS, Dataset, numbered_sets
from ical_ray.data.readers.gathering import Gatherer, joined
from ical_ray.data.readers.layouts import SPLIT_NAMES, Files, images_in
from ical_ray.data.readers.voc_annotations import read_annotation
from ical_ray.environment import cache_dir
from ical_ray.errors import JobError, some
from ical_ray.io.downloads import torchvision_download
from ical_ray.io.paths import Location, locate

LAYOUT = "A VOC-style folder has Annotations/ with an XML file for each image in JPEGImages/, or both side by side."
_OF_ANNOTATIONS = ("annotations", "labels")
log = logging.getLogger(__name__)


def read_voc2007(folder: str | None, gatherer: Gatherer) -> Dataset:
    """As in the paper, trainval is for training, so that validation takes a tenth of it and not the official half."""
    voc = _Folder(locate(folder or _download()), prefer="VOC2007")
    splits = {"train": voc.listed("trainval"), "test": voc.listed("test")}
    if not all(splits.values()):
        raise JobError(
            f"{voc.root} lacks ImageSets/Main/{'test' if splits['train'] else 'trainval'}.txt. Unpack both of VOC "
            "2007's archives into one folder. For a folder of your own, leave data.name out."
        )
    return _read_data(
        {split: voc.rows(own, gatherer) for split, own in splits.items()}, gatherer, map_method="11-point"
    )


def read_voc_folders(paths: Mapping[str, str], gatherer: Gatherer, skip_bad_images: bool = False) -> Dataset:
    """`train` is split by its ImageSets, if it has any. A folder for `val` or `test` takes that split's place."""
    voc = _Folder(locate(paths["train"]))
    splits = {split: (voc, own) for split, own in voc.splits().items()}
    for split in paths.keys() - {"train"}:
        other = _Folder(locate(paths[split]))
        splits[split] = other, other.listed(split) or list(other.annotations)
    order = (split for split in SPLITS if split in splits)
    rows = {split: splits[split][0].rows(splits[split][1], gatherer, skip_bad_images) for split in order}
    return _read_data(rows, gatherer)


def _read_data(splits: Mapping[str, np.ndarray], gatherer: Gatherer, **settings: Any) -> Dataset:
    used = set(np.concatenate([records["label"] for records in splits.values()]).tolist())
    sets = [dict(label) if number in used else {} for label, number in gatherer.labels.items()]
    return gatherer.dataset("image", splits, *numbered_sets(sets), **settings)


class _Folder:
    """Annotations and images are known by their path below their folder, without its extension."""

    def __init__(self, location: Location, prefer: str | None = None) -> None:
        if (location.local and not location.local.is_dir()) or (found := location.files()) is None:
            raise JobError(f"{location} is not a folder. {LAYOUT}")
        top = _root(location, found, prefer)
        self.root, files = location / top, _below(found, top)
        notes, pictures = _child(_notes(files), *_OF_ANNOTATIONS), _child(files, "jpegimages", "images")
        self.annotations = {_key(path): file for path, file in _in_order(_notes(_below(files, notes)))}
        self.image_folder = self.root / pictures
        self.images: dict[str, list[Location]] = defaultdict(list)
        for path, file in _in_order(images_in(_below(files, pictures))):
            self.images[_key(path)].append(file)
        if not self.images:
            raise JobError(f"{self.root / notes} holds annotations, but {self.image_folder} holds no image. {LAYOUT}")
        lists = {path.lower(): file for path, file in files.items() if path.lower().endswith(".txt")}
        self.lists = _below(lists, "imagesets/main")

    def listed(self, split: str) -> list[str]:
        """The annotations that one of the ImageSets names."""
        names = [name for name, own in SPLIT_NAMES.items() if own == split] or [split]
        file = next(filter(None, (self.lists.get(f"{name}.txt") for name in names)), None)
        try:
            lines = file.read().decode("utf-8-sig").splitlines() if file else []
        except UnicodeDecodeError as error:
            raise JobError(f"Cannot read {file} as UTF-8 text: {error}") from None
        found = []
        for number, line in enumerate(map(str.strip, lines), 1):
            if line:
                spellings = line, PureWindowsPath(line).as_posix(), PureWindowsPath(line).stem  # some tools list files
                if not (key := next((key for key in spellings if key in self.annotations), None)):
                    raise JobError(f"{file}: line {number} names {line[:80]!r}, which has no annotation (XML file).")
                found.append(key)
        return list(dict.fromkeys(found))

    def splits(self) -> dict[str, list[str]]:
        splits = {split: self.listed(split) for split in ("train", "val", "test")}
        taken, trainval = {*splits["val"], *splits["test"]}, self.listed("trainval")
        if self.lists and not (taken or trainval or splits["train"]):
            folder = str(next(iter(self.lists.values()))).rpartition("/")[0]
            log.warning("%s has no train.txt, trainval.txt, val.txt or test.txt, so it is passed over", folder)
        splits["train"] = splits["train"] or [key for key in trainval or self.annotations if key not in taken]
        if unlisted := sorted(self.annotations.keys() - taken - {*splits["train"]}):
            files = [self.annotations[key] for key in unlisted]
            log.warning("Left out, as they are in no train, val or test list of ImageSets/Main: %s", _some(files))
        if len(self.images) > len(self.annotations):
            bare = [files[0] for key, files in self.images.items() if key not in self.annotations]
            log.warning("Left out, as they have no annotation (one without objects would count): %s", _some(bare))
        return splits

    def rows(self, keys: list[str], gatherer: Gatherer, skip_bad_images: bool = False) -> np.ndarray:
        with ThreadPoolExecutor() as pool:
            read = list(pool.map(read_annotation, [self.annotations[key] for key in keys]))
        files = [self._image(key, name) for key, (name, _) in zip(keys, read, strict=True)]
        records = joined(gatherer.gather_images(files, (frozenset(own.items()) for _, own in read), skip_bad_images))
        if bad := [files[row] for row in np.flatnonzero(records["unreadable"])]:
            log.warning("Left out, as they cannot be read as images: %s", _some(bad))
        return records[~records["unreadable"]]

    def _image(self, key: str, file_name: str) -> Location:
        """By the annotation's own name first: files get renamed, and the name inside then goes stale."""
        named = PureWindowsPath(file_name)
        beside = str(PurePosixPath(key).parent / named.stem)
        files = self.images.get(key) or ([] if beside in self.annotations else self.images.get(beside, []))
        if len(files) > 1:
            files = [file for file in files if file.name == named.name] or files
        if len(files) != 1:
            cause = f"could describe {_some(files)}" if files else f"has no image in {self.image_folder}"
            raise JobError(f"{self.annotations[key]} {cause}. Each annotation needs one image of the same name.")
        return files[0]


def _root(location: Location, files: Files, prefer: str | None) -> str:
    """The folder itself, or the only one up to two below it, as VOCdevkit/VOC2007 is."""
    folders = {tuple(path.split("/")[:-1]) for path in _notes(files)}
    for depth in range(3):
        holding = {own[:depth] for own in folders if len(own) == depth or own[depth].lower() in _OF_ANNOTATIONS}
        found = sorted("/".join(own) for own in holding if not any(part.startswith("_") for part in own))
        found = [folder for folder in found if folder.rpartition("/")[2] == prefer] or found
        if len(found) > 1:
            raise JobError(
                f"{location / found[0]} and {location / found[1]} both hold a data set. Give one as "
                "data.path, and any other as data.val_path or data.test_path."
            )
        if found:
            return found[0]
        folders = {own for own in folders if len(own) > depth}
    raise JobError(f"{location} holds no annotations. {LAYOUT} For a table, give its file.")


def _notes(files: Files) -> Files:
    return {path: file for path, file in files.items() if path.lower().endswith(".xml")}


def _below(files: Files, folder: str) -> Files:
    start = f"{folder}/" if folder else ""
    return {path.removeprefix(start): file for path, file in files.items() if path.startswith(start)}


def _child(files: Files, *names: str) -> str:
    """The first of these folders that is there, in any case; else the folder itself."""
    children = {(top := path.partition("/")[0]).lower(): top for path in files if "/" in path}
    return next((children[name] for name in names if name in children), "")


def _in_order(files: Files) -> list[tuple[str, Location]]:
    return sorted(files.items(), key=lambda item: item[0].split("/"))


def _key(path: str) -> str:
    return path.rpartition(".")[0]


def _some(files: Iterable[Location]) -> str:
    return some([file.name for file in files])


def _download() -> Path:
    from torchvision.datasets import VOCDetection  # slow to import

    root = cache_dir("downloads/voc2007")
    if not (unpacked := root / "unpacked").exists():
        log.info("Downloading voc2007")
        with torchvision_download("voc2007"):
            for split in "trainval", "test":
                VOCDetection(root, "2007", split, download=True)
        unpacked.touch()
    return root
