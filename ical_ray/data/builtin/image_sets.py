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
    from torchvision import datasets  # slow to import

    loader, root = getattr(datasets, IMAGE_SETS[name][0]), Path(folder) if folder else None
    root = root or _download(name, loader)
    try:
        if _find(root, "train*.parquet"):
            splits = {split: _parquet(root, split, name, loader) for split in ("train", "test")}
        elif name == "fashion-mnist":
            splits = {"train": _idx(root, "train", loader), "test": _idx(root, "t10k", loader)}
        else:
            splits = _cifar(root, loader)
    except (OSError, EOFError, ValueError, RuntimeError, zlib.error, tarfile.TarError) as error:
        raise JobError(
            f"data.path: cannot read {name} from {root}: {error}. Give a folder with its original files, or with "
            "train*.parquet and test*.parquet. Without data.path it is downloaded."
        ) from None
    return Dataset.of("image", splits, image_shape=IMAGE_SETS[name][1], repeats_may_cross_splits=True)


def _download(name: str, loader: Any) -> Path:
    root = cache_dir(f"downloads/{name}")
    if not root.exists():
        log.info("Downloading %s", name)
    with torchvision_download(name):
        loader(root, train=False, download=True)
    return root


def _find(root: Path, pattern: str) -> list[Path]:
    """In the folder or up to two below it, as torchvision and Hugging Face lay them out."""
    for depth in range(3):
        if found := sorted(root.glob("*/" * depth + pattern)):
            if len({path.parent for path in found}) > 1:
                raise ValueError(f"{found[0].parent} and {found[-1].parent} both hold a data set")
            return found
    return []


def _require(root: Path, pattern: str) -> list[Path]:
    if found := _find(root, pattern):
        return found
    raise ValueError(f"it has no {pattern}" if root.is_dir() else "it is not a folder")


def _rows(images: Sequence[bytes], numbers: Iterable[int], classes: Sequence[str]) -> Rows:
    numbers = list(numbers)
    if not images or len(numbers) != len(images) or not set(numbers) <= set(range(len(classes))):
        raise ValueError(f"its images do not each have a label from 0 to {len(classes) - 1}")
    return images, [classes[number] for number in numbers]


def _idx(root: Path, prefix: str, loader: Any) -> Rows:
    images, labels = (read_idx(_require(root, f"{prefix}-{kind}-idx?-ubyte*")[0]) for kind in ("images", "labels"))
    return _rows([encode(image) for image in images], labels.tolist(), loader.classes)


def _cifar(root: Path, loader: Any) -> dict[str, Rows]:
    """The Python version. It is made of pickles, which torchvision opens only if they have the originals' checksums."""
    with tempfile.TemporaryDirectory() as scratch:
        if found := _find(root, loader.test_list[0][0]):
            Path(scratch, loader.base_folder).symlink_to(found[0].parent)
        else:
            with tarfile.open(_require(root, loader.filename)[0]) as archive:
                archive.extractall(scratch, filter="data")
        try:
            parts = {"train": loader(scratch, train=True), "test": loader(scratch, train=False)}
        except RuntimeError:
            raise ValueError("a batch file is missing, or differs from the original") from None
    return {
        split: _rows([encode(image) for image in np.ascontiguousarray(part.data)], part.targets, part.classes)
        for split, part in parts.items()
    }


def _parquet(root: Path, split: str, name: str, loader: Any) -> Rows:
    table = pq.read_table(_require(root, f"{split}*.parquet"))
    image, label = "image" if name == "fashion-mnist" else "img", "fine_label" if name == "cifar100" else "label"
    try:
        if name == "fashion-mnist":  # Hugging Face spells its classes differently from its authors
            classes = loader.classes
        else:
            classes = json.loads(table.schema.metadata[b"huggingface"])["info"]["features"][label]["names"]
        return _rows([cell["bytes"] for cell in table[image].to_pylist()], table[label].to_pylist(), classes)
    except (KeyError, TypeError):
        raise ValueError(
            f"its Parquet files lack Hugging Face's columns {image} and {label}, with class names"
        ) from None
