"""Folders, globs and URIs of tables, and folders of images."""

import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from ical_ray import JobError
from ical_ray.config.job import Data
from ical_ray.data.image import images
from ical_ray.data.sources import read_dataset
from ical_ray.data.splits import split_rows
from tests.support.samples import by_split, picture, read, rows_of, write_csv


def tables(folder, files):
    for name, texts in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write_csv(folder / name, [("text", "label"), *((text, "x") for text in texts)])
    return folder


def test_shards_join_in_order_and_may_be_empty(tmp_path):
    tables(tmp_path, {"part-2.csv": "c", "part-1.csv": "ab", "part-3.csv": "", ".hidden/part-4.csv": "d"})
    (tmp_path / "part-0.csv").touch()
    (tmp_path / "classes.json").write_text('["x"]')
    for location in tmp_path, tmp_path / "part-*.csv", f"file://{tmp_path}":
        assert by_split(read(location)) == {"train": list("abc")}
    assert by_split(read(tmp_path / "*-[2-9].csv")) == {"train": ["c"]}
    with pytest.raises(JobError, match="No file matches"):
        read(tmp_path / "*.tsv")


@pytest.mark.parametrize(
    "names",
    [
        ("train.csv", "val.csv", "test.csv"),
        ("Train.CSV", "Dev.csv", "TEST.csv"),
        ("bank_train.csv", "bank_valid.csv", "bank_test.csv"),
        ("data/train-00000-of-00001.csv", "data/validation-00000-of-00001.csv", "data/test-00000-of-00001.csv"),
        ("trainset.csv", "ValidationData.csv", "test_set.csv"),
        ("may.csv", "dev.csv", "test-1.csv"),
        ("train/0.csv", "val/0.csv", "test/0.csv"),
    ],
)
def test_tables_named_for_splits_are_splits(tmp_path, names):
    folder = tables(tmp_path / "set", dict(zip(names, ["ab", "c", "d"], strict=True)))
    assert by_split(read(folder)) == {"train": ["a", "b"], "val": ["c"], "test": ["d"]}
    other = tables(tmp_path, {"other.csv": "e"}) / "other.csv"
    assert by_split(read(folder, test_path=str(other))) == {"train": ["a", "b"], "val": ["c"], "test": ["e"]}


def test_shards_are_not_taken_for_splits_or_dropped_or_read_by_other_columns(tmp_path):
    tables(tmp_path, {"ab_test.csv": "a", "dev_team.csv": "b", "part1.csv": "c"})
    (tmp_path / "part2.json").write_text('{"text": "d", "label": "x"}')
    assert by_split(read(tmp_path)) == {"train": list("abcd")}
    write_csv(tmp_path / "z.csv", [("text", "year"), ("e", "2020")])
    with pytest.raises(JobError, match=r"z\.csv has no column 'label'"):
        read(tmp_path)


def test_a_table_is_read_from_the_web_and_its_password_is_never_shown(web_server):
    root, address = web_server
    tables(root, {"t.csv": "ab"})
    assert by_split(read(f"{address}/t.csv?download=1")) == {"train": ["a", "b"]}
    with pytest.raises(JobError, match=r"Cannot read http://127.*gone\.csv") as refusal:
        read(address.replace("//", "//me:secret@") + "/gone.csv")
    assert "secret" not in str(refusal.value)


def test_a_test_file_may_order_and_spell_its_columns_otherwise(tmp_path):
    train = write_csv(tmp_path / "a.csv", [("ticket", "team", "note"), ("a", "x", ""), ("b", "y", "")])
    test = write_csv(tmp_path / "b.csv", [("Team", "Ticket"), ("y", "c")])
    dataset = read(train, text_column="ticket", label_column="team", test_path=str(test))
    assert by_split(dataset, 1) == {"train": ["x", "y"], "test": ["y"]}


def class_folders(root, files):
    for number, name in enumerate(files):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(picture((number, 0, 0)))
    return root


def test_class_folders_pass_over_stray_files_and_hidden_folders(tmp_path):
    names = [
        "007/a.PNG",
        "007/more/b.JPEG",
        "bus/c.png",
        "train/c.png",
        ".cache/d.png",
        "007/._a.PNG",
        "__MACOSX/007/a.png",
    ]
    class_folders(tmp_path, names)
    for stray in "007/Thumbs.db", "README.txt", "007/.DS_Store", "notes.csv":
        (tmp_path / stray).write_text("x")
    assert by_split(read(tmp_path), 1) == {"train": ["007", "007", "bus", "train"]}


def test_a_class_that_the_test_folder_lacks_shifts_nothing_and_an_unknown_one_is_named(tmp_path):
    class_folders(tmp_path, ["train/a/1.png", "train/b/1.png", "train/c/1.png", "Valid/b/1.png", "test/c/1.png"])
    (tmp_path / "test/a").mkdir()
    assert by_split(read(tmp_path), 1) == {"train": list("abc"), "val": ["b"], "test": ["c"]}
    assert by_split(read(tmp_path / "train", test_path=str(tmp_path / "test")), 1)["test"] == ["c"]
    with pytest.raises(JobError, match=r"No training row has the label 'd'.*test/d/1\.png"):
        split_rows(read(class_folders(tmp_path, ["test/d/1.png"])))


