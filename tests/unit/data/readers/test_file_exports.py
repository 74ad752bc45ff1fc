"""Images and text files whose labels lie in folders' names, in tables of ids, or in annotations."""

import json

import pytest

from ical_ray import JobError
from ical_ray.config.job import Data, Scaling
from ical_ray.data.sources import read_dataset
from tests.support.samples import by_split, follow_advice, picture, read, rows_of, write_files

A, B, C = (picture((shade, 0, 0)) for shade in range(3))


def streamed(path, **keys):
    dataset = read_dataset(Data(path=str(path), **keys), scaling=Scaling(stream_above_mb=0))
    assert dataset.inputs is None
    return [item for batch in dataset.batches() for item in batch]


def test_folders_of_text_files(tmp_path, caplog):
    files = {"train/pos/1.txt": "so good\r\ntext,label", "train/neg/20": "\ufeffbad", "test/neg/1.TXT": "poor"}
    write_files(tmp_path, files | {"train/unsup/1.txt": "x", "train/pos/2.pdf": "%PDF", "README": "x"})
    assert by_split(read(tmp_path)) == {"train": ["bad", "so good\ntext,label"], "test": ["poor"]}
    assert by_split(read(tmp_path), 1) == {"train": ["neg", "pos"], "test": ["neg"]}
    assert "train/pos/2.pdf" in caplog.text
    assert "1 of 3 rows have no label" in caplog.text
    assert streamed(tmp_path) == ["bad", "so good\ntext,label", "poor"]
    with pytest.raises(JobError, match=r"pos/3\.txt, line 1 .*data\.encoding"):
        read(write_files(tmp_path, {"train/pos/3.txt": "é".encode("cp1252")}))


@pytest.mark.parametrize(
    ("header", "names", "folders"),
    [
        ("id", ["01", "02"], ["train", "train"]),
        ("Image", ["01.png", "02.png"], ["train_images", "train_images"]),
        ("image_id", ["01", "02"], ["part_1", "part_2"]),
    ],
)
def test_a_table_of_ids_is_read_with_the_root_that_the_refusal_offers(tmp_path, header, names, folders):
    files = {f"{folders[0]}/01.png": A, f"{folders[1]}/02.png": B, "test/03.png": C}
    files |= {"labels.csv": [(header, "dx"), *zip(names, "xy", strict=True)]}
    write_files(tmp_path, files | {"sample_submission.csv": [(header, "dx"), ("03", "x")]})
    assert rows_of(follow_advice(tmp_path, "does not hold their paths", "image_root")) == [(A, "x"), (B, "y")]
    assert streamed(tmp_path / "labels.csv", image_root=str(tmp_path)) == [A, B]


@pytest.mark.parametrize(("header", "name"), [("id", "01"), ("image_name", "01"), ("image", "01.png")])
def test_such_a_table_alone_names_the_key(tmp_path, header, name):
    write_files(tmp_path, {"t.csv": [(header, "label"), (name, "x")], "images/01.png": A})
    with pytest.raises(JobError, match=r"data\.image_root"):
        read(tmp_path / "t.csv")
    assert rows_of(read(tmp_path / "t.csv", image_root=str(tmp_path / "images"))) == [(A, "x")]


def test_an_id_that_two_images_have_goes_by_the_tables_split_or_is_refused(tmp_path):
    table = [("id", "label"), (1, "x")]
    write_files(tmp_path, {"i/train/1.png": A, "i/test/1.png": B, "t/train.csv": table, "t/test.csv": table})
    assert by_split(read(tmp_path / "t", image_root=str(tmp_path / "i"))) == {"train": [A], "test": [B]}
    with pytest.raises(JobError, match=r"'1' could be test/1\.png, train/1\.png"):
        read(write_files(tmp_path, {"all.csv": table}) / "all.csv", image_root=str(tmp_path / "i"))


def test_another_machines_paths_are_found_by_their_ends_but_another_folders_are_not(tmp_path):
    write_files(tmp_path, {"t.csv": "image,label\n/data/upload/7/1.png,x", "i/old/1.png": A, "i/new/2.png": B})
    assert rows_of(read(tmp_path / "t.csv", image_root=str(tmp_path / "i"))) == [(A, "x")]
    with pytest.raises(JobError, match=r"Cannot read .*new/1\.png"):
        read(write_files(tmp_path, {"t.csv": "image,label\nnew/1.png,x"}) / "t.csv", image_root=str(tmp_path / "i"))


@pytest.mark.parametrize("kinds", [("cat", "dog"), (10, 11)])
def test_a_table_that_agrees_with_the_folders_or_only_describes_the_images_changes_nothing(tmp_path, kinds):
    table = [("name", "kind", "width"), ("1.png", kinds[0], 12), ("2.png", kinds[1], 12)]
    write_files(tmp_path, {"cat/1.png": A, "dog/2.png": B, "about.csv": table})
    assert rows_of(read(tmp_path)) == [(A, "cat"), (B, "dog")]


