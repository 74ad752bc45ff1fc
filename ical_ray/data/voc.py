"""PASCAL VOC 2007, and any folder laid out like it."""

import logging
import sys
import tarfile
from collections import defaultdict
from collections.abc import Mapping
from contextlib import redirect_stdout
from pathlib import Path, PureWindowsPath

from ical_ray.data.annotations import read_annotation
from ical_ray.data.corpus import Corpus, LabelSets
from ical_ray.data.images import image_files, read_checked
from ical_ray.environment import cache_dir
from ical_ray.errors import JobError

LAYOUT = "A VOC-style folder has Annotations/ with an XML file for each image in JPEGImages/, or both side by side."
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


def read_voc_folders(paths: Mapping[str, Path]) -> Corpus:
    """`train` is split by its ImageSets, if it has any. A folder for `val` or `test` takes that split's place."""
    voc = _Folder(paths["train"])
    splits = {split: (voc, own) for split, own in voc.splits().items()}
    for split in paths.keys() - {"train"}:
        other = _Folder(paths[split])
        splits[split] = other, other.listed(split) or list(other.annotations.values())
    order = (split for split in ("train", "val", "test") if split in splits)
    return Corpus.of_sets("image", {split: splits[split][0].rows(splits[split][1]) for split in order})


class _Folder:
    def __init__(self, path: Path, prefer: str | None = None) -> None:
        self.root = _root(path, prefer)
        self.annotations = _annotations(self.root)
        self.image_folder = _child(self.root, "JPEGImages") or _child(self.root, "images") or self.root
        self.images: dict[str, list[Path]] = defaultdict(list)
        for file in image_files(self.image_folder):
            self.images[file.stem].append(file)

    def listed(self, name: str) -> list[Path]:
        """The annotations that one of the ImageSets names."""
        path = self.root / "ImageSets/Main" / f"{name}.txt"
        try:
            lines = path.read_text(encoding="utf-8-sig").splitlines() if path.exists() else []
        except (OSError, UnicodeDecodeError) as error:
            raise JobError(f"Cannot read {path} as UTF-8 text: {error}") from None
        found = []
        for number, line in enumerate(map(str.strip, lines), 1):
            if line:
                stem = line if line in self.annotations else PureWindowsPath(line).stem  # some tools list file paths
                if stem not in self.annotations:
                    raise JobError(f"{path}: line {number} names {line[:80]!r}, which has no annotation (XML file).")
                found.append(self.annotations[stem])
        return list(dict.fromkeys(found))

    def splits(self) -> dict[str, list[Path]]:
        splits = {split: self.listed(split) for split in ("train", "val", "test")}
        taken = {*splits["val"], *splits["test"]}
        if not splits["train"]:
            splits["train"] = [
                file for file in self.listed("trainval") or self.annotations.values() if file not in taken
            ]
        if unlisted := sorted({*self.annotations.values()} - taken - {*splits["train"]}):
            log.warning("Left out, as no list in ImageSets/Main names them: %s", _some(unlisted))
        if len(self.images) > len(self.annotations):
            bare = [files[0] for stem, files in self.images.items() if stem not in self.annotations]
            log.warning("Left out, as they have no annotation (one without objects would count): %s", _some(bare))
        return splits

    def rows(self, annotations: list[Path]) -> LabelSets:
        read = [(path, *read_annotation(path)) for path in annotations]
        return [read_checked(self._image(path, name)) for path, name, _ in read], [labels for *_, labels in read]

    def _image(self, annotation: Path, file_name: str) -> Path:
        """By the annotation's own name first: files get renamed, and the name inside then goes stale."""
        named = PureWindowsPath(file_name)
        files = self.images.get(annotation.stem) or self.images.get(named.stem, [])
        if len(files) > 1:
            files = [file for file in files if file.name == named.name] or files
        if len(files) != 1:
            cause = f"could describe {_some(files)}" if files else f"has no image in {self.image_folder}"
            raise JobError(f"{annotation} {cause}. Each annotation needs one image of the same name.")
        return files[0]


def _root(path: Path, prefer: str | None) -> Path:
    """The folder itself, or the only one up to two below it, as VOCdevkit/VOC2007 is."""
    if not path.is_dir():
        raise JobError(f"{path} is not a folder. {LAYOUT}")
    if path.name.lower() in ("annotations", "jpegimages") and not (_annotations(path) and image_files(path)):
        raise JobError(f"{path} is a part of a VOC-style folder. Give the folder above it.")
    level = [path]
    for _ in range(3):
        found = [folder for folder in level if _annotations(folder)]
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


def _child(folder: Path, name: str) -> Path | None:
    return next((child for child in sorted(folder.glob("*")) if child.name.lower() == name.lower()), None)


def _annotations(root: Path) -> dict[str, Path]:
    files = sorted((_child(root, "Annotations") or root).glob("[!.]*.[xX][mM][lL]"))
    return {file.stem: file for file in files}


def _some(files: list[Path]) -> str:
    return ", ".join(file.name for file in files[:3]) + (f" and {len(files) - 3:,} more" if files[3:] else "")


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
