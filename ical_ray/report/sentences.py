"""Findings and figures in words, for the report and the terminal alike."""

import itertools
from collections.abc import Sequence
from typing import Any

from ical_ray.tasks.metrics import metric_in, metric_of_key, score_in

Row = dict[str, Any]  # an arm or a trial, as in the JSON
MOST_ARMS_NAMED = 3  # with their differences, in one sentence


def percent(share: float | None) -> str:
    return "" if share is None else f"{share:.2%}"


def degrees(angle: float | None) -> str:
    return "" if angle is None else f"{angle:.1f}°"


def points(difference: float | None) -> str:
    """In percentage points. One that is not zero never reads as zero, since its sign may decide a verdict."""
    if difference is None:
        return ""
    value = round(100 * difference, 9)
    return "0.00" if not value else f"{value:+.2f}" if abs(value) >= 0.005 else f"{value:+.1g}"


def interval(ends: Sequence[float] | None) -> str:
    return f"{points(ends[0])} to {points(ends[1])}" if ends else ""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _listed(items: Sequence[str]) -> str:
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else items[0]


def _quoted(name: str) -> str:
    return f"“{name}”"


def run_finding(result: dict[str, Any]) -> str:
    metrics = result["metrics"]
    if metric_in(metrics).name == "map":
        return _label_sets_finding(result)
    score = f"The model labels {metrics['test_accuracy']:.1%} of {counted(metrics['test_rows'], 'test row')} correctly."
    if not result["confused"]:
        return score
    pair, errors = result["confused"][0], round((1 - metrics["test_accuracy"]) * metrics["test_rows"])
    share = (
        "Its one error is"
        if errors == 1
        else f"Of its {errors:,} errors, {pair['errors']:,} fall{'s' * (pair['errors'] == 1)}"
    )
    return (
        f"{score} {share} between {_listed([_quoted(name) for name in pair['classes']])}, "
        f"whose class vectors stand {degrees(pair['angle_degrees'])} apart."
    )


def _label_sets_finding(result: dict[str, Any]) -> str:
    metrics, ((worst, its_scores), *_) = result["metrics"], by_ap(result["classes"])
    score = f"The model's mAP on {counted(metrics['test_rows'], 'test row')} is {metrics['test_map']:.1%}."
    return (
        score if its_scores["ap"] == 1 else f"{score} Its weakest class is {_quoted(worst)}, at {its_scores['ap']:.1%}."
    )


def by_ap(classes: dict[str, Row]) -> list[tuple[str, Row]]:
    return sorted(classes.items(), key=lambda item: 2 if item[1]["ap"] is None else item[1]["ap"])


def left_out(metrics: dict[str, Any]) -> str | None:
    names = [_quoted(name) for name in metrics.get("classes_left_out", [])]
    return f"mAP and F1 leave out what no test row has: {_listed(names)}." if names else None


def measure_of(scores: dict[str, Any]) -> str:
    """`accuracy` or `mAP`, for an arm or for metrics."""
    return (metric_of_key(scores["metric"]) if "metric" in scores else metric_in(scores)).label


def correlation_finding(correlation: float) -> str:
    if abs(correlation) < 0.2:
        return "In this run, the angle says little about which classes are confused."
    if correlation > 0:
        return "In this run, classes at a wider angle are confused more often, against the premise of ICAL."
    return f"In this run, classes at a smaller angle are confused {'somewhat ' * (correlation > -0.5)}more often."


def design_of(folds: int, seeds: int) -> str:
    if folds == 1:
        return f"one split with {counted(seeds, 'seed')}"
    return f"{folds} folds" + (f" with {seeds} seeds each" if seeds > 1 else "")


def design_of_arm(arm: Row) -> str:
    return design_of(arm["folds"], arm["seeds"])


def cells(arms: Sequence[Row]) -> list[list[Row]]:
    """The arms, by data set and model. Each list starts with its baseline."""
    starts = [place for place, arm in enumerate(arms) if arm["baseline"] is None]
    return [list(arms[start:end]) for start, end in itertools.pairwise([*starts, len(arms)])]


