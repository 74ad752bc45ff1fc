"""What a person reads of a model's scores."""

import numpy as np
import pytest
from rich.text import Text

from ical_ray.cli.summary import print_run
from ical_ray.report.score_sentences import run_finding
from ical_ray.tasks.config import TaskConfig
from ical_ray.tasks.single_label import SingleLabel

LONG = "balance_not_updated_after_cheque_or_cash_deposit"
# Of 100 rows, 80 are right. The second class has an F1 of 50%, and the first of 86%.
LABELS = np.repeat([0, 1, 2], [60, 30, 10])
PREDICTED = np.repeat([0, 0, 1, 2], [60, 20, 10, 10])


def evaluated(classes=("common", LONG, "rare"), predicted=PREDICTED, groups=None, **config):
    task = SingleLabel(TaskConfig(classes=list(classes), **config))
    outcomes = task.outcomes(np.eye(3)[predicted], LABELS)
    return task.evaluate(outcomes, np.arange(100) if groups is None else groups, np.eye(3)) | {"run_dir": "/[b]"}


@pytest.fixture
def summary(capsys):
    def printed(result):
        print_run(result)
        return " ".join(capsys.readouterr().out.split())

    return printed


def test_scores_have_intervals_and_stand_beside_the_commonest_classs(summary):
    text = summary(evaluated())
    assert text.startswith("Test accuracy 80% (95% interval 71% to 87%) on 100 rows Test macro-F1 79% (95% interval")
    assert "Commonest class 60% accuracy, by always naming common" in text
    assert f"{LONG} 50% 100% 33% 30 common 86% 75% 100% 60 Most confused" in text
    assert not any(word in text for word in ("°", "groups", "does not know"))


def test_the_runs_metric_comes_first(summary):
    text = summary(evaluated(metric="macro-f1"))
    assert text.index("Test macro-F1") < text.index("Test accuracy")
    assert "Commonest class 25% macro-F1" in text


def test_groups_and_unknown_labels_are_named(summary):
    predicted = PREDICTED % 2
    text = summary(evaluated(predicted=predicted, groups=np.arange(100) % 10, untrained_classes=["rare"]))
    assert "The intervals rest on 10 groups, not on 100 rows" in text
    assert "10 rows have a label that the model does not know" in text
    assert "Without such labels, accuracy is 78% (95% interval" in text


@pytest.mark.parametrize("width", [40, 80])
def test_at_a_terminal_no_line_is_left_for_it_to_fold(capsys, monkeypatch, width):
    for name, value in {"COLUMNS": str(width), "TTY_COMPATIBLE": "1", "TERM": "xterm"}.items():
        monkeypatch.setenv(name, value)
    print_run(evaluated(classes=(LONG, "b", "c"), groups=np.arange(100) % 10))
    lines = Text.from_ansi(capsys.readouterr().out).plain.splitlines()
    assert max(map(len, lines)) <= width
    assert sum(LONG in line for line in lines) == (3 if width > len(LONG) else 0)


def test_class_names_reach_the_terminal_as_text(summary):
    assert r"[red]a[/] ↔ b\x1b[2J 20" in summary(evaluated(classes=["[red]a[/]", "b\x1b[2J", "c"]))


def test_the_headline_speaks_of_angles_only_if_the_loss_does():
    score = "The model's accuracy on 100 test rows is 80% (95% interval 71% to 87%), against 60% for always naming"
    assert run_finding(evaluated(), angular_loss=False) == (
        f"{score} the commonest class. Its weakest class is “{LONG}”, with an F1 of 50% on 30 rows."
    )
    assert run_finding(evaluated(), angular_loss=True).endswith("Its closest class vectors stand 90.0° apart.")


def test_the_headline_says_when_the_commonest_class_does_as_well():
    barely = np.repeat([0, 2], [97, 3])
    assert "63% (95% interval 53% to 72%), which does not clearly beat the 60%" in run_finding(
        evaluated(predicted=barely), angular_loss=False
    )
