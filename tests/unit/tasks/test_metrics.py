import numpy as np
import pytest
from sklearn import metrics as sklearn

from ical_ray.errors import JobError
from ical_ray.metrics.outcomes import Outcomes
from ical_ray.tasks.metrics import METRICS, balanced_accuracy, macro_f1, micro_f1
from ical_ray.tasks.multi_label import MultiLabel
from ical_ray.tasks.single_label import SingleLabel


def single_label(rng):
    labels = rng.choice(4, 80, p=[0.6, 0.2, 0.1, 0.1])
    return Outcomes(labels, np.where(rng.random(80) < 0.6, labels, rng.integers(4, size=80)), 4)


def multi_label(rng):
    """Some rows are difficult, and the last class has no positive."""
    scores = rng.random((50, 4))
    return Outcomes(rng.choice([1, 0, -1], (50, 4)) * [1, 1, 1, 0], scores > 0.6, 4, scores)


def test_single_label_metrics_are_scikit_learns():
    found = single_label(np.random.default_rng(0))
    assert macro_f1(found) == pytest.approx(sklearn.f1_score(found.labels, found.predicted, average="macro"))
    assert balanced_accuracy(found) == pytest.approx(sklearn.balanced_accuracy_score(found.labels, found.predicted))


def test_f1_is_scikit_learns_without_difficult_rows_and_classes_that_have_no_positive():
    found = multi_label(np.random.default_rng(0))
    counted = found.labels[:, :3] == 1, (found.predicted & (found.labels >= 0))[:, :3]
    assert micro_f1(found) == pytest.approx(sklearn.f1_score(*counted, average="micro"))
    assert macro_f1(found) == pytest.approx(sklearn.f1_score(*counted, average="macro"))


@pytest.mark.parametrize(("task", "metric"), [(task, name) for name in METRICS for task in METRICS[name].tasks])
def test_a_resample_scores_as_its_rows_would(task, metric):
    rng = np.random.default_rng(0)
    outcomes = single_label(rng) if task == "single-label" else multi_label(rng)
    copies = rng.integers(3, size=(5, len(outcomes)))
    spelt_out = [METRICS[metric](outcomes.take(np.arange(len(outcomes)).repeat(counts))) for counts in copies]
    assert METRICS[metric].of_resamples(outcomes, copies) == pytest.approx(spelt_out)


def test_each_task_has_its_default_and_refuses_the_others_metrics():
    assert (SingleLabel.metric_called(None).name, MultiLabel.metric_called(None).name) == ("accuracy", "map")
    with pytest.raises(JobError, match=r"cannot be map for single-label data\. Choose from: accuracy, macro-f1, bal"):
        SingleLabel.metric_called("map")