def verdict_word(arm: Row) -> str:
    return "failed" if arm["status"] == "failed" else arm["verdict"] or "baseline"


def notes(arms: Sequence[Row]) -> list[str]:
    """What one cell's table leaves unsaid."""
    failures = [f"{arm['name']} failed. {arm['error']}" for arm in arms if arm["error"]]
    return failures + [
        f"{arm['name']}, in {len(arm['warnings'])} of {counted(len(arm['trials']), 'trial')}: {arm['warnings'][0]}"
        for arm in arms
        if arm["warnings"]
    ]


def comparison_finding(arms: Sequence[Row]) -> str:
    if len(grouped := cells(arms)) == 1:
        return _cell_finding(arms)
    words = [verdict_word(arm) for arm in arms if arm["baseline"] is not None]
    counts = [f"{words.count(word)} {word}" for word in ("better", "worse", "inconclusive", "failed") if word in words]
    lost = sum(own[0]["status"] == "failed" for own in grouped)
    failures = f" In {counted(lost, 'table')} the baseline failed, which leaves no verdict." if lost else ""
    return (
        f"Of {len(words)} comparisons with a baseline: {_listed(counts)}.{failures} Each of the {len(grouped)} tables "
        "holds at 95% on its own, so about one in twenty may show a verdict by chance."
    )


def _cell_finding(arms: Sequence[Row]) -> str:
    baseline, *others = arms
    if baseline["status"] == "failed":
        return f"The baseline, {baseline['name']}, failed, so there is no verdict."
    said = []
    for word in "better", "worse":
        if own := [arm for arm in others if arm["verdict"] == word]:
            said.append(f"{_with_gaps(own)} {'is' if len(own) == 1 else 'are'} {word} than {baseline['name']}.")
    if own := [arm for arm in others if arm["verdict"] == "inconclusive"]:
        if own[0]["interval"]:
            said.append(f"{_with_gaps(own)} cannot be told apart from {baseline['name']} on this data.")
        else:
            said.append(
                f"One seed gives no interval, so {_with_gaps(own)} {'has' if len(own) == 1 else 'have'} no verdict."
            )
    if own := [arm for arm in others if arm["status"] == "failed"]:
        said.append(f"{_listed([arm['name'] for arm in own])} failed.")
    return " ".join(said)


def _with_gaps(arms: Sequence[Row]) -> str:
    def gap(arm: Row) -> str:
        ends = f", 95% interval {interval(arm['interval'])}" if arm["interval"] and len(arms) == 1 else ""
        return f"{arm['name']} ({points(arm['difference'])} points{ends})"

    if len(arms) > MOST_ARMS_NAMED:
        lowest, *_, highest = sorted(arms, key=lambda arm: arm["difference"])
        return f"{len(arms)} arms, from {gap(lowest)} to {gap(highest)},"
    return _listed([gap(arm) for arm in arms])


def by_score(trials: Sequence[Row]) -> list[Row]:
    return sorted(trials, key=lambda trial: 1 if (score := score_in(trial, "val")) is None else -score)


def trial_status(trial: Row, best: str) -> str:
    if trial["name"] == best:
        return "winner"
    return f"stopped at epoch {trial['epochs']}" if trial["status"] == "stopped" else trial["status"]


def search_finding(findings: dict[str, Any], result: dict[str, Any]) -> str:
    trials, metrics = findings["trials"], result["metrics"]
    best = next(trial for trial in trials if trial["name"] == findings["best_trial"])
    ties = sum(score_in(trial, "val") == score_in(best, "val") for trial in trials) - 1
    tied = f" (as {'does' if ties == 1 else 'do'} {counted(ties, 'other')})" if ties else ""
    return (
        f"The best of {counted(len(trials), 'trial')} is {best['label']}, which scores {score_in(best, 'val'):.1%} on "
        f"{counted(metrics['val_rows'], 'validation row')}{tied}, and {score_in(metrics, 'test'):.1%} on the test "
        "rows. That is no verdict, since the winner was selected for its score."
    )
