"""`ical tune`: search a space on the validation rows, and leave the winner as a run."""

import logging
from typing import Any, cast

from ical_ray.config.given import Overrides, given_keys, keys_for
from ical_ray.config.keys import Keys, merged, without_credentials
from ical_ray.config.space import Space
from ical_ray.config.space_file import SpaceSource, read_space
from ical_ray.credentials import scrub
from ical_ray.data.warning_log import distinct
from ical_ray.report.of_search import write_search_report
from ical_ray.report.sentences import search_finding
from ical_ray.studies.folder import Study, TrialRun
from ical_ray.studies.follow_up import compare_command
from ical_ray.studies.records import SearchFindings, StudyFacts, TrialSummary, TuneResult
from ical_ray.studies.search import Search
from ical_ray.studies.search_queue import SearchQueue
from ical_ray.tasks.metrics import metric_in
from ical_ray.tracking.logger import StudyLogger
from ical_ray.workflows.rerun import check_code_is_named, names_data, refuse
from ical_ray.workflows.study import Show, check_same_facts, gather_facts, hand_over, open_study, run_study

log = logging.getLogger(__name__)


def tune(source: SpaceSource, overrides: Overrides, show: Show = lambda progress: None) -> TuneResult:
    file = read_space(source)
    override_keys = given_keys(None, overrides)
    given = keys_for("tune", merged(file.job, override_keys))
    for key in sorted(override_keys.keys() & file.space.searched()):
        log.warning("%s is searched, so the value given reaches only trials that have none of their own", key)

    with open_study(given, "tune") as (study, keys):
        _check_same_space(study, file.space)
        has_all_trials = study.finished and keys["tune.trials"] == study.record()["keys"]["tune.trials"]
        if has_all_trials:
            logger = _repeat(study, given, keys, file.space)
        else:
            logger = _run(study, given, keys, file.space, show)
        summary = study.winner.summary()
        findings = cast(SearchFindings, study.findings())
        warnings, places = hand_over(logger)
        return {**summary, **findings, "warnings": warnings, **places, "model_uri": logger.model_uri}


def _as_stored(space: Space) -> dict[str, Any]:
    return without_credentials(space.model_dump())


def _check_same_space(study: Study, space: Space) -> None:
    if study.started:
        stored = Space.model_validate(study.record()["space"])
        if _as_stored(stored) != _as_stored(space):
            refuse(study, ["the space differs"])


def _search_and_check(study: Study, given: Keys, keys: Keys, space: Space) -> tuple[Search, StudyFacts]:
    check_code_is_named(given, keys)
    search = Search(keys, space)
    settings = search.settings.model_dump(exclude={"trials"})  # that one may grow
    facts = gather_facts(search.resolved_jobs, {f"tune.{key}": value for key, value in settings.items()})
    facts["space"] = _as_stored(space)
    check_same_facts(study, keys, facts)
    return search, facts


def _repeat(study: Study, given: Keys, keys: Keys, space: Space) -> StudyLogger:
    """Take up a finished search. The data is read, and compared, only if the command names it."""
    if names_data(given):
        _search_and_check(study, given, keys, space)
    logger = StudyLogger(keys, study)
    log.info("%s has already finished", keys["name"])
    return logger


def _run(study: Study, given: Keys, keys: Keys, space: Space, show: Show) -> StudyLogger:
    search, facts = _search_and_check(study, given, keys, space)
    keys = keys | {"tune.trials": search.trials}
    logger = StudyLogger(keys, study)
    queue = SearchQueue(study, search)
    queue.announce("Search", keys["name"])
    _announce_search(search)
    run_study(
        logger,
        queue,
        search.resolved_jobs,
        warnings=distinct(warning for resolved in search.resolved_jobs for warning in resolved.warnings.as_list()),
        begin=lambda: study.begin("tune", keys, facts),
        conclude=lambda: _conclude(study, search),
        show=show,
    )
    return logger


def _announce_search(search: Search) -> None:
    resolved = search.resolved_jobs[0]
    log.info(
        "%s classes; %s training and %s validation rows. Only the winner meets the test rows",
        f"{len(resolved.dataset.classes):,}",
        f"{len(resolved.split.train):,}",
        f"{len(resolved.split.val):,}",
    )
    if search.trials < search.required_trials:
        log.warning("tune.trials is too few for the %d trials that the space asks for by name", search.required_trials)


def _conclude(study: Study, search: Search) -> None:
    """Write the report and the findings, and remove the checkpoints that no trial will resume from."""
    best = study.winner.record()["trial"]
    metrics = study.winner.result()["metrics"]
    metric_key = f"val_{metric_in(metrics).name}"
    runs = study.trials()
    trials = [_summarise_trial(run, metric_key) for run in runs]
    findings = SearchFindings(
        finding=search_finding(trials, best["name"], metrics),
        best=without_credentials(best["keys"]),
        best_trial=best["name"],
        metric=metric_key,
        trials=trials,
        compare_command=compare_command(study, search),
        complete=all(run.settled for run in runs),
    )
    dataset = search.resolve(search.point_of(best)).dataset
    write_search_report(study, findings, dataset)
    study.write_findings(findings)

    study.winner.checkpoints.remove_all()
    for run in runs:
        if run.settled:
            run.checkpoints.remove_all()


def _summarise_trial(run: TrialRun, metric_key: str) -> TrialSummary:
    info = run.record()["trial"]
    metrics = run.result()["metrics"] if run.finished else {}
    failure = run.failure
    summary = {
        "name": info["name"],
        "label": scrub(info["label"]),
        "keys": without_credentials(info["keys"]),
        "status": run.status,
        metric_key: metrics.get(metric_key),
        "min_angle_degrees": metrics.get("min_angle_degrees"),
        "epochs": len(run.history()),
        "error": failure["error"] if failure else None,
    }
    return cast(TrialSummary, summary)
