import gzip
import hashlib
import pickle
import tarfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from torchvision import datasets

from ical_ray import JobError
from ical_ray.data.builtin.image_sets import read_image_set
from ical_ray.data.image.images import decode, encode

RNG = np.random.default_rng(0)
GREY, COLOUR = (
    RNG.integers(256, size=(5, 28, 28), dtype=np.uint8),
    RNG.integers(256, size=(5, 32, 32, 3), dtype=np.uint8),
)
LABELS = np.array([1, 0, 1, 0, 1], dtype=np.uint8)
PARTS = slice(3), slice(3, 5)


def md5(path):
    return hashlib.md5(path.read_bytes()).hexdigest()


def assert_holds(dataset, images, names):
    np.testing.assert_array_equal(decode(dataset.inputs.to_pylist(), dataset.image_shape).squeeze(), images)
    assert [dataset.classes[label] for label in dataset.labels] == [names[label] for label in LABELS]
    assert dataset.rows_in("test").tolist() == [3, 4]


def write_idx(folder, zipped=True):
    folder.mkdir(parents=True, exist_ok=True)
    for prefix, part in zip(("train", "t10k"), PARTS, strict=True):
        for kind, array in ("images", GREY[part]), ("labels", LABELS[part]):
            content = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()
            name = f"{prefix}-{kind}-idx{array.ndim}-ubyte"
            (folder / f"{name}{'.gz' * zipped}").write_bytes(gzip.compress(content) if zipped else content)


@pytest.mark.parametrize(("below", "zipped"), [("", True), ("FashionMNIST/raw", False)])
def test_fashion_mnist_from_its_original_files(tmp_path, below, zipped):
    write_idx(tmp_path / below, zipped)
    assert_holds(read_image_set("fashion-mnist", tmp_path), GREY, ["T-shirt/top", "Trouser"])


def test_fashion_mnist_from_parquet(tmp_path):
    for split, part in zip(("train", "test"), PARTS, strict=True):
        table = pa.table({"image": [{"bytes": encode(image)} for image in GREY[part]], "label": LABELS[part]})
        pq.write_table(table, tmp_path / f"{split}-00000-of-00001.parquet")
    assert_holds(read_image_set("fashion-mnist", tmp_path), GREY, ["T-shirt/top", "Trouser"])


def test_fashion_mnist_is_downloaded_by_torchvision(web_server, tmp_path, monkeypatch):
    root, address = web_server
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(datasets.FashionMNIST, "mirrors", [f"{address}/"])
    with pytest.raises(JobError, match=r"Cannot download fashion-mnist.*data\.path"):
        read_image_set("fashion-mnist", None)
    write_idx(root)
    monkeypatch.setattr(datasets.FashionMNIST, "resources", [(file.name, md5(file)) for file in root.iterdir()])
    assert_holds(read_image_set("fashion-mnist", None), GREY, ["T-shirt/top", "Trouser"])


def test_a_missing_or_cut_file_is_named(tmp_path):
    with pytest.raises(JobError, match="it has no train-images"):
        read_image_set("fashion-mnist", tmp_path)
    write_idx(tmp_path)
    file = tmp_path / "t10k-images-idx3-ubyte.gz"
    file.write_bytes(file.read_bytes()[:99])
    with pytest.raises(JobError, match=r"t10k-images-idx3-ubyte\.gz is damaged"):
        read_image_set("fashion-mnist", tmp_path)


@pytest.mark.parametrize(("name", "labels"), [("cifar10", "labels"), ("cifar100", "fine_labels")])
def test_cifar_in_its_original_layout_is_unpickled_only_with_the_right_checksums(
    web_server, tmp_path, monkeypatch, name, labels
):
    (root, address), dataset = web_server, getattr(datasets, name.upper())
    (folder := tmp_path / "unpacked" / dataset.base_folder).mkdir(parents=True)
    train, test, meta = (
        folder / file for file in (dataset.train_list[0][0], dataset.test_list[0][0], dataset.meta["filename"])
    )
    for file, part in zip((train, test), PARTS, strict=True):
        planes = COLOUR[part].transpose(0, 3, 1, 2).reshape(-1, 3072)
        file.write_bytes(pickle.dumps({"data": planes, labels: LABELS[part].tolist()}))
    meta.write_bytes(pickle.dumps({dataset.meta["key"]: ["cat", "dog"]}))
    with tarfile.open(root / dataset.filename, "w:gz") as archive:
        archive.add(folder, folder.name)
    with pytest.raises(JobError, match="differs from the original"):
        read_image_set(name, folder)

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(dataset, "train_list", [[train.name, md5(train)]])
    monkeypatch.setattr(dataset, "test_list", [[test.name, md5(test)]])
    monkeypatch.setattr(dataset, "meta", dataset.meta | {"md5": md5(meta)})
    monkeypatch.setattr(dataset, "url", f"{address}/{dataset.filename}")
    monkeypatch.setattr(dataset, "tgz_md5", md5(root / dataset.filename))
    for place in folder, folder.parent, root, None:
        assert_holds(read_image_set(name, place), COLOUR, ["cat", "dog"])


def test_an_archive_writes_nothing_outside_its_folder(tmp_path):
    outside = tmp_path / "outside"
    link = tarfile.TarInfo("link")
    link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
    with tarfile.open(tmp_path / datasets.CIFAR10.filename, "w:gz") as archive:
        archive.addfile(link)
        for name in "link/outside", str(outside), "../" * 20 + str(outside):
            archive.addfile(tarfile.TarInfo(name))
    with pytest.raises(JobError, match="a batch file is missing"):
        read_image_set("cifar10", tmp_path)
    assert not outside.exists()


@pytest.mark.parametrize(
    ("name", "train", "test", "first"), [("cifar10", 1000, 200, "airplane"), ("cifar100", 50, 10, "apple")]
)
def test_real_cifar_in_hugging_faces_layout(real_data, name, train, test, first):
    dataset = read_image_set(name, real_data / "cifar" / name)
    assert [set(np.bincount(dataset.labels[dataset.rows_in(split)])) for split in ("train", "test")] == [
        {train},
        {test},
    ]
    assert dataset.classes[0] == first
    assert decode(dataset.inputs[:2].to_pylist(), dataset.image_shape).shape == (2, 32, 32, 3)
