"""The tables of the summaries."""

from collections.abc import Mapping, Sequence

from rich import box
from rich.table import Column, Table

from ical_ray.cli.display import plain
from ical_ray.report.formatting import degrees, interval, percent, points
from ical_ray.report.ordering import best_first, weakest_first
from ical_ray.report.search_sentences import trial_status
from ical_ray.report.sentences import verdict_word
from ical_ray.studies.records import ArmSummary, SearchFindings
from ical_ray.tasks.metrics import score_in
from ical_ray.tasks.records import ClassScores, ConfusedPair

MOST_TRIALS = 10
MOST_CLASSES = 20
_VERDICT_STYLES = {"better": "bold green", "worse": "bold red", "failed": "red"}


def class_sizes_table(classes: Mapping[str, int], rows: int) -> Table:
    """Return a table of the classes by size. Of many, it has the largest and the smallest."""
    table = _table(_text("Class"), _number("Rows"), _number("Share"))
    ranked = sorted(classes.items(), key=lambda item: -item[1])
    half = MOST_CLASSES // 2
    for rank, (name, count) in enumerate(ranked):
        if rank < half or rank >= len(ranked) - half:
            table.add_row(plain(name), f"{count:,}", f"{count / rows:.1%}")
        elif rank == half:
            table.add_row(f"… {len(ranked) - MOST_CLASSES:,} more", style="dim")
    return table


def confused_pairs_table(pairs: Sequence[ConfusedPair]) -> Table:
    table = _table(_text("Most confused"), _number("Errors"), _number("Angle"))
    for pair in pairs:
        table.add_row(plain(" ↔ ".join(pair["classes"])), f"{pair['errors']:,}", degrees(pair["angle_degrees"]))
    return table


def weakest_classes_table(classes: Mapping[str, ClassScores]) -> Table:
    """Return a table of the classes with the lowest average precision."""
    header = "Weakest classes" if len(classes) > MOST_CLASSES else "Class"
    table = _table(_text(header), _number("Rows"), _number("AP"), _number("Precision"), _number("Recall"))
    for name, scores in weakest_first(classes, by="ap")[:MOST_CLASSES]:
        figures = [percent(scores["ap"]), percent(scores["precision"]), percent(scores["recall"])]
        table.add_row(plain(name), f"{scores['rows']:,}", *figures)
    return table


def arms_table(arms: Sequence[ArmSummary]) -> Table:
    has_published = any(arm["published"] is not None for arm in arms)
    headers = ["Mean", "Difference", "95% interval", "Angle"]
    if has_published:
        headers.insert(0, "Published")
    table = _table(_text("Arm"), *map(_number, headers), _text("Verdict"))
    for arm in arms:
        figures = [
            percent(arm["mean"]),
            points(arm["difference"]),
            interval(arm["interval"]),
            degrees(arm["min_angle_degrees"]),
        ]
        if has_published:
            figures.insert(0, percent(arm["published"]))
        verdict = verdict_word(arm)
        table.add_row(plain(arm["name"]), *map(plain, figures), plain(verdict, _VERDICT_STYLES.get(verdict, "")))
    return table


def class_ap_table(aps_by_arm: Sequence[Mapping[str, float | None]]) -> Table:
    """Return a table of each class's AP in each arm. Arms are numbered, since a dozen names would not fit."""
    numbers = [str(number) for number in range(1, len(aps_by_arm) + 1)]
    table = _table(_text("AP, %"), *map(_number, numbers))
    names = list(aps_by_arm[0])
    for name in names[:MOST_CLASSES]:
        table.add_row(plain(name), *(_narrow_percent(aps[name]) for aps in aps_by_arm))
    if len(names) > MOST_CLASSES:
        table.caption = f"The report has the other {len(names) - MOST_CLASSES:,}."
    return table


def trials_table(findings: SearchFindings) -> Table:
    """Return a table of the best trials, of the winner, and of the first, which may be the control."""
    trials = findings["trials"]
    best_trial = findings["best_trial"]
    table = _table(_text("Trial"), _text("Keys"), _number("Validation"), _number("Angle"), _text("Status"))
    for rank, trial in enumerate(best_first(trials)):
        if rank >= MOST_TRIALS and trial is not trials[0] and trial["name"] != best_trial:
            continue
        cells = [
            trial["name"],
            trial["label"],
            percent(score_in(trial, "val")),
            degrees(trial["min_angle_degrees"]),
            trial_status(trial, findings),
        ]
        table.add_row(*map(plain, cells), style="bold" if trial["name"] == best_trial else "")
    return table


def _narrow_percent(share: float | None) -> str:
    """Return a percentage in at most four characters."""
    return "" if share is None else f"{100 * share:.1f}".replace("100.0", "100")


def _text(header: str) -> Column:
    return Column(header, overflow="fold")


def _number(header: str) -> Column:
    return Column(header, justify="right", no_wrap=True)


def _table(*columns: Column) -> Table:
    return Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
