"""PASCAL VOC 2007, and any folder laid out like it."""

import logging
import sys
import tarfile
from collections import defaultdict
from collections.abc import Mapping
from contextlib import redirect_stdout
from pathlib import Path, PurePosixPath, PureWindowsPath

from ical_ray.data.annotations import read_annotation
from ical_ray.data.cells import SKIPPING, loaded_images
from ical_ray.data.corpus import SPLITS, Corpus, LabelSets
from ical_ray.data.images import visible_files
from ical_ray.data.locations import Location
from ical_ray.environment import cache_dir
from ical_ray.errors import JobError, some

LAYOUT = "A VOC-style folder has Annotations/ with an XML file for each image in JPEGImages/, or both side by side."
LIST_NAMES = {"train": ["train", "training"], "val": ["val", "valid", "validation"], "test": ["test", "testing"]}
log = logging.getLogger(__name__)


def read_voc2007(name: str, folder: str | None) -> Corpus:
    """As in the paper, trainval is for training, so that validation takes a tenth of it and not the official half."""
    voc = _Folder(Path(folder) if folder else _download(), prefer="VOC2007")
    splits = {"train": voc.listed("trainval"), "test": voc.listed("test")}
    if not all(splits.values()):
        raise JobError(
            f"{voc.root} lacks ImageSets/Main/{'test' if splits['train'] else 'trainval'}.txt. Unpack both of VOC "
            "2007's archives into one folder. For a folder of your own, leave data.name out."
        )
    return Corpus.of_sets("image", {split: voc.rows(own) for split, own in splits.items()}, map_method="11-point")


def read_voc_folders(paths: Mapping[str, Path], skip_bad_images: bool = False) -> Corpus:
    """`train` is split by its ImageSets, if it has any. A folder for `val` or `test` takes that split's place."""
    voc = _Folder(paths["train"])
    splits = {split: (voc, own) for split, own in voc.splits().items()}
    for split in paths.keys() - {"train"}:
        other = _Folder(paths[split])
        splits[split] = other, other.listed(split) or list(other.annotations)
    order = (split for split in SPLITS if split in splits)
    rows = {split: splits[split][0].rows(splits[split][1], skip_bad_images) for split in order}
    return Corpus.of_sets("image", rows)


