"""What `ical inspect` prints of the rows' groups and times."""

from ical_ray.runs.records import InspectResult

_TITLES = {"train": "Training times", "val": "Validation times", "test": "Test times"}


def split_fields(result: InspectResult) -> dict[str, str]:
    """Return each line's text by its title."""
    fields = {}
    if result["groups"] is not None:
        fields["Groups"] = f"{result['groups']:,}"
    for split, (oldest, newest) in (result["times"] or {}).items():
        fields[_TITLES[split]] = oldest if oldest == newest else f"{oldest} to {newest}"
    return fields