def test_folders_that_are_no_classes_are_refused_and_both_remedies_work(tmp_path):
    copies = {f"{kind}/{name}/1.png": A for kind in ("colour", "grey") for name in ("cat", "dog")}
    folder = write_files(tmp_path / "copies", copies)
    assert follow_advice(folder, "do not look like classes", "path").classes == ["cat", "dog"]
    assert follow_advice(folder, "do not look like classes", "class_names").classes == ["colour", "grey"]
    for names in ("images", "masks"), ("batch_1", "batch_2"):
        with pytest.raises(JobError, match="do not look like classes"):
            read(write_files(tmp_path / names[0], {f"{name}/1.png": A for name in names}))


def coco(**classes):
    images = [{"id": f"i{name}", "file_name": f"{name}.png"} for name in classes]
    objects = [
        {"image_id": f"i{name}", "category_id": own, "bbox": [0] * 4} for name in classes for own in classes[name]
    ]
    categories = [{"id": 0, "name": "objects"}, {"id": 3, "name": "cat"}, {"id": 7, "name": "dog"}]
    return json.dumps({"info": {}, "images": images, "annotations": objects, "categories": categories}, indent=1)


@pytest.mark.parametrize(
    "files",
    [
        {
            "annotations/instances_train2017.json": coco(a=[7, 3, 3], b=[]),
            "annotations/instances_val2017.json": coco(a=[7]),
            "annotations/person_keypoints_val2017.json": coco(a=[0]),
            "train2017/a.png": A,
            "train2017/b.png": B,
            "val2017/a.png": C,
        },
        {
            "train/_annotations.coco.json": coco(a=[7, 3], b=[]),
            "valid/_annotations.coco.json": coco(a=[7]),
            "train/a.png": A,
            "train/b.png": B,
            "valid/a.png": C,
        },
        {"result.json": coco(a=[3, 7], b=[], c=[7]), "x/train/a.png": A, "x/train/b.png": B, "x/val/c.png": C},
        {"train.json": coco(a=[3, 7], b=[]), "val.json": coco(c=[7]), "1/a.png": A, "2/b.png": B, "2/c.png": C},
    ],
)
def test_coco_is_multi_label(tmp_path, files):
    dataset = read(write_files(tmp_path, files))
    assert rows_of(dataset) == [(A, ["cat", "dog"]), (B, []), (C, ["dog"])]
    assert dataset.given_split.tolist() == [0, 0, 1]


def test_one_coco_file_and_what_is_wrong_with_it(tmp_path, caplog):
    file = write_files(tmp_path, {"annotations/x.json": coco(a=[3], b=[7]), "i/a.png": A}) / "annotations/x.json"
    with pytest.raises(JobError, match=r"b\.png.*data\.skip_bad_images"):
        read(file)
    write_files(tmp_path, {"j/b.png": B, "j/c.png": C})
    assert rows_of(read(file)) == [(A, ["cat"]), (B, ["dog"])]
    assert "no COCO file lists them: j/c.png" in caplog.text
    for content, cause in (coco(a=[5]), "lacks the field, image or category 5"), (coco(a=[3])[:-9], "is not JSON"):
        with pytest.raises(JobError, match=cause):
            read(write_files(tmp_path, {"annotations/x.json": content}))


@pytest.mark.parametrize(
    ("image", "label", "names"),
    [
        ("images/{}/{}.png", "labels/{}/{}.txt", {"data.yaml": "names:\n  0: no\n  1: yes"}),
        ("{}/images/{}.png", "{}/labels/{}.txt", {"data.yaml": "nc: 2\nnames: ['no', yes]"}),
        ("{}/{}.png", "{}/{}.txt", {"classes.txt": "no\r\nyes\r\n"}),
    ],
)
def test_yolo_is_multi_label(tmp_path, caplog, image, label, names):
    rows = [("train", "a", A, ""), ("train", "b", B, "1 .5 .5 1 1\n0 0 0 1 0 1 1\n"), ("val", "c", C, "1 0.5 0.5 1 1")]
    for split, name, content, objects in rows:
        write_files(tmp_path, {image.format(split, name): content, label.format(split, name): objects})
    write_files(tmp_path, names | {image.format("val", "d"): A})
    assert by_split(read(tmp_path), 1) == {"train": [[], ["no", "yes"]], "val": [["yes"]]}
    assert "1 images are left out, as they have no label file" in caplog.text
    assert read(tmp_path, class_names=["p", "q"]).classes == ["p", "q"]


def test_yolos_lists_of_images_give_the_splits(tmp_path):
    write_files(
        tmp_path, {"images/a.png": A, "images/b.png": B, "train.txt": "./images/a.png", "val.txt": "/x/images/b.png"}
    )
    write_files(tmp_path, dict.fromkeys(["labels/a.txt", "labels/b.txt"], "0 .5 .5 1 1"))
    assert by_split(read(tmp_path)) == {"train": [A], "val": [B]}


def test_captions_beside_images_are_no_annotations_and_labelmes_are_named(tmp_path):
    write_files(tmp_path, {"cat/1.png": A, "cat/1.txt": "2 cats on a mat", "dog/2.png": B})
    assert read(tmp_path).classes == ["cat", "dog"]
    with pytest.raises(JobError, match="LabelMe"):
        read(write_files(tmp_path, {"cat/1.json": '{"shapes": [{"label": "ball"}]}'}))
