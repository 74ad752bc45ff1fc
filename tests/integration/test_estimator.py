"""`ical_ray.Classifier` under scikit-learn's own tools."""

import io
import logging
import pickle

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import ical_ray
from ical_ray import Classifier, JobError
from ical_ray.data.image.images import deep_range_of
from ical_ray.estimator.inputs import frame_of
from tests.support.samples import picture


@pytest.fixture(scope="module")
def texts(tickets):
    """They go through the three topics in turn."""
    return pd.read_csv(tickets["data.path"], dtype=str)["text"][:99]


@pytest.fixture
def keys(tmp_path):
    network = {"model": {"name": "cnn-rand", "args": {"dim": 16}}}
    return network | {"train.epochs": 8, "train.batch_size": 10, "storage": tmp_path}


@pytest.mark.parametrize(
    "classes", [[10, 2, -1], ["nan", "Refund", "refund"], ["a", "a ", ""], ["[1, 0]", "a|b", "None"]]
)
def test_labels_stay_as_they_were_given(classes, texts, keys):
    y = classes * 33
    model = Classifier(keys).fit(list(texts), y)
    assert model.classes_.tolist() == sorted(classes)
    assert model.score(texts.to_numpy(), y) > 0.9
    probabilities = model.predict_proba(texts)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-6)
    assert np.array_equal(model.classes_[probabilities.argmax(axis=1)], model.predict(texts))


def test_an_indicator_matrix_keeps_its_columns_and_a_pickle_needs_no_storage(texts, keys, tmp_path):
    y = np.zeros((99, 12), dtype=int)
    y[:, [2, 10, 11]] = [[1, 0, 1], [0, 1, 1], [0, 0, 0]] * 33
    model = Classifier(keys).set_params(**{"train.epochs": 20}).fit(pd.DataFrame(list(texts)), y)
    assert (model.predict(texts) == y).all(axis=1).mean() > 0.9
    copy = pickle.loads(pickle.dumps(model))
    assert np.array_equal(copy.predict_proba(texts), model.predict_proba(texts))
    assert copy.predict_proba([]).shape == (0, 12)
    assert [path.name for path in tmp_path.iterdir()] == [".prepared"]


def test_a_search_over_a_pipeline_sets_single_keys(texts, keys):
    pipeline = make_pipeline(FunctionTransformer(lambda column: column.str.lower()), Classifier(keys))
    search = GridSearchCV(pipeline, {"classifier__train.learning_rate": [1e-9, None]}, cv=2, error_score="raise")
    search.fit(texts.str.upper(), [0, 1, 2] * 33)
    assert search.best_params_ == {"classifier__train.learning_rate": None}
    assert "train.learning_rate" not in keys
    with pytest.raises(NotFittedError):
        clone(search.best_estimator_[-1]).predict(texts)


def test_keys_without_a_dot_are_set_singly_too():
    assert Classifier().set_params(name="router", storage="runs").keys == {"name": "router", "storage": "runs"}


def test_a_cross_validation_encodes_each_training_row_once(texts, encoder, tmp_path, caplog):
    caplog.set_level(logging.INFO, "ical_ray")
    keys = {"model.name": f"hf:{encoder}", "train.folds": 1, "train.epochs": 2, "storage": tmp_path}
    scores = cross_val_score(Classifier(keys), texts, [0, 1, 2] * 33, cv=3, error_score="raise")
    assert scores.min() > 0.6
    assert "of all 66 rows from the cache" in caplog.text


def test_with_a_name_each_fit_is_kept_as_a_run(texts, keys):
    table = pd.DataFrame({"subject": "help", "body": texts, "label": "unused", "split": "test"})
    model = Classifier(keys | {"name": "router", "data.text_columns": ["subject", "body"]})
    first = model.fit(table, ["a", "b", "c"] * 33).run_dir_
    second = model.fit(table, ["x", "y", "x"] * 33).run_dir_
    assert [ical_ray.load(folder).classes for folder in (first, second)] == [["a", "b", "c"], ["x", "y"]]
    assert model.predict(table[["body", "subject"]][:3]).tolist() == ["x", "y", "x"]


def test_images_are_arrays_pil_images_bytes_or_paths(tmp_path):
    files = [picture((200 + row, row, 9) if row % 2 else (9, row, 200 + row)) for row in range(40)]
    images = [Image.open(io.BytesIO(file)) for file in files]
    model = Classifier({"model.name": "small-cnn", "storage": tmp_path}).fit(np.array(images), [False, True] * 20)
    (tmp_path / "red.png").write_bytes(files[1])
    expected = model.predict_proba(files[1:2])
    for forms in images[1:2], [tmp_path / "red.png"], [str(tmp_path / "red.png")], np.array(images[1:2]):
        assert np.array_equal(model.predict_proba(forms), expected)
    assert model.predict(files[:2]).tolist() == [False, True]


def test_an_array_of_floats_becomes_a_deep_image_with_its_values():
    pixels = np.full((8, 8, 3), 0.25)
    pixels[:4] = 0.75
    for array in pixels, pixels[..., 0]:
        frame, _ = frame_of([array], {})
        assert deep_range_of(frame.rows["image"][0].as_py()) == (0.25, 0.75)


@pytest.mark.parametrize(
    ("keys", "X", "y", "message"),
    [
        ({}, ["a", "b"], ["x"], "X has 2 rows and y has 1"),
        ({}, ["a", "b"], ["x", np.nan], "no label at position 1"),
        ({}, ["a", "b"], [[0, 2], [1, 0]], "should be 0 or 1"),
        ({}, ["a", "b"], [["x"], ["x", "y"]], "a list at position 0.*MultiLabelBinarizer"),
        ({}, ["a", "b"], pd.DataFrame({"x": [1, 0], "y": [1, None]}, dtype="Int64"), "no label at position 1"),
        ({}, {"a", "b"}, [0, 1], "not a set"),
        ({}, np.zeros((2, 5)), [0, 1], r"not a matrix of shape \(2, 5\)"),
        ({}, "one text", [0], "not a str"),
        ({}, ["a", 1], [0, 1], "One of its texts is none"),
        ({"tracking.register": "router@champion"}, ["a", "b"], [0, 1], "would register each fit"),
        ({"data": {"path": "rows.csv"}}, ["a", "b"], [0, 1], "data.path has no effect on a Classifier"),
    ],
)
def test_bad_input_is_refused(keys, X, y, message):
    with pytest.raises(JobError, match=message):
        Classifier(keys).fit(X, y)
