import numpy as np
import pytest

from ical_ray.tasks.config import TaskConfig
from ical_ray.tasks.single_label import SingleLabel
from tests.support.samples import completed_job


def on_a_circle(*degrees):
    radians = np.radians(degrees)
    return np.stack([np.cos(radians), np.sin(radians)], axis=1) * np.arange(1, len(degrees) + 1)[:, None]


def test_the_scores_of_a_worked_example():
    truth, predicted = np.array([0, 0, 1, 1, 1, 0]), np.array([0, 1, 0, 1, 1, 2])
    task = SingleLabel(TaskConfig(classes=list("abcd")))
    found = task.evaluate(task.outcomes(np.eye(4)[predicted], truth), np.arange(6), on_a_circle(0, 30, 90, 200))
    expected = {"test_accuracy": 0.5, "test_macro_f1": (2 / 5 + 2 / 3) / 2, "test_rows": 6, "min_angle_degrees": 30}
    expected |= {"majority_accuracy": 0.5, "majority_macro_f1": 1 / 3, "majority_balanced_accuracy": 0.5}
    assert {key: found["metrics"][key] for key in expected} == pytest.approx(expected)
    assert (found["metrics"]["majority_class"], found["metrics"]["classes_left_out"]) == ("a", ["c", "d"])
    assert found["confused"] == [
        {"classes": ["a", "b"], "errors": 2, "angle_degrees": pytest.approx(30)},
        {"classes": ["a", "c"], "errors": 1, "angle_degrees": pytest.approx(90)},
    ]
    assert found["classes"]["a"] == {"rows": 3, "precision": 1 / 2, "recall": 1 / 3, "f1": 2 / 5}
    assert found["classes"]["d"] == {"rows": 0, "precision": None, "recall": None, "f1": None}


def test_a_class_that_was_never_trained_is_an_error_and_leaves_the_calibration_alone():
    rng = np.random.default_rng(0)
    labels = np.arange(90) % 3
    logits = (3 * np.eye(3)[labels] + rng.normal(size=(90, 3))).astype(np.float32)
    task = SingleLabel(TaskConfig(classes=["a", "late", "z"], untrained_classes=["late"]))
    masked = task.masked(logits)
    found = task.evaluate(task.outcomes(masked, labels), np.arange(90), on_a_circle(0, 30, 90))
    assert (found["unknown_label_rows"], found["classes"]["late"]["recall"]) == (30, 0)
    assert found["metrics"]["test_accuracy"] == pytest.approx(found["known_labels"]["score"] * 2 / 3)
    assert found["confused"][0]["angle_degrees"] is None

    known = labels != 1
    without = task.without_untrained_classes().calibrated(logits[known][:, [0, 2]], labels[known] // 2)
    assert task.calibrated(masked, labels).config.calibration == without.config.calibration


@pytest.mark.parametrize(
    ("accuracies", "finished", "warns"),
    [
        ([0.9, 0.5], False, True),
        ([0.9, 0.51], False, True),
        ([0.5, 0.52, 0.5], False, False),
        ([0.5, 0.5], True, True),
        ([0.9, 0.5, 0.9], True, False),
    ],
)
def test_a_fall_to_chance_is_told_from_a_slow_start(accuracies, finished, warns):
    history = [{"val_accuracy": accuracy} for accuracy in accuracies]
    job = completed_job({"train.epochs": len(history) + (not finished)}, "text")
    task = SingleLabel(TaskConfig(classes=["a", "b"]))
    assert bool(task.learning_warning(history, np.arange(100) % 2, job)) is warns
