"""The tables of the summaries."""

from collections.abc import Mapping, Sequence

from ical_ray.cli.display import plain
from ical_ray.cli.layout import Column, Table
from ical_ray.report.formatting import degrees, exact_percent, interval, percent, points, whole_percent
from ical_ray.report.ordering import best_first
from ical_ray.report.search_sentences import trial_status
from ical_ray.report.sentences import verdict_word
from ical_ray.studies.records import ArmSummary, SearchFindings
from ical_ray.tasks.metrics import score_in
from ical_ray.tasks.records import ClassScores, ConfusedPair

MOST_TRIALS = 10
MOST_CLASSES = 20
MOST_WEAK_CLASSES = 5
MOST_PAIRS = 3
_VERDICT_STYLES = {"better": "bold green", "worse": "bold red", "failed": "red"}


def class_sizes_table(classes: Mapping[str, int], rows: int) -> Table:
    """Return a table of the classes by size. Of many, it has the largest and the smallest."""
    table = Table("Class", [Column("Rows"), Column("Share")])
    ranked = sorted(classes.items(), key=lambda item: -item[1])
    half = MOST_CLASSES // 2
    for rank, (name, count) in enumerate(ranked):
        if rank < half or rank >= len(ranked) - half:
            table.add_row(name, f"{count:,}", percent(count / rows))
        elif rank == half:
            table.add_row(f"… {len(ranked) - MOST_CLASSES:,} more", style="dim")
    return table


def confused_pairs_table(pairs: Sequence[ConfusedPair], with_angles: bool) -> Table:
    table = Table("Most confused", [Column("Errors"), Column("Angle")] if with_angles else [Column("Errors")])
    for pair in pairs[:MOST_PAIRS]:
        figures = [f"{pair['errors']:,}"]
        if with_angles:
            figures.append(degrees(pair["angle_degrees"]))
        table.add_row(" ↔ ".join(pair["classes"]), *figures)
    return table


def weakest_classes_table(weakest: Sequence[tuple[str, ClassScores]]) -> Table:
    """Return a table of the first few of these classes."""
    has_ap = "ap" in weakest[0][1]
    headers = ["F1", "Precision", "Recall", "Rows"]
    if has_ap:
        headers.insert(1, "AP")
    table = Table("Weakest classes", list(map(Column, headers)))
    for name, scores in weakest[:MOST_WEAK_CLASSES]:
        shares = [scores["f1"], scores["precision"], scores["recall"]]
        if has_ap:
            shares.insert(1, scores["ap"])
        table.add_row(name, *map(whole_percent, shares), f"{scores['rows']:,}")
    return table


def arms_table(arms: Sequence[ArmSummary]) -> Table:
    has_published = any(arm["published"] is not None for arm in arms)
    headers = ["Mean", "Difference", "95% interval", "Angle"]
    if has_published:
        headers.insert(0, "Published")
    table = Table("Arm", [*map(Column, headers), Column("Verdict", is_number=False)])
    for arm in arms:
        figures = [
            percent(arm["mean"]),
            points(arm["difference"]),
            interval(arm["interval"]),
            degrees(arm["min_angle_degrees"]),
        ]
        if has_published:
            figures.insert(0, exact_percent(arm["published"]))
        verdict = verdict_word(arm)
        table.add_row(arm["name"], *figures, plain(verdict, _VERDICT_STYLES.get(verdict, "")))
    return table


def class_ap_table(aps_by_arm: Sequence[Mapping[str, float | None]]) -> Table:
    """Return a table of each class's AP in each arm. Arms are numbered, since a dozen names would not fit."""
    table = Table("AP", [Column(str(number)) for number in range(1, len(aps_by_arm) + 1)])
    names = list(aps_by_arm[0])
    for name in names[:MOST_CLASSES]:
        table.add_row(name, *(whole_percent(aps[name]) for aps in aps_by_arm))
    if len(names) > MOST_CLASSES:
        table.add_row(f"… {len(names) - MOST_CLASSES:,} more", style="dim")
    return table


def trials_table(findings: SearchFindings) -> Table:
    """Return a table of the best trials, of the winner, and of the first, which may be the control."""
    trials = findings["trials"]
    best_trial = findings["best_trial"]
    table = Table("Trial", [Column("Validation"), Column("Angle"), Column("Status", is_number=False)])
    for rank, trial in enumerate(best_first(trials)):
        if rank >= MOST_TRIALS and trial is not trials[0] and trial["name"] != best_trial:
            continue
        cells = [percent(score_in(trial, "val")), degrees(trial["min_angle_degrees"]), trial_status(trial, findings)]
        table.add_row(f"{trial['name']} {trial['label']}", *cells, style="bold" if trial["name"] == best_trial else "")
    return table
