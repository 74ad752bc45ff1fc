"""`ical tune`: search a space on the validation rows, and leave the winner as a run."""

import logging
import shlex
from contextlib import suppress
from typing import Any

from ical_ray.config.given import Overrides, given_keys, keys_for
from ical_ray.config.keys import Keys, as_overrides, merged, without_credentials
from ical_ray.config.space import Space
from ical_ray.config.space_file import SpaceSource, read_space
from ical_ray.credentials import scrub
from ical_ray.errors import JobError
from ical_ray.report.of_search import write_search_report
from ical_ray.report.sentences import search_finding
from ical_ray.studies.folder import Study, TrialRun
from ical_ray.studies.search import Search
from ical_ray.studies.search_queue import SearchQueue, ranked
from ical_ray.tasks.metrics import metric_in
from ical_ray.tracking.logger import StudyLogger
from ical_ray.workflows.rerun import check_code_is_named, names_data, refuse
from ical_ray.workflows.study import Show, facts_of, open_study, outcome, run_study

SEEDS_AHEAD = 1000
log = logging.getLogger(__name__)


def tune(source: SpaceSource, overrides: Overrides, show: Show = lambda progress: None) -> dict[str, Any]:
    file, own = read_space(source), given_keys(None, overrides)
    given, space = keys_for("tune", merged(file.job, own)), file.space
    for key in sorted(set(own) & space.searched()):
        log.warning("%s is searched, so the value given reaches only trials that have none of their own", key)
    with open_study(given, "tune") as (study, keys):
        return _tune(study, given, keys, space, show)


def _tune(study: Study, given: Keys, keys: Keys, space: Space, show: Show) -> dict[str, Any]:
    if study.started and _as_stored(Space.model_validate(study.record()["space"])) != _as_stored(space):
        refuse(study, ["the space differs"])
    finished = study.finished and keys["tune.trials"] == study.record()["keys"]["tune.trials"]
    if not finished or names_data(given):
        check_code_is_named(given, keys)
        search = Search(keys, space)
        keys["tune.trials"] = search.trials
        settings = {f"tune.{key}": value for key, value in search.tune.model_dump(exclude={"trials"}).items()}
        facts = facts_of(study, keys, search.resolved_jobs, settings) | {"space": _as_stored(space)}
    mirror = StudyLogger(keys, study)
    if finished:
        log.info("%s has already finished", keys["name"])
    else:
        schedule = SearchQueue(study, search)
        schedule.announce("Search", keys["name"])
        _describe(search)
        begin, conclude = lambda: study.begin("tune", keys, **facts), lambda: _conclude(study, search)
        run_study(mirror, schedule, search.resolved_jobs, begin, conclude, show)
    return study.winner.summary() | outcome(mirror) | {"model_uri": mirror.model_uri}


def _as_stored(space: Space) -> dict[str, Any]:
    return without_credentials(space.model_dump())


def _describe(search: Search) -> None:
    resolved = search.resolved_jobs[0]
    sizes = (f"{len(rows):,}" for rows in (resolved.dataset.classes, resolved.split.train, resolved.split.val))
    log.info("%s classes; %s training and %s validation rows. Only the winner meets the test rows", *sizes)
    if search.trials < search.required:
        log.warning("tune.trials is too few for the %d trials that the space asks for by name", search.required)


def _conclude(study: Study, search: Search) -> None:
    best, metric = study.winner.record()["trial"], f"val_{metric_in(study.winner.result()['metrics']).name}"
    findings = {
        "best": without_credentials(best["keys"]),
        "best_trial": best["name"],
        "metric": metric,
        "trials": [_summary(run, metric) for run in study.trials()],
        "compare_command": _compare_command(study, search),
        "complete": all(run.settled for run in study.trials()),
    }
    findings = {"finding": search_finding(findings, study.winner.result())} | findings
    write_search_report(study, findings, search.resolve(search.point_of(best)).dataset)
    study.conclude(findings)
    for run in study.winner, *(trial for trial in study.trials() if trial.settled):
        run.checkpoints.remove_all()


def _summary(run: TrialRun, metric: str) -> dict[str, Any]:
    about, metrics = run.record()["trial"], run.result()["metrics"] if run.finished else {}
    return {
        "name": about["name"],
        "label": scrub(about["label"]),
        "keys": without_credentials(about["keys"]),
        "status": run.status,
        **{key: metrics.get(key) for key in (metric, "min_angle_degrees")},
        "epochs": len(run.history()),
        "error": (run.failure or {}).get("error"),
    }


def _compare_command(study: Study, search: Search) -> str | None:
    """The control against the best trial that is not the control, on rows and seeds that the search never chose by.

    Folds would turn the validation rows into test rows, so the command keeps the fixed split.
    """
    points = [search.point_of(run.record()["trial"]) for run in ranked(study)]
    control = search.space.first[0] if search.space.first else points[-1]
    if not search.space.first:
        with suppress(JobError):  # the job may be whole only with the space's keys
            search.resolve({})
            control = {}
    rival = next(
        (point for point in points if search.resolve(point).effective_keys != search.resolve(control).effective_keys),
        None,
    )
    if rival is None:
        return None
    keys = {key: value for key, value in search.base.items() if key != "name"}
    keys |= {"train.seed": search.seed + SEEDS_AHEAD, "compare.folds": 1}
    for name, point in ("control", control), ("winner" if rival is points[0] else "runner-up", rival):
        arm = f"compare.arms.{name}"
        keys |= {f"{arm}.{key}": value for key, value in search.changes(point).items()} or {arm: None}
    return shlex.join(["ical", "compare", *as_overrides(without_credentials(keys))])
