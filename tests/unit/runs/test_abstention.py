import numpy as np
import pytest

from ical_ray.runs.abstention import held_out_outcomes
from ical_ray.tasks.config import MultiLabelSettings, TaskConfig
from ical_ray.tasks.registry import task_of


def multi_label_task(classes):
    settings = MultiLabelSettings(classes_compete=False, map_method="all-points", thresholds=[0.0] * classes)
    return task_of(TaskConfig(task="multi-label", classes=list(map(str, range(classes))), label_sets=settings))


def test_a_label_set_is_right_as_a_whole_and_doubt_about_an_absent_label_counts():
    task = multi_label_task(2)
    logits = np.log([[9, 1 / 9], [9, 2 / 3], [1 / 9, 1 / 9], [9, 9]])
    assert task.row_confidence(logits) == pytest.approx([0.81, 0.54, 0.81, 0.81])
    assert task.outcomes(logits, np.array([[1, 0], [1, 1], [0, 0], [1, -1]])).is_right().tolist() == [
        True,
        False,
        True,
        True,
    ]


def test_thresholds_of_labels_do_not_flatter_the_rows_that_chose_them():
    generator = np.random.default_rng(0)
    labels = (generator.random((5100, 12)) < 0.2).astype(np.int8)
    logits = 3.5 * labels + generator.normal(size=labels.shape)
    task = multi_label_task(12).calibrated(logits[:100], labels[:100])
    on_new_rows = task.outcomes(logits[100:], labels[100:]).is_right().mean()
    on_its_own = task.outcomes(logits[:100], labels[:100]).is_right().mean()
    _, is_right = held_out_outcomes(task, logits[:100], labels[:100], np.arange(100))
    assert abs(is_right.mean() - on_new_rows) < on_its_own - on_new_rows
