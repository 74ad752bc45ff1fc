"""A search's findings in words, for the report, the terminal and MLflow alike."""

from ical_ray.report.formatting import counted, interval, percent_of_rows, points
from ical_ray.report.score_sentences import describe_test_score
from ical_ray.studies.records import BaselineSummary, SearchFindings, TrialSummary
from ical_ray.tasks.metrics import score_in
from ical_ray.tasks.records import Metrics

_VERDICTS = {
    "better": "more than validation noise",
    "inconclusive": "within validation noise",
    "worse": "worse by more than validation noise",
}


def trial_status(trial: TrialSummary, findings: SearchFindings) -> str:
    control = findings["control"]
    is_control = control is not None and control["trial"] == trial["name"]
    if trial["name"] == findings["best_trial"]:
        return "control, kept" if is_control else "winner"
    if trial["status"] == "stopped":
        return f"stopped at epoch {trial['epochs']}"
    if trial["status"] == "unfinished":
        return "out of time"
    return "control" if is_control and trial["status"] == "finished" else trial["status"]


def named_baselines(findings: SearchFindings) -> dict[str, BaselineSummary]:
    """Return the baselines that a search has, by what a table calls them."""
    baselines = {"Control": findings["control"], "Job as it is": findings["unchanged_job"]}
    return {name: baseline for name, baseline in baselines.items() if baseline}


def search_finding(findings: SearchFindings, metrics: Metrics, keeps_control: bool) -> str:
    """Return which trial won, and how it stands against the baselines. The metrics are those of the winner's run."""
    control = findings["control"]
    if control and control["kept"]:
        sentences = [_control_is_kept(findings, control, metrics)]
    else:
        sentences = [_winner_is(findings, metrics)]
        if control:
            sentences.append(_winner_against(f"the control, {control['label']}", control, metrics))
        if control and control["verdict"] == "inconclusive" and not keeps_control:
            sentences.append("tune.keep_control=true would keep the control in such a case.")
    unchanged = findings["unchanged_job"]
    if unchanged and not unchanged["kept"]:
        sentences.append(_winner_against(unchanged["label"], unchanged, metrics))
    return " ".join(sentences)


def _control_is_kept(findings: SearchFindings, control: BaselineSummary, metrics: Metrics) -> str:
    kept = f"The control, {control['label']}, is kept, and scores {describe_test_score(metrics)} on the test rows."
    if control["challenger"] is None:
        return f"{kept} No other trial finished."
    challenger = _trial_named(findings, control["challenger"])
    others = sum(score_in(trial, "val") is not None for trial in findings["trials"]) - 1
    subject = "The other trial" if others == 1 else f"The best of {others:,} other trials"
    rows = counted(metrics["val_rows"], "validation row")
    return f"{kept} {subject}, {challenger['label']}, differs from it on {rows} by {_margin(control)}."


def _winner_is(findings: SearchFindings, metrics: Metrics) -> str:
    trials = findings["trials"]
    best = _trial_named(findings, findings["best_trial"])
    best_score = score_in(best, "val")
    rows = metrics["val_rows"]
    validation = f"{percent_of_rows(best_score, rows)} on {counted(rows, 'validation row')}"
    ties = sum(score_in(trial, "val") == best_score for trial in trials) - 1
    if ties:
        validation += f" (as {'does' if ties == 1 else 'do'} {counted(ties, 'other')})"
    return (
        f"The winner of {counted(len(trials), 'trial')} is {best['label']}, which scores {validation}, and "
        f"{describe_test_score(metrics)} on the test rows."
    )


def _winner_against(name: str, baseline: BaselineSummary, metrics: Metrics) -> str:
    test_score = score_in(baseline, "test")
    if test_score is None:
        return f"It cannot be held against {name}, as that failed."
    shortfall = test_score - score_in(metrics, "test")
    subject = f"{name}," if "," in name else name
    test = f"On the test rows {subject} scores {describe_test_score(baseline)}"
    if shortfall > 0:
        test += f", so the winner is {_rough_points(shortfall)} points worse there"
    if baseline["verdict"] is None:
        return f"{test}."
    return f"{test}. On the validation rows the winner differs from it by {_margin(baseline)}."


def _rough_points(difference: float) -> str:
    """Return a difference that has no interval, to a tenth of a point."""
    return "under 0.1" if difference < 0.001 else f"{100 * difference:.1f}"


def _margin(baseline: BaselineSummary) -> str:
    difference = f"{points(baseline['difference'])} points"
    if not baseline["interval"] or not baseline["verdict"]:
        return f"{difference}, of which so few rows can say nothing"
    return f"{difference} (95% interval {interval(baseline['interval'])}), which is {_VERDICTS[baseline['verdict']]}"


def _trial_named(findings: SearchFindings, name: str) -> TrialSummary:
    return next(trial for trial in findings["trials"] if trial["name"] == name)