class _Folder:
    """Annotations and images are known by their path below their folder, without its extension."""

    def __init__(self, path: Path, prefer: str | None = None) -> None:
        self.root = _root(path, prefer)
        notes = _annotation_folder(self.root) or self.root
        self.annotations = {_key(file, notes): file for file in visible_files(notes, "**/*", [".xml"])}
        self.image_folder = _child(self.root, "jpegimages", "images") or self.root
        self.images: dict[str, list[Path]] = defaultdict(list)
        for file in visible_files(self.image_folder, "**/*"):
            self.images[_key(file, self.image_folder)].append(file)
        if not self.images:
            raise JobError(f"{notes} holds annotations, but {self.image_folder} holds no image. {LAYOUT}")
        sets = _child(self.root, "imagesets")
        self.lists = sets and _child(sets, "main")

    def listed(self, split: str) -> list[str]:
        """The annotations that one of the ImageSets names."""
        path = self.lists and _child(self.lists, *(f"{name}.txt" for name in LIST_NAMES.get(split, [split])))
        try:
            lines = path.read_text(encoding="utf-8-sig").splitlines() if path else []
        except (OSError, UnicodeDecodeError) as error:
            raise JobError(f"Cannot read {path} as UTF-8 text: {error}") from None
        found = []
        for number, line in enumerate(map(str.strip, lines), 1):
            if line:
                spellings = line, PureWindowsPath(line).as_posix(), PureWindowsPath(line).stem  # some tools list files
                if not (key := next((key for key in spellings if key in self.annotations), None)):
                    raise JobError(f"{path}: line {number} names {line[:80]!r}, which has no annotation (XML file).")
                found.append(key)
        return list(dict.fromkeys(found))

    def splits(self) -> dict[str, list[str]]:
        splits = {split: self.listed(split) for split in ("train", "val", "test")}
        taken, trainval = {*splits["val"], *splits["test"]}, self.listed("trainval")
        if self.lists and not (taken or trainval or splits["train"]) and any(self.lists.glob("*.txt")):
            log.warning("%s has no train.txt, trainval.txt, val.txt or test.txt, so it is passed over", self.lists)
        splits["train"] = splits["train"] or [key for key in trainval or self.annotations if key not in taken]
        if unlisted := sorted(self.annotations.keys() - taken - {*splits["train"]}):
            files = [self.annotations[key] for key in unlisted]
            log.warning("Left out, as they are in no train, val or test list of ImageSets/Main: %s", _some(files))
        if len(self.images) > len(self.annotations):
            bare = [files[0] for key, files in self.images.items() if key not in self.annotations]
            log.warning("Left out, as they have no annotation (one without objects would count): %s", _some(bare))
        return splits

    def rows(self, keys: list[str], skip_bad_images: bool = False) -> LabelSets:
        read = [(key, *read_annotation(self.annotations[key])) for key in keys]
        files = [self._image(key, name) for key, name, _ in read]
        images = list(loaded_images([Location(str(file)) for file in files], Location(str(self.root))))
        if bad := {file: image for file, image in zip(files, images, strict=True) if isinstance(image, JobError)}:
            if not skip_bad_images:
                raise JobError(f"{next(iter(bad.values()))} {SKIPPING}")
            log.warning("Left out, as they cannot be read as images: %s", _some(list(bad)))
        labels = [own for file, (*_, own) in zip(files, read, strict=True) if file not in bad]
        return [image for image in images if isinstance(image, bytes)], labels

    def _image(self, key: str, file_name: str) -> Path:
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


def _root(path: Path, prefer: str | None) -> Path:
    """The folder itself, or the only one up to two below it, as VOCdevkit/VOC2007 is."""
    if not path.is_dir():
        raise JobError(f"{path} is not a folder. {LAYOUT}")
    level = [path]
    for _ in range(3):
        found = [folder for folder in level if _annotation_folder(folder) or visible_files(folder, "*", [".xml"])]
        found = [folder for folder in found if folder.name == prefer] or found
        if len(found) > 1:
            raise JobError(
                f"{found[0]} and {found[1]} both hold a data set. Give one as data.path, and any other as "
                "data.val_path or data.test_path."
            )
        if found:
            return found[0]
        level = sorted(child for folder in level for child in folder.glob("[!._]*") if child.is_dir())
    raise JobError(f"{path} holds no annotations. {LAYOUT} For a table, give its file.")


def _child(folder: Path, *names: str) -> Path | None:
    """The first of these names that is there, in any case."""
    children = {child.name.lower(): child for child in folder.glob("*")}
    return next((children[name] for name in names if name in children), None)


def _annotation_folder(root: Path) -> Path | None:
    folder = _child(root, "annotations", "labels")
    return folder if folder and visible_files(folder, "**/*", [".xml"]) else None


def _key(file: Path, folder: Path) -> str:
    return file.relative_to(folder).with_suffix("").as_posix()


def _some(files: list[Path]) -> str:
    return some([file.name for file in files])


def _download() -> Path:
    from torchvision.datasets import VOCDetection  # slow to import

    root = cache_dir() / "downloads/voc2007"
    if not (unpacked := root / "unpacked").exists():
        log.info("Downloading voc2007")
        try:
            with redirect_stdout(sys.stderr):
                for split in "trainval", "test":
                    VOCDetection(root, "2007", split, download=True)
        except (OSError, RuntimeError, tarfile.TarError) as error:
            cause = " ".join(str(error).split())
            raise JobError(
                f"Cannot download voc2007 ({cause}). Fetch it yourself, and pass its folder as data.path."
            ) from None
        unpacked.touch()
    return root
