"""The report of an audit: the classes to merge, the likeliest suspects, and the changes that are suggested most."""

from collections import Counter
from collections.abc import Sequence

from ical_ray.audits.folder import Audit
from ical_ray.audits.records import AuditFindings, Suspect
from ical_ray.report import charts
from ical_ray.report.page import write_page
from ical_ray.runs.resolved_job import ResolvedJob

SHOWN_SUSPECTS = 24
MOST_SUSPECTS = {"text": 300, "image": 96}  # the others are folded away, up to this many in all
SHOWN_CHANGES = 10
IMAGE_PIXELS = 112


def write_audit_report(audit: Audit, findings: AuditFindings, resolved: ResolvedJob, rows: Sequence[int]) -> None:
    """Write the page. `rows` are the suspects' numbers in the dataset."""
    quoted_rows = rows[: MOST_SUSPECTS[findings["modality"]]]
    images = _thumbnails(resolved, quoted_rows) if findings["modality"] == "image" else [None] * len(quoted_rows)
    quoted = list(zip(findings["suspects"], images, strict=False))
    changes = Counter(map(change_of, findings["suspects"])).most_common(SHOWN_CHANGES)
    write_page(
        audit,
        "audit.html",
        finding=findings["finding"],
        warnings=findings["warnings"],
        audit=findings,
        shown=quoted[:SHOWN_SUSPECTS],
        folded=quoted[SHOWN_SUSPECTS:],
        changes=[(change, count) for change, count in changes if count > 1],
        short_id=short_id,
        job=audit.keys(),
        record=audit.record(),
    )


def change_of(suspect: Suspect) -> tuple[str, str]:
    """Return the labels that a suspect would lose, and those that it would gain. Either may be empty."""
    label = suspect["label"]
    suggested = suspect["suggested"]
    if isinstance(label, str) and isinstance(suggested, str):
        return label, suggested
    lost = [name for name in label if name not in suggested]
    gained = [name for name in suggested if name not in label]
    return ", ".join(lost), ", ".join(gained)


def short_id(suspect: Suspect) -> str:
    """Return the id. One that is a place keeps its line and its file's name, and for a whole file its folder's too."""
    file = suspect["file"]
    if not file or not suspect["id"].startswith(file):
        return suspect["id"]
    line = suspect["id"].removeprefix(file)
    parts = file.split("/")
    return parts[-1] + line if line else "/".join(parts[-2:])


def _thumbnails(resolved: ResolvedJob, rows: Sequence[int]) -> list[str | None]:
    uris: list[str | None] = []
    images = resolved.dataset.inputs_of(rows)
    for row in rows:
        thumbnail = resolved.pipeline.config.inputs.preview(images[row], IMAGE_PIXELS, "JPEG")
        assert isinstance(thumbnail, bytes)
        uris.append(charts.data_uri("image/jpeg", thumbnail))
    return uris
