"""`ical compare`: arms on shared rows and seeds, with a verdict."""

import logging
from collections.abc import Sequence
from typing import Any

from ical_ray.config.given import JobSource, Overrides, given_keys, keys_for
from ical_ray.config.keys import Keys
from ical_ray.errors import TrainingError
from ical_ray.report.of_comparison import write_comparison_report
from ical_ray.report.sentences import comparison_finding, design_of
from ical_ray.runs.resolved_job import JobResolver
from ical_ray.studies.comparison_queue import ComparisonQueue
from ical_ray.studies.design import Cell, design, design_warnings
from ical_ray.studies.folder import Study
from ical_ray.studies.verdicts import judge
from ical_ray.tracking.logger import StudyLogger
from ical_ray.workflows.rerun import check_code_is_named, names_data
from ical_ray.workflows.study import Show, facts_of, open_study, outcome, run_study

log = logging.getLogger(__name__)


def compare(job: JobSource, overrides: Overrides, show: Show = lambda progress: None) -> dict[str, Any]:
    given = keys_for("compare", given_keys(job, overrides))
    with open_study(given, "compare") as (study, keys):
        return _compare(study, given, keys, show)


def _compare(study: Study, given: Keys, keys: Keys, show: Show) -> dict[str, Any]:
    if not study.finished or names_data(given):
        check_code_is_named(given, keys)
        cells = design(keys, JobResolver())
        resolved_jobs = [arm.resolved for cell in cells for arm in cell.arms]
        facts = facts_of(study, keys, resolved_jobs, _settings(cells))
    mirror = StudyLogger(keys, study)
    if study.finished:
        log.info("%s has already finished", keys["name"])
        return outcome(mirror)

    def begin() -> None:
        study.begin("compare", keys, **facts)
        study.write_job({key: value for key, value in keys.items() if key != "name"})

    schedule = ComparisonQueue(study, cells)
    schedule.announce("Comparison", keys["name"])
    _describe(cells)
    run_study(
        mirror, schedule, resolved_jobs, begin, lambda: _conclude(study, cells, schedule), show, design_warnings(cells)
    )
    return outcome(mirror)


def _settings(cells: Sequence[Cell]) -> Keys:
    values = {
        "compare.folds": [cell.folds for cell in cells],
        "compare.seeds": [cell.seeds for cell in cells],
    }
    return {key: own[0] for key, own in values.items() if len(set(own)) == 1}


def _describe(cells: Sequence[Cell]) -> None:
    for cell in cells:
        arms = ", ".join(arm.name for arm in cell.arms)
        log.info("%s, %s: %s, on %s", cell.data, cell.model, arms, design_of(cell.folds, cell.seeds))
        if cell.folds == cell.seeds == 1:
            log.warning("One seed on one split gives no interval, and so no verdict. Raise compare.seeds.")


def _conclude(study: Study, cells: Sequence[Cell], schedule: ComparisonQueue) -> None:
    arms = [arm for cell, runs in zip(cells, schedule.runs, strict=True) for arm in judge(cell, runs)]
    if all(arm["status"] == "failed" for arm in arms):
        raise TrainingError(f"Every arm failed. The first: {arms[0]['error']}")
    settled = (
        all(run.finished for run in own) or any(run.diverged for run in own) for runs in schedule.runs for own in runs
    )
    findings = {
        "finding": comparison_finding(arms),
        "metric": arms[0]["metric"],
        "arms": arms,
        "complete": all(settled),
    }
    write_comparison_report(study, findings)
    study.conclude(findings)
