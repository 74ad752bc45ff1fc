"""`data.label_map`, from each way of giving it to each kind of source."""

import shlex

import pytest
import yaml

from ical_ray import JobError
from ical_ray.config.given import given_keys, parse_job
from ical_ray.config.job import Data
from ical_ray.config.keys import as_overrides, nest, without_credentials
from ical_ray.data.dataset import ABSENT, PRESENT, UNSURE
from ical_ray.data.label_map import label_map_argument, with_renamed_classes
from ical_ray.data.sources import read_dataset
from tests.support.samples import multi_label_dataset, picture, read, rows_of, write_csv, write_files, write_scenes

KEY = "data.label_map"
ODD = {
    "a.b": "c, d",
    "007": "1.10",
    "no": "yes",
    "null": "~",
    "it's $HOME": 'a "b": {c}',
    "https://example.org/c?v=1#a": "https://example.org/c?v=1#b",
    "возврат": "退款 🙂",
}


def labelled(tmp_path, *labels):
    return write_csv(tmp_path / "t.csv", [("text", "label"), *((f"text {n}", label) for n, label in enumerate(labels))])


def labels_of(dataset):
    return [label for _, label in rows_of(dataset)]


def test_any_name_survives_the_shell_python_and_a_stored_job():
    keys = given_keys({"data": {"label_map": ODD}})
    assert keys == {KEY: ODD}
    assert given_keys(None, shlex.split(label_map_argument(ODD))) == keys
    assert given_keys(None, as_overrides(keys)) == keys
    assert parse_job(yaml.safe_dump(nest(without_credentials(keys)), allow_unicode=True)) == keys
    assert given_keys(None, [f"{KEY}.{old}={new}" for old, new in ODD.items() if "=" not in old])[KEY] == {
        old: new for old, new in ODD.items() if "=" not in old
    }


def test_unquoted_names_stay_text_and_entries_join_the_jobs_map():
    assert given_keys(None, f"{KEY}={{no: yes, 007: 1.10}}") == {KEY: {"007": "1.10", "no": "yes"}}
    job = {KEY: {1: 7, "a": "b"}}
    assert given_keys(job, [f"{KEY}.http://x/y.z=c", f"{KEY}.a="]) == {KEY: {"1": "7", "http://x/y.z": "c"}}
    assert given_keys(job, f"{KEY}={{}}") == {KEY: None}
    arms = given_keys({"compare.arms": {"x": {f"{KEY}.a": "b"}}}, f"compare.arms.x.{KEY}.no=b")
    assert arms == {"compare.arms": {"x": {KEY: {"a": "b", "no": "b"}}}}


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("{a: b, b: a}", "circle"),
        ("{a:b}", "space after the colon"),
        ("{a: null}", "data.missing_labels"),
        ("{a: ''}", "no empty name"),
        ("{a: [b]}", "one new name"),
        ("{a: b, a: c}", "twice"),
        ("a", "should map names"),
    ],
)
def test_a_malformed_map_is_refused(value, cause):
    with pytest.raises(JobError, match=cause):
        given_keys(None, f"{KEY}={value}")


def test_a_chain_is_followed_to_its_end(tmp_path):
    dataset = read(labelled(tmp_path, "a", "c", "d"), label_map={"a": "b", "b": "c"})
    assert (labels_of(dataset), dataset.classes) == (["c", "c", "d"], ["c", "d"])


def test_a_name_that_no_row_has_is_refused_in_training_alone(tmp_path):
    table = labelled(tmp_path, "refund", "money", "NULL", "card")
    with pytest.raises(JobError, match=r"no row has the label 'refnud'.*refund"):
        read(table, label_map={"refnud": "money"})
    with pytest.raises(JobError, match=r"data\.missing_labels"):
        read(table, label_map={"NULL": "other"})
    assert "other" in read(table, label_map={"NULL": "other"}, missing_labels=[]).classes
    run = Data(label_map={"gone": "card", "refund": "money"})
    assert labels_of(read_dataset(Data(path=str(table)), "text", run)) == ["money", "money", "card"]


def test_the_map_meets_similar_spellings(tmp_path):
    table = labelled(tmp_path, "Refund", "Refund", "refund", "card")
    assert read(table, label_map={"Refund": "refund"}).classes == ["card", "refund"]
    with pytest.raises(JobError, match="renames 'refund' and not 'Refund'"):
        read(table, label_map={"refund": "money"})
    assert read(table, label_map={"refund": "money"}, similar_labels="merge").classes == ["card", "money"]
    assert read(table, label_map={"refund": "money"}, similar_labels="keep").classes == ["Refund", "card", "money"]


def test_class_names_come_first_and_a_new_name_may_look_like_a_list(tmp_path):
    table = labelled(tmp_path, 0, 1, 2)
    assert labels_of(read(table, class_names=["a", "b", "c"], label_map={"a": "b,c"})) == ["b,c", "b", "c"]
    with pytest.raises(JobError, match="not their numbers"):
        read(table, class_names=["a", "b", "c"], label_map={"0": "b"})
    with_new_name = labelled(tmp_path, 0, 1, "new")
    assert labels_of(read(with_new_name, class_names=["a", "b"], label_map={"a": "new"})) == ["new", "b", "new"]


def test_every_kind_of_source_is_renamed(tmp_path):
    merge = {"label_map": {"a": "b"}}
    lists = labelled(tmp_path, "a|b", "a|c", "c")
    flags = write_csv(tmp_path / "f.csv", [("text", *"abc"), ("x", 1, 1, 0), ("y", 1, 0, 1), ("z", 0, 0, 1)])
    assert labels_of(read(lists, label_separator="|", **merge)) == [["b"], ["b", "c"], ["c"]]
    assert labels_of(read(flags, label_columns=list("abc"), **merge)) == [["b"], ["b", "c"], ["c"]]
    folders = write_files(tmp_path / "images", {f"{name}/1.png": picture("red") for name in "abc"})
    assert labels_of(read(folders, **merge)) == ["b", "b", "c"]
    write_scenes(tmp_path / "voc", 12)
    first, *others = read(tmp_path / "voc").classes
    assert read(tmp_path / "voc", label_map={first: others[0]}).classes == others
    assert read_dataset(Data(name="digits", label_map={"1": "7"})).classes == list("023456789")


def test_a_merged_class_is_present_if_any_part_is_and_else_unsure_if_any_is():
    sets = [{"a": UNSURE, "b": PRESENT}, {"a": PRESENT, "b": UNSURE}, {"a": UNSURE}, {"c": PRESENT}]
    merged = with_renamed_classes(multi_label_dataset("text", list("wxyz"), sets), Data(label_map={"a": "b"}), False)
    assert merged.labels[:, 0].tolist() == [PRESENT, PRESENT, UNSURE, ABSENT]