@pytest.mark.parametrize("above", ["seg_{0}", "{0}/{0}", "{0}/images", "archive/{0}_set"])
def test_split_folders_as_they_are_published(tmp_path, above):
    names = [f"{above.format('train')}/{name}/1.png" for name in "ab"] + [f"{above.format('test')}/b/1.png"]
    (class_folders(tmp_path, names) / names[0]).with_suffix(".xml").write_text("<stray/>")
    (tmp_path / names[2]).rename((tmp_path / names[2]).with_name("2.png"))
    (tmp_path / names[1]).rename((tmp_path / names[1]).with_name("3.png"))
    assert by_split(read(tmp_path), 1) == {"train": ["a", "b"], "test": ["b"]}


def test_tables_that_name_the_images_outrank_their_folders(tmp_path):
    class_folders(tmp_path, ["train_images/1.png", "more/2.png", "test_images/3.png"])
    write_csv(tmp_path / "train.csv", [("image", "label"), ("train_images/1.png", "x"), ("more/2.png", "y")])
    write_csv(tmp_path / "test.csv", [("image", "label"), ("test_images/3.png", "y")])
    assert by_split(read(tmp_path), 1) == {"train": ["x", "y"], "test": ["y"]}


def test_a_corrupt_image_is_named_and_may_be_skipped(tmp_path, caplog):
    class_folders(tmp_path, ["a/1.png", "b/1.png"])
    noise = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)
    Image.fromarray(noise).save(tmp_path / "b/cut.jpg")
    (tmp_path / "b/cut.jpg").write_bytes((tmp_path / "b/cut.jpg").read_bytes()[:1500])  # its header is whole
    with pytest.raises(JobError, match=r"b/cut\.jpg as an image.*data\.skip_bad_images=true"):
        read(tmp_path)
    assert by_split(read(tmp_path, skip_bad_images=True), 1) == {"train": ["a", "b"]}
    assert "1 of 3 rows are left out" in caplog.text
    assert "cut.jpg" in caplog.text


def test_tables_give_images_as_paths_or_bytes(tmp_path):
    contents = [file.read_bytes() for file in sorted(class_folders(tmp_path, ["i/1.png", "i/2.png"]).glob("i/*"))]
    write_csv(tmp_path / "t.csv", [("photo", "label"), ("i\\1.png", "x"), (tmp_path / "i/2.png", "y")])
    expected = list(zip(contents, "xy", strict=True))
    assert rows_of(read(tmp_path / "t.csv")) == rows_of(read(tmp_path)) == expected
    for cells in contents, [{"bytes": content, "path": None} for content in contents]:
        pq.write_table(pa.table({"img": cells, "label": ["x", "y"]}), tmp_path / "t.parquet")
        assert rows_of(read(tmp_path / "t.parquet")) == expected


def test_hugging_faces_parquet_files_bring_their_class_names(real_data):
    dataset = read_dataset(Data(path=str(folder := real_data / "cifar/cifar10")))
    built_in = read_dataset(Data(name="cifar10", path=str(folder)))
    assert (dataset.classes[0], dataset.fingerprint) == ("airplane", built_in.fingerprint)


def as_file(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def test_every_kind_of_image_decodes_to_what_it_shows():
    shown = np.zeros((16, 32), np.uint8)
    shown[:8, :8], shown[8:] = 255, 100
    grey, exif = Image.fromarray(shown), Image.Exif()
    exif[0x0112] = 6  # to be turned a quarter clockwise
    clear = np.dstack([shown * (shown < 255)] * 3 + [255 * (shown < 255)]).astype(np.uint8)  # black under its white
    files = {
        "grey": as_file(grey, "PNG"),
        "16-bit": as_file(Image.fromarray(shown.astype(np.uint16) * 257), "PNG"),
        "float": as_file(Image.fromarray(shown.astype(np.float32) / 255), "TIFF"),
        "RGBA": as_file(Image.fromarray(clear), "PNG"),
        "palette": as_file(grey.convert("RGB").quantize(3), "GIF"),
        "CMYK": as_file(grey.convert("CMYK"), "JPEG", quality=100),
        "garbled EXIF": as_file(grey, "PNG", exif=b"Exif\0\0nonsense"),
        "rotated": as_file(grey.rotate(90, expand=True), "JPEG", quality=100, exif=exif),
    }
    for name, content in files.items():
        assert np.abs(images.decode([content], (16, 32, 3))[0] - shown[..., None].astype(int)).max() <= 2, name


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_an_image_of_too_many_pixels_is_refused_from_its_header():
    for side in 12_500, 60_000:
        with pytest.raises(JobError, match="has more than 150,000,000 pixels"):
            images.checked(b"P5 %d %d 255\n" % (side, side))
