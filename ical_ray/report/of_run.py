"""The report of one model. A search's report ends with these sections too, for its winner."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ical_ray.config.keys import Keys
from ical_ray.data.dataset import Dataset
from ical_ray.pipelines.registry import spec_of
from ical_ray.report import charts, sentences
from ical_ray.report.confidence import ConfidenceView, view_of_confidence
from ical_ray.report.ordering import weakest_first
from ical_ray.report.page import write_page
from ical_ray.report.registry import TASK_REPORTS
from ical_ray.report.score_sentences import Score, run_finding, score_notes, scores_of
from ical_ray.report.scored_run import ScoredRun
from ical_ray.runs.folder import Run
from ical_ray.runs.records import RunRecord, RunResult
from ical_ray.runs.summary import has_angular_loss
from ical_ray.tasks.metrics import Metric, metric_in, score_in
from ical_ray.tasks.records import ClassScores, EpochRecord

EPOCHS_IN_THE_TABLE = 6
# For the smallest angle, the second and the third.
_ANGLE_PENS = (charts.Pen(charts.BLUE), charts.Pen("#7fb8d8"), charts.Pen("#c2dded"))


@dataclass(frozen=True)
class RunView:
    """What sections.html shows of a run."""

    finding: str
    result: RunResult
    record: RunRecord
    job: Keys
    metric: Metric
    angular_loss: bool
    scores: list[Score]
    score_notes: list[str]
    class_names: list[str]
    classes: list[tuple[str, ClassScores]]  # the weakest first
    untrained_classes: list[str]
    confidence: ConfidenceView
    description: str | None  # of the model
    members: str | None  # of an ensemble
    cross_validation: str | None  # a note on the scores
    task_template: str
    task_sections: object
    second_stage: int | None  # its first epoch
    score_chart: str
    angle_chart: str
    epochs: list[EpochRecord]  # the few in the table


def write_run_report(run: Run, dataset: Dataset | None) -> None:
    """Write a finished run's report. Its folder holds no inputs, so without the dataset the page shows no examples."""
    view = view_of_run(run, dataset)
    write_page(run, "run.html", finding=view.finding, warnings=run.warnings(), run=view)


def view_of_run(run: Run, dataset: Dataset | None) -> RunView:
    scored = ScoredRun.read(run)
    result = scored.result
    config = scored.config
    history = run.history()
    angular_loss = has_angular_loss(run)
    job = run.keys()
    task_report = TASK_REPORTS[config.task]
    metric = metric_in(result["metrics"])

    cross_validation = result.get("cross_validation")
    kept_epoch = result["best_epoch"]
    second_stage = _first_epoch_of_second_stage(history)
    scores = [100 * score_in(record, "val") for record in history]
    score_lines = [(scores, charts.Pen(charts.BLUE))]
    return RunView(
        finding=run_finding(result, angular_loss),
        result=result,
        record=run.record(),
        job=job,
        metric=metric,
        angular_loss=angular_loss,
        scores=scores_of(result["metrics"]),
        score_notes=score_notes(result),
        class_names=list(result["classes"]),
        classes=weakest_first(result["classes"]),
        untrained_classes=config.untrained_classes,
        confidence=view_of_confidence(scored, task_report),
        description=spec_of(config).describe(job),
        members=sentences.describe_members(result["member_weights"]) if "member_weights" in result else None,
        cross_validation=sentences.cross_validation_note(cross_validation) if cross_validation else None,
        task_template=task_report.template,
        task_sections=task_report.sections(scored, dataset),
        second_stage=second_stage,
        score_chart=charts.by_epoch(score_lines, f"Validation {metric.label}, %", kept_epoch, second_stage, 100),
        angle_chart=charts.by_epoch(_angle_lines(history), "Smallest angles, degrees", kept_epoch, second_stage),
        epochs=_choose_epochs(history, kept_epoch),
    )


def _first_epoch_of_second_stage(history: Sequence[EpochRecord]) -> int | None:
    first_stage = history[0].get("stage")
    return next((record["epoch"] for record in history if record.get("stage") != first_stage), None)


def _angle_lines(history: Sequence[EpochRecord]) -> list[tuple[list[float], charts.Pen]]:
    """Return a line for each of the smallest angles. The very smallest comes last, so that it is drawn on top."""
    pair_count = len(history[0]["closest_pairs"])
    lines = []
    for rank, pen in enumerate(_ANGLE_PENS[:pair_count]):
        pairs = [record["closest_pairs"][rank] for record in history]
        lines.append(([angle for _, _, angle in pairs], pen))
    return lines[::-1]


def _choose_epochs(history: Sequence[EpochRecord], kept_epoch: int) -> list[EpochRecord]:
    """Return a few evenly spaced epochs, and the one that was kept."""
    spaced = np.linspace(1, len(history), EPOCHS_IN_THE_TABLE).round().astype(int).tolist()
    return [history[epoch - 1] for epoch in sorted({*spaced, kept_epoch})]
