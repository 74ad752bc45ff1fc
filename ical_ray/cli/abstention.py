"""What `abstain.precision` comes to, for a person."""

from ical_ray.metrics.selective import RISK
from ical_ray.report.formatting import percent_of_rows, whole_percent
from ical_ray.runs.abstention import why_nothing_is_accepted
from ical_ray.runs.records import Abstention


def abstention_fields(abstention: Abstention | None, rows: int) -> dict[str, str]:
    """Return the summary's lines by their labels. So many rows were scored."""
    if not abstention:
        return {}
    threshold = abstention["threshold"]
    if threshold is None:
        return {"Abstention": why_nothing_is_accepted(abstention["precision"], abstention["rows_needed"])}
    accepted = f"{whole_percent(abstention['accepted_share'])} of the scored rows"
    if abstention["accepted_precision"] is not None:
        right = percent_of_rows(abstention["accepted_precision"], round(abstention["accepted_share"] * rows))
        accepted += f", and {right} of those are right"
    return {"Abstention": describe_threshold(threshold, abstention["precision"]), "Accepted": accepted}


def describe_threshold(threshold: float, precision: float) -> str:
    return f"below a confidence of {threshold:g}, for {100 * precision:g}% precision, with {1 - RISK:.0%} confidence"
