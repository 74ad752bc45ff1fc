"""How a run was set up, and what a comparison found, in words, for the report and the terminal alike."""

from collections.abc import Sequence

from ical_ray.report.formatting import counted, interval, listed, points
from ical_ray.report.ordering import group_by_cell
from ical_ray.runs.records import CrossValidated
from ical_ray.studies.records import ArmSummary
from ical_ray.tasks.metrics import metric_of_key

MOST_ARMS_NAMED = 3  # with their differences, in one sentence
MEMBERS = {"head": "head", "ngrams": "n-grams", "probe": "probe", "label_names": "probe with class names"}

# Runs


def describe_rows(sizes: dict[str, int], folds: int = 0, tests_by_folds: bool = False) -> str:
    """Return how many rows each split has, or that cross-validation takes the place of some."""
    if folds < 2:
        return "{train:,} training, {val:,} validation and {test:,} test rows".format(**sizes)
    if tests_by_folds:
        return f"{sizes['train']:,} rows, all trained on. Cross-validation in {folds} folds chooses and scores"
    rows = "{train:,} training and {test:,} test rows".format(**sizes)
    return f"{rows}. Cross-validation in {folds} folds takes the place of validation rows"


def cross_validation_note(cross_validation: CrossValidated) -> str:
    """Return where the scores of a run that cross-validated come from."""
    scores = "These scores come" if cross_validation["gives_test_score"] else "The validation score comes"
    return (
        f"{scores} from cross-validation in {cross_validation['folds']} folds: each row was scored by a model that "
        "had not seen it. The kept model was trained on all those rows, and so is likely to be a little better."
    )


def describe_members(weights: dict[str, float]) -> str:
    """Return an ensemble's members with their weights, without those that validation gave none."""
    return " + ".join(f"{weight:.2f} × {MEMBERS[name]}" for name, weight in weights.items() if weight >= 0.005)


# Comparisons


def describe_design(folds: int, seeds: int) -> str:
    if folds == 1:
        return f"one split with {counted(seeds, 'seed')}"
    if seeds == 1:
        return f"{folds} folds"
    return f"{folds} folds with {seeds} seeds each"


def describe_scores(arm: ArmSummary) -> str:
    """Return what an arm's scores are, as in "test accuracy on 5 folds"."""
    return f"test {metric_of_key(arm['metric']).label} on {describe_design(arm['folds'], arm['seeds'])}"


def verdict_word(arm: ArmSummary) -> str:
    if arm["status"] == "failed":
        return "failed"
    return arm["verdict"] or "baseline"


def cell_notes(arms: Sequence[ArmSummary]) -> list[str]:
    """Return the failures and the warnings that one cell's table does not show."""
    notes = [f"{arm['name']} failed. {arm['error']}" for arm in arms if arm["error"]]
    for arm in arms:
        warnings = arm["warnings"]
        if warnings:
            notes.append(f"{arm['name']}, in {len(warnings)} of {counted(len(arm['trials']), 'trial')}: {warnings[0]}")
    return notes


def comparison_finding(arms: Sequence[ArmSummary]) -> str:
    """Return the verdicts of one cell, or a count of those of several."""
    cells = group_by_cell(arms)
    if len(cells) == 1:
        return _cell_finding(arms)
    words = [verdict_word(arm) for arm in arms if arm["baseline"] is not None]
    counts = [f"{words.count(word)} {word}" for word in ("better", "worse", "inconclusive", "failed") if word in words]
    sentences = [f"Of {len(words)} comparisons with a baseline: {listed(counts)}."]
    failed_baselines = sum(cell[0]["status"] == "failed" for cell in cells)
    if failed_baselines:
        sentences.append(f"In {counted(failed_baselines, 'table')} the baseline failed, which leaves no verdict.")
    sentences.append(
        f"Each of the {len(cells)} tables holds at 95% on its own, so about one in twenty may show a verdict by chance."
    )
    return " ".join(sentences)


def _cell_finding(arms: Sequence[ArmSummary]) -> str:
    baseline, *others = arms
    if baseline["status"] == "failed":
        return f"The baseline, {baseline['name']}, failed, so there is no verdict."
    sentences = []
    for verdict in ("better", "worse", "inconclusive"):
        with_verdict = [arm for arm in others if arm["verdict"] == verdict]
        if with_verdict:
            sentences.append(_verdict_sentence(with_verdict, verdict, baseline["name"]))
    failed = [arm["name"] for arm in others if arm["status"] == "failed"]
    if failed:
        sentences.append(f"{listed(failed)} failed.")
    return " ".join(sentences)


def _verdict_sentence(arms: Sequence[ArmSummary], verdict: str, baseline: str) -> str:
    subject = _name_with_differences(arms)
    is_one = len(arms) == 1
    if verdict != "inconclusive":
        return f"{subject} {'is' if is_one else 'are'} {verdict} than {baseline}."
    if arms[0]["interval"]:
        return f"{subject} cannot be told apart from {baseline} on this data."
    return f"One seed gives no interval, so {subject} {'has' if is_one else 'have'} no verdict."


def _name_with_differences(arms: Sequence[ArmSummary]) -> str:
    """Return the arms as a sentence's subject. One alone gets its interval, and of many only the extremes are named."""

    def describe(arm: ArmSummary) -> str:
        figures = f"{points(arm['difference'])} points"
        if arm["interval"] and len(arms) == 1:
            figures += f", 95% interval {interval(arm['interval'])}"
        return f"{arm['name']} ({figures})"

    if len(arms) > MOST_ARMS_NAMED:
        lowest, *_, highest = sorted(arms, key=lambda arm: arm["difference"] or 0.0)
        return f"{len(arms)} arms, from {describe(lowest)} to {describe(highest)},"
    return listed([describe(arm) for arm in arms])
