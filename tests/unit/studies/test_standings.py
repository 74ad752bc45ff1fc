"""The control is kept against the luckiest of many equal trials, and gives way to one that is better."""

import numpy as np
import pytest

from ical_ray.data.dataset import Dataset
from ical_ray.studies.standings import Entrant, clear_winner, margins
from ical_ray.tasks.registry import task_type_of
from tests.support.samples import multi_label_dataset

TWO_CLASSES = Dataset.of("text", {"train": (["a", "b"], ["no", "yes"])})
THREE_LABELS = multi_label_dataset("text", ["a", "b", "c"], [{"x": 1}, {"y": 1}, {"z": 1}])


def task_for(dataset, classes_compete):
    task_type = task_type_of(dataset)
    return task_type(task_type.initial_config(dataset, classes_compete))


def simulate(rng, task, rows, skills, backbones):
    """Return models that share each row's difficulty, and have noise of their own. The first is the control."""
    classes = len(task.config.classes)
    is_multi_label = task.name == "multi-label"
    labels = rng.random((rows, classes)) < 0.3 if is_multi_label else rng.integers(classes, size=rows)
    truth = labels if is_multi_label else np.eye(classes)[labels]
    difficulty = rng.normal(size=(rows, classes))
    entrants = []
    for number, (skill, backbone) in enumerate(zip(skills, backbones, strict=True), 1):
        logits = skill * truth + difficulty + 0.4 * rng.normal(size=(rows, classes))
        score = task.validation_score(logits, labels)
        entrant = Entrant(
            f"{number:04}", score, backbone, task, lambda logits=logits: (logits, labels), np.arange(rows)
        )
        entrants.append(entrant)
    return entrants[0], entrants[1:]


@pytest.mark.parametrize(("dataset", "rows", "searches"), [(TWO_CLASSES, 400, 200), (THREE_LABELS, 100, 60)])
def test_equal_models_rarely_displace_the_control(dataset, rows, searches):
    rng = np.random.default_rng(0)
    task = task_for(dataset, dataset is TWO_CLASSES)
    backbones = ["default"] * 28 + ["larger", "largest", "fine-tuned"]
    displaced = outscored = 0
    for _ in range(searches):
        control, trials = simulate(rng, task, rows, [1.6] * 31, backbones)
        displaced += clear_winner(control, trials) != control.name
        outscored += max(trial.score for trial in trials) > control.score
    assert displaced / searches <= 0.05 + 2 * (0.05 * 0.95 / searches) ** 0.5
    assert outscored > 0.8 * searches


def test_a_better_backbone_wins_however_many_other_trials_there_are():
    task = task_for(TWO_CLASSES, True)
    skills = [1.6, 1.9] + [1.6] * 100
    control, trials = simulate(np.random.default_rng(0), task, 1000, skills, ["default", "larger"] + ["default"] * 100)
    assert clear_winner(control, trials) == "0002"
    assert margins(control, trials)[0] == margins(control, trials[:1])[0]


def test_more_settings_widen_the_interval_of_the_best():
    task = task_for(TWO_CLASSES, True)
    control, trials = simulate(np.random.default_rng(0), task, 500, [1.6, 3] + [1.6] * 40, ["default"] * 42)
    (alone,), (of_many,) = margins(control, trials[:1]), margins(control, trials)
    assert (alone.name, alone.difference) == (of_many.name, of_many.difference)
    assert 0 < of_many.interval[0] < alone.interval[0]


def test_one_validation_row_decides_nothing():
    control, trials = simulate(np.random.default_rng(0), task_for(TWO_CLASSES, True), 1, [-9, 9], ["default"] * 2)
    assert margins(control, trials)[0].difference == 1
    assert clear_winner(control, trials) == control.name
