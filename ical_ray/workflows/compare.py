"""`ical compare`: arms on shared rows and seeds, with a verdict."""

import logging
from collections.abc import Sequence
from typing import cast

from ical_ray.config.given import JobSource, Overrides, given_keys, keys_for
from ical_ray.config.keys import Keys
from ical_ray.errors import TrainingError
from ical_ray.report.of_comparison import write_comparison_report
from ical_ray.report.sentences import comparison_finding, describe_design
from ical_ray.runs.resolved_job import JobResolver, ResolvedJob
from ical_ray.studies.comparison_queue import ComparisonQueue
from ical_ray.studies.design import Cell, design, design_warnings
from ical_ray.studies.folder import Study, TrialRun
from ical_ray.studies.records import CompareResult, ComparisonFindings, StudyFacts
from ical_ray.studies.verdicts import judge_arms
from ical_ray.tracking.logger import StudyLogger
from ical_ray.workflows.rerun import check_code_is_named, names_data
from ical_ray.workflows.study import Show, check_same_facts, gather_facts, hand_over, open_study, run_study

log = logging.getLogger(__name__)


def compare(job: JobSource, overrides: Overrides, show: Show = lambda progress: None) -> CompareResult:
    given = keys_for("compare", given_keys(job, overrides))
    with open_study(given, "compare") as (study, keys):
        logger = _repeat(study, given, keys) if study.finished else _run(study, given, keys, show)
        findings = cast(ComparisonFindings, study.findings())
        warnings, places = hand_over(logger)
        return {**findings, "warnings": warnings, **places}


def _design_and_check(study: Study, given: Keys, keys: Keys) -> tuple[list[Cell], StudyFacts]:
    check_code_is_named(given, keys)
    cells = design(keys, JobResolver())
    facts = gather_facts(_arms_jobs(cells), _shared_settings(cells))
    check_same_facts(study, keys, facts)
    return cells, facts


def _repeat(study: Study, given: Keys, keys: Keys) -> StudyLogger:
    """Take up a finished comparison. The data is read, and compared, only if the command names it."""
    if names_data(given):
        _design_and_check(study, given, keys)
    logger = StudyLogger(keys, study)
    log.info("%s has already finished", keys["name"])
    return logger


def _run(study: Study, given: Keys, keys: Keys, show: Show) -> StudyLogger:
    cells, facts = _design_and_check(study, given, keys)
    logger = StudyLogger(keys, study)
    queue = ComparisonQueue(study, cells)
    queue.announce("Comparison", keys["name"])
    _announce_cells(cells)

    def begin() -> None:
        study.begin("compare", keys, facts)
        study.write_job({key: value for key, value in keys.items() if key != "name"})

    def conclude() -> None:
        _conclude(study, cells, queue)

    warnings = design_warnings(cells)
    run_study(logger, queue, _arms_jobs(cells), warnings=warnings, begin=begin, conclude=conclude, show=show)
    return logger


def _arms_jobs(cells: Sequence[Cell]) -> list[ResolvedJob]:
    return [arm.resolved for cell in cells for arm in cell.arms]


def _shared_settings(cells: Sequence[Cell]) -> Keys:
    """Return the numbers of folds and of seeds, each if it is the same in all cells."""
    first = cells[0]
    settings = {}
    if all(cell.folds == first.folds for cell in cells):
        settings["compare.folds"] = first.folds
    if all(cell.seeds == first.seeds for cell in cells):
        settings["compare.seeds"] = first.seeds
    return settings


def _announce_cells(cells: Sequence[Cell]) -> None:
    for cell in cells:
        arms = ", ".join(arm.name for arm in cell.arms)
        log.info("%s, %s: %s, on %s", cell.data, cell.model, arms, describe_design(cell.folds, cell.seeds))
        if cell.folds == cell.seeds == 1:
            log.warning("One seed on one split gives no interval, and so no verdict. Raise compare.seeds.")


def _conclude(study: Study, cells: Sequence[Cell], queue: ComparisonQueue) -> None:
    """Judge the arms, and write the report and the findings."""
    arms = []
    for cell in cells:
        arms += judge_arms(cell, [queue.runs_of(arm) for arm in cell.arms])
    if all(arm["status"] == "failed" for arm in arms):
        raise TrainingError(f"Every arm failed. The first: {arms[0]['error']}")
    findings = ComparisonFindings(
        finding=comparison_finding(arms),
        metric=arms[0]["metric"],
        arms=arms,
        complete=all(_is_settled(queue.runs_of(arm)) for cell in cells for arm in cell.arms),
    )
    write_comparison_report(study, findings)
    study.write_findings(findings)


def _is_settled(runs: Sequence[TrialRun]) -> bool:
    """Whether an arm with these trials needs no more of them. One that has diverged is not tried again."""
    return all(run.finished for run in runs) or any(run.diverged for run in runs)
