"""`ical tune`: search a space on the validation rows, and leave the winner as a run."""

import logging
import time
from typing import Any, cast

from ical_ray.config.given import Overrides, given_keys, keys_for
from ical_ray.config.keys import Keys, merged, without_credentials, without_none
from ical_ray.config.registration import take_registry_name
from ical_ray.config.space import Space
from ical_ray.config.space_file import SpaceSource, read_space
from ical_ray.data.warning_log import distinct
from ical_ray.report.of_search import write_search_report
from ical_ray.report.search_sentences import search_finding
from ical_ray.report.sentences import describe_rows
from ical_ray.runs.abstention import abstention_on_test_rows
from ical_ray.runs.evaluation_data import unchanged_dataset
from ical_ray.runs.summary import full_result, summarise_run
from ical_ray.studies.budget import Budget
from ical_ray.studies.built_in import BuiltInSearch
from ical_ray.studies.findings import summarise_baseline, summarise_trial
from ical_ray.studies.folder import Study
from ical_ray.studies.follow_up import compare_command
from ical_ray.studies.records import SearchFindings, StudyFacts, TuneResult
from ical_ray.studies.search import Search
from ical_ray.studies.search_queue import SearchQueue
from ical_ray.tasks.metrics import metric_in
from ical_ray.tracking.logger import StudyLogger
from ical_ray.workflows.rerun import MAY_GROW, check_code_is_named, names_data, refuse, store_precision
from ical_ray.workflows.study import Show, check_same_facts, gather_facts, hand_over, open_study, run_study

log = logging.getLogger(__name__)


def tune(
    source: SpaceSource, overrides: Overrides, show: Show = lambda progress: None, began_at: float | None = None
) -> TuneResult:
    """`began_at` is the `time.monotonic()` from which `tune.minutes` counts."""
    began_at = began_at or time.monotonic()
    file = read_space(source)
    override_keys = given_keys(None, overrides)
    given = keys_for("tune", merged(file.job, override_keys))
    given, register_as = take_registry_name(given)
    for key in sorted(override_keys.keys() & file.space.searched()):
        log.warning("%s is searched, so the value given reaches only trials that have none of their own", key)

    with open_study(given, "tune") as (study, keys):
        _check_same_space(study, file.space)
        if study.finished and all(keys.get(key) == study.record()["keys"].get(key) for key in MAY_GROW):
            logger = _repeat(study, given, keys, file.space)
        else:
            logger = _run(study, given, keys, file.space, show, began_at)
        findings = cast(SearchFindings, {"control": None, "unchanged_job": None, "skipped": [], **study.findings()})
        if store_precision(study.winner, keys):  # the winner is that of an earlier command
            study.write_keys(keys)
            write_search_report(study, findings, unchanged_dataset(study.winner))
        summary = summarise_run(study.winner)
        abstention = abstention_on_test_rows(study.winner)
        warnings, places = hand_over(logger)
        return {
            **summary,
            "abstention": abstention,
            **findings,
            "warnings": warnings,
            **places,
            "model_uri": logger.model_uri,
            "registered": logger.register(study.winner, register_as),
        }


def _as_stored(space: Space) -> dict[str, Any]:
    return without_credentials(space.model_dump())


def _check_same_space(study: Study, space: Space) -> None:
    if not study.started:
        return
    stored = Space.model_validate(study.record()["space"])
    if stored.is_built_in != space.is_built_in:
        refuse(
            study, [f"the space differs, and is {'the built-in one' if stored.is_built_in else 'from a file'} there"]
        )
    if not space.is_built_in and _as_stored(stored) != _as_stored(space):
        refuse(study, ["the space differs"])


def _search_and_check(study: Study, given: Keys, keys: Keys, space: Space) -> tuple[Search, StudyFacts]:
    check_code_is_named(given, keys)
    search = BuiltInSearch(keys) if space.is_built_in else Search(keys, space)
    settings = {f"tune.{key}": value for key, value in search.settings.model_dump().items()}
    settings["tune.keep_control"] = search.keeps_control
    facts = gather_facts(search.resolved_jobs, {key: value for key, value in settings.items() if key not in MAY_GROW})
    facts["space"] = _as_stored(search.space)
    check_same_facts(study, keys, facts)
    return search, facts


def _repeat(study: Study, given: Keys, keys: Keys, space: Space) -> StudyLogger:
    """Take up a finished search. The data is read, and compared, only if the command names it."""
    if names_data(given):
        _search_and_check(study, given, keys, space)
    logger = StudyLogger(keys, study)
    log.info("%s has already finished", keys["name"])
    return logger


def _run(study: Study, given: Keys, keys: Keys, space: Space, show: Show, began_at: float) -> StudyLogger:
    search, facts = _search_and_check(study, given, keys, space)
    keys = keys | without_none({"tune.trials": search.trials, "tune.minutes": search.minutes})
    logger = StudyLogger(keys, study)
    queue = SearchQueue(study, search, Budget(study, search.minutes, began_at))
    queue.announce("Search", keys["name"])
    _announce_search(search)
    run_study(
        logger,
        queue,
        search.resolved_jobs,
        warnings=distinct(warning for resolved in search.resolved_jobs for warning in resolved.warnings.as_list()),
        begin=lambda: study.begin("tune", keys, facts),
        conclude=lambda: conclude_search(queue),
        show=show,
    )
    return logger


def _announce_search(search: Search) -> None:
    resolved = search.resolved_jobs[0]
    rows = describe_rows(resolved.split.sizes(), len(resolved.folds))
    log.info("%s classes; %s. The test rows decide nothing", f"{len(resolved.dataset.classes):,}", rows)
    if search.trials and search.trials < search.required_trials:
        log.warning("tune.trials is too few for the %d trials that the space asks for by name", search.required_trials)


def conclude_search(queue: SearchQueue) -> None:
    """Write the report and the findings, and remove the weights that nothing will need again."""
    study = queue.study
    best = study.winner.record()["trial"]
    metrics = full_result(study.winner)["metrics"]
    metric_key = f"val_{metric_in(metrics).name}"
    runs = study.trials()
    baselines = {baseline.name: summarise_baseline(queue.final, baseline) for baseline in queue.final.baselines}
    findings = SearchFindings(
        finding="",
        best=without_credentials(best["keys"]),
        best_trial=best["name"],
        metric=metric_key,
        trials=[summarise_trial(run, metric_key) for run in runs],
        control=baselines.get("control"),
        unchanged_job=baselines.get("unchanged_job"),
        skipped=queue.skipped,
        compare_command=compare_command(study, queue.search),
        complete=queue.lacked_time or all(run.settled for run in runs),
    )
    findings["finding"] = search_finding(findings, metrics, queue.search.keeps_control)
    write_search_report(study, findings, queue.jobs[best["name"]].dataset)
    queue.budget.save()
    study.write_findings(findings)

    for run in study.winner, *map(study.baseline, baselines), *(run for run in runs if run.settled):
        run.checkpoints.remove_all()
    for name, baseline in baselines.items():
        if baseline["kept"]:  # it lost an earlier round, and its folder is now a copy of the winner
            study.baseline(name).folder.remove_all()
