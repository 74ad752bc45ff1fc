"""Reading VOC 2007, and folders laid out like it."""

import hashlib
import shutil
import tarfile

import numpy as np
import pytest
from torchvision.datasets import voc as torchvision_voc

from ical_ray.config.job import Data
from ical_ray.data.sources import read_dataset
from ical_ray.data.splits import fold_rows, split_rows
from ical_ray.errors import JobError
from tests.support.samples import annotation, multi_label_dataset, write_scenes


@pytest.fixture
def folder(tmp_path):
    return write_scenes(tmp_path / "own", 12)


def read(folder, **keys):
    return read_dataset(Data(path=str(folder), **keys))


def write_lists(folder, **lists):
    (folder / "ImageSets/Main").mkdir(parents=True)
    for name, rows in lists.items():
        (folder / f"ImageSets/Main/{name}.txt").write_text("".join(f"{row:03}\n" for row in rows))


def sizes(dataset):
    return [len(dataset.rows_in(split)) for split in ("train", "val", "test")]


@pytest.mark.parametrize("below", ["", "VOCdevkit", "VOCdevkit/VOC2007"])
def test_voc2007s_labels_are_those_of_the_official_lists(voc, below):
    dataset, lists = read(voc / below, name="voc2007"), voc / "VOCdevkit/VOC2007/ImageSets/Main"
    assert (sizes(dataset), len(dataset.classes), dataset.map_method) == ([370, 0, 230], 20, "11-point")
    for name, labels in zip(dataset.classes, dataset.labels.T, strict=True):
        official = [np.loadtxt(lists / f"{name}_{split}.txt")[:, 1] for split in ("trainval", "test")]
        assert labels.tolist() == [{1: 1, -1: 0, 0: -1}[value] for value in np.concatenate(official)]


def test_voc2007s_validation_rows_and_folds_spread_the_rare_classes(voc):
    dataset = read(voc, name="voc2007")
    split, folds = split_rows(dataset), fold_rows(dataset, 5)
    assert (len(split.train), len(split.val), len(split.test)) == (333, 37, 230)
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(370))
    for rows in split.val, *(fold.test for fold in folds):
        assert (dataset.labels[rows] == 1).any(axis=0).all()


def test_voc2007_is_downloaded_once(tmp_path, web_server, monkeypatch):
    served, address = web_server
    write_lists(write_scenes(tmp_path / "VOCdevkit/VOC2007", 6), trainval=range(4), test=[4, 5])
    with tarfile.open(served / "voc.tar", "w") as archive:
        archive.add(tmp_path / "VOCdevkit", "VOCdevkit")
    here = {"url": f"{address}/voc.tar", "md5": hashlib.md5((served / "voc.tar").read_bytes()).hexdigest()}
    for year in "2007", "2007-test":
        monkeypatch.setitem(torchvision_voc.DATASET_YEAR_DICT, year, torchvision_voc.DATASET_YEAR_DICT[year] | here)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    assert sizes(read_dataset(Data(name="voc2007"))) == [4, 0, 2]
    (served / "voc.tar").unlink()
    assert sizes(read_dataset(Data(name="voc2007"))) == [4, 0, 2]
    shutil.rmtree(tmp_path / "cache")
    with pytest.raises(JobError, match=r"Cannot download voc2007 .* data.path"):
        read_dataset(Data(name="voc2007"))


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        ([], {}),
        (["cat"], {"cat": 1}),
        (["<name>\n  cat </name><difficult/>", "NA"], {"cat": 1, "NA": 1}),
        (["<name>cat</name><difficult>1</difficult>"], {"cat": -1}),
        (
            ["<name>cat</name><difficult>True</difficult>", "cat", "<name>cat</name><difficult>1</difficult>"],
            {"cat": 1},
        ),
        (["<name>person</name><part><name>hand</name><difficult>1</difficult></part>"], {"person": 1}),
    ],
)
def test_an_annotations_labels(folder, objects, expected):
    (folder / "Annotations/000.xml").write_text(annotation(*objects))
    dataset = read(folder)
    assert {name: value for name, value in zip(dataset.classes, dataset.labels[0], strict=True) if value} == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not well-formed"),
        (b"<annotation><object><name>cat</name></annotation>", "not well-formed.*line 1"),
        (annotation("café").encode("cp1252"), "not well-formed XML in UTF-8"),
        (b"<?xml version='1.0' encoding='gbk'?><annotation/>", "not well-formed XML in UTF-8"),
        (b"<annotations><image/></annotations>", "not a VOC annotation"),
        (annotation("cat", "<name> </name>").encode(), "object 2 has no <name>"),
        (annotation("<name>cat</name><difficult>rather</difficult>").encode(), "'rather'. Expected 0 or 1"),
    ],
)
def test_a_malformed_annotation_is_named(folder, content, message):
    (folder / "Annotations/003.xml").write_bytes(content)
    with pytest.raises(JobError, match=rf"003\.xml.*{message}"):
        read(folder)


