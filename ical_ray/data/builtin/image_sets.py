"""Fashion-MNIST, CIFAR-10 and CIFAR-100: downloaded by torchvision, in their original files, or as Parquet."""

import json
import logging
import tarfile
import tempfile
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from ical_ray.data.builtin.idx import read_idx
from ical_ray.data.dataset import Dataset, Rows
from ical_ray.data.image.images import encode
from ical_ray.environment import cache_dir
from ical_ray.errors import JobError
from ical_ray.io.downloads import torchvision_download

# torchvision's class, and the images' shape
IMAGE_SETS = {
    "fashion-mnist": ("FashionMNIST", (28, 28, 1)),
    "cifar10": ("CIFAR10", (32, 32, 3)),
    "cifar100": ("CIFAR100", (32, 32, 3)),
}
log = logging.getLogger(__name__)


def read_image_set(name: str, folder: str | None) -> Dataset:
    """Read one of `IMAGE_SETS` from a folder, or else download it."""
    from torchvision import datasets  # slow to import

    class_name, image_shape = IMAGE_SETS[name]
    dataset_class = getattr(datasets, class_name)
    root = Path(folder) if folder else _download(name, dataset_class)
    try:
        if _find_files(root, "train*.parquet"):
            splits = {split: _read_parquet(root, split, name, dataset_class) for split in ("train", "test")}
        elif name == "fashion-mnist":
            splits = {
                "train": _read_idx_split(root, "train", dataset_class),
                "test": _read_idx_split(root, "t10k", dataset_class),
            }
        else:
            splits = _read_cifar(root, dataset_class)
    except (OSError, EOFError, ValueError, RuntimeError, zlib.error, tarfile.TarError) as error:
        raise JobError(
            f"data.path: cannot read {name} from {root}: {error}. Give a folder with its original files, or with "
            "train*.parquet and test*.parquet. Without data.path it is downloaded."
        ) from None
    return Dataset.of("image", splits, image_shape=image_shape, repeats_may_cross_splits=True)


def _download(name: str, dataset_class: Any) -> Path:
    root = cache_dir(f"downloads/{name}")
    if not root.exists():
        log.info("Downloading %s", name)
    with torchvision_download(name):
        dataset_class(root, train=False, download=True)
    return root


def _find_files(root: Path, pattern: str) -> list[Path]:
    """Return the matches in the folder or up to two below it, as torchvision and Hugging Face lay them out."""
    for depth in range(3):
        found = sorted(root.glob("*/" * depth + pattern))
        if len({path.parent for path in found}) > 1:
            raise ValueError(f"{found[0].parent} and {found[-1].parent} both hold a data set")
        if found:
            return found
    return []


def _require_files(root: Path, pattern: str) -> list[Path]:
    found = _find_files(root, pattern)
    if not found:
        raise ValueError(f"it has no {pattern}" if root.is_dir() else "it is not a folder")
    return found


def _label_images(images: Sequence[bytes], targets: Iterable[int], classes: Sequence[str]) -> Rows:
    """Return the images with the names of their classes."""
    targets = list(targets)
    if not images or len(targets) != len(images) or not set(targets) <= set(range(len(classes))):
        raise ValueError(f"its images do not each have a label from 0 to {len(classes) - 1}")
    return images, [classes[target] for target in targets]


def _read_idx_split(root: Path, prefix: str, dataset_class: Any) -> Rows:
    pixels = read_idx(_require_files(root, f"{prefix}-images-idx?-ubyte*")[0])
    targets = read_idx(_require_files(root, f"{prefix}-labels-idx?-ubyte*")[0])
    return _label_images([encode(image) for image in pixels], targets.tolist(), dataset_class.classes)


def _read_cifar(root: Path, dataset_class: Any) -> dict[str, Rows]:
    """Read CIFAR's Python version, unpacked or as its archive.

    It is made of pickles, which torchvision opens only if they have the originals' checksums.
    """
    test_file_name = dataset_class.test_list[0][0]
    with tempfile.TemporaryDirectory() as scratch:
        unpacked = _find_files(root, test_file_name)
        folder = Path(scratch, dataset_class.base_folder)
        if unpacked:
            folder.symlink_to(unpacked[0].parent)
        else:
            _unpack_flat(_require_files(root, dataset_class.filename)[0], folder)
        try:
            parts = {"train": dataset_class(scratch, train=True), "test": dataset_class(scratch, train=False)}
        except RuntimeError:
            raise ValueError("a batch file is missing, or differs from the original") from None
    splits = {}
    for split, part in parts.items():
        images = [encode(image) for image in np.ascontiguousarray(part.data)]
        splits[split] = _label_images(images, part.targets, part.classes)
    return splits


def _unpack_flat(archive_path: Path, folder: Path) -> None:
    """Write the archive's regular files into one new folder, so that no path or link in it can lead elsewhere."""
    folder.mkdir()
    with tarfile.open(archive_path) as archive:
        for member in archive:
            content = archive.extractfile(member) if member.isfile() else None
            if content:
                (folder / Path(member.name).name).write_bytes(content.read())


def _read_parquet(root: Path, split: str, name: str, dataset_class: Any) -> Rows:
    """Read one split as Hugging Face publishes it."""
    table = pq.read_table(_require_files(root, f"{split}*.parquet"))
    image_column = "image" if name == "fashion-mnist" else "img"
    label_column = "fine_label" if name == "cifar100" else "label"
    try:
        if name == "fashion-mnist":  # Hugging Face spells its classes differently from its authors
            classes = dataset_class.classes
        else:
            features = json.loads(table.schema.metadata[b"huggingface"])["info"]["features"]
            classes = features[label_column]["names"]
        images = [cell["bytes"] for cell in table[image_column].to_pylist()]
        return _label_images(images, table[label_column].to_pylist(), classes)
    except (KeyError, TypeError):
        raise ValueError(
            f"its Parquet files lack Hugging Face's columns {image_column} and {label_column}, with class names"
        ) from None
