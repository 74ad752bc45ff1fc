"""Fills a template, and stores the page. Every value is escaped, and the page's policy lets no script run."""

from typing import Any

import jinja2

from ical_ray.report import charts, formatting, sentences
from ical_ray.runs.stored import REPORT, Stored
from ical_ray.tasks.metrics import score_in

_GLOBALS: dict[str, Any] = {
    "sentences": sentences,
    "counted": formatting.counted,
    "pen": charts.pen,
    "score_in": score_in,
}
_FILTERS: dict[str, Any] = {
    "percent": formatting.percent,
    "degrees": formatting.degrees,
    "points": formatting.points,
    "interval": formatting.interval,
}


def write_page(owner: Stored, template: str, **values: Any) -> None:
    """Write the report of a run's or a study's folder, from a template and the values that it names."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ical_ray.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(_GLOBALS)
    environment.filters.update(_FILTERS)
    page = environment.get_template(template).render(name=owner.folder.name, **values)
    (owner.folder / REPORT).write(page.encode(errors="replace"))