def test_folders_as_labelling_tools_save_them_give_the_same_corpus(folder, tmp_path):
    (flat := tmp_path / "flat").mkdir()
    for number, path in enumerate(sorted(folder.glob("Annotations/*"))):
        text = path.read_text().replace("<filename>", "<filename>C:\\old\\name.jpg").replace("><", ">\r\n<")
        text = text.replace("<annotation>", '<annotation verified="yes" xmlns="urn:tool">')
        (flat / f"{path.stem}.XML").write_bytes(text.encode(["utf-8-sig", "utf-16"][number % 2]))
        shutil.copy(folder / f"JPEGImages/{path.stem}.png", flat / f"{path.stem}.PNG")
    for stray in "._000.xml", "._000.png", "Thumbs.db", "classes.txt":
        (flat / stray).write_bytes(b"\0")
    assert read(flat).fingerprint == read(folder).fingerprint


@pytest.mark.parametrize(
    ("lists", "expected"),
    [
        ({}, [12, 0, 0]),
        ({"test": [0, 1]}, [10, 0, 2]),
        ({"trainval": range(9), "test": [9, 10, 11]}, [9, 0, 3]),
        ({"trainval": range(9), "train": range(7), "val": [7, 8], "test": []}, [7, 2, 0]),
        ({"Train": range(6), "Validation": [6, 7], "Test": [8, 9, 10, 11]}, [6, 2, 4]),
        ({"train": range(6), "dev": [6, 7, 8]}, [6, 3, 0]),
        ({"default": range(12)}, [12, 0, 0]),
    ],
)
def test_a_users_lists_give_the_splits(folder, lists, expected):
    write_lists(folder, **lists)
    assert sizes(read(folder)) == expected


def test_another_folder_can_be_the_test_rows_and_its_classes_map_by_name(folder, tmp_path):
    other = write_scenes(tmp_path / "other", 1)
    (other / "Annotations/000.xml").write_text(annotation("=green"))
    dataset = read(folder, test_path=str(other))
    assert (sizes(dataset), dataset.labels[-1].tolist(), dataset.classes[1]) == ([12, 0, 1], [0, 1, 0], "=green")


def test_what_is_left_out_is_counted_aloud(folder, caplog):
    (folder / "Annotations/011.xml").unlink()
    write_lists(folder, train=range(6))
    assert sizes(read(folder)) == [6, 0, 0]
    assert "ImageSets/Main: 006.xml, 007.xml, 008.xml and 2 more" in caplog.text
    assert "no annotation (one without objects would count): 011.png" in caplog.text


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda folder: (folder / "JPEGImages/002.png").unlink(), r"002\.xml has no image"),
        (lambda folder: (folder / "JPEGImages/002.png").write_text("x"), r"Cannot read .*002\.png as an image"),
        (lambda folder: (folder / "JPEGImages/002.jpg").touch(), r"002\.xml could describe 002\.jpg, 002\.png"),
        (lambda folder: write_lists(folder, train=[1, 77]), r"train\.txt: line 2 names '077'"),
        (lambda folder: shutil.rmtree(folder / "JPEGImages"), "holds no image"),
        (lambda folder: shutil.rmtree(folder / "Annotations"), "holds no annotations"),
        (lambda folder: shutil.copytree(folder, folder.with_name("second")), "both hold a data set"),
    ],
)
def test_a_broken_folder_is_explained(folder, harm, message):
    harm(folder)
    with pytest.raises(JobError, match=message):
        read(folder.parent)


def test_subfolders_are_read(folder):
    clean = read(folder).fingerprint
    for part, name in ("Annotations", "labels"), ("JPEGImages", "images"):
        (folder / part / "later").mkdir()
        for path in folder.glob(f"{part}/01*"):
            path.rename(path.parent / "later" / path.name)
        (folder / part).rename(folder / name)
    assert read(folder).fingerprint == clean


def test_a_file_name_inside_serves_unless_that_image_has_its_own_annotation(folder):
    clean, path = read(folder).fingerprint, folder / "Annotations/001.xml"
    (folder / "JPEGImages/001.png").rename(folder / "JPEGImages/photo.png")
    path.write_text(path.read_text().replace("<filename>", "<filename>photo.png"))
    assert read(folder).fingerprint == clean
    path.write_text(path.read_text().replace("photo.png", "002.png"))
    with pytest.raises(JobError, match=r"001\.xml has no image"):
        read(folder)


def test_half_of_voc2007_is_refused(folder):
    write_lists(folder, trainval=range(12))
    with pytest.raises(JobError, match=r"lacks ImageSets/Main/test\.txt"):
        read(folder, name="voc2007")


@pytest.mark.parametrize("seed", range(20))
def test_every_class_of_label_sets_keeps_a_training_row(seed):
    present = np.random.default_rng(seed).random((40, 25)) < 0.06
    sets = [{f"c{number}": 1 for number in np.flatnonzero(row)} for row in present]
    dataset = multi_label_dataset("image", [b"%d" % row for row in range(40)], sets)
    split = split_rows(dataset)
    assert sorted([*split.train, *split.val, *split.test]) == list(range(40))
    assert dataset.labels[split.train].any(axis=0).all()
