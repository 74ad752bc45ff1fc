"""Fills a template, and stores the page. Every value is escaped, and the page's policy lets no script run."""

import re
from typing import Any

import jinja2
from markupsafe import Markup, escape

from ical_ray.report import charts, formatting, sentences
from ical_ray.runs.stored import REPORT, Stored
from ical_ray.tasks.metrics import score_in

_JOINED_WORDS = re.compile(r"(?<!\S)[^\s_/]*[_/]\S*")


def breakable(text: str) -> Markup:
    """Return the text as HTML in which `a_long_name` moves to the next line whole, or else breaks between its words."""

    def mark(name: re.Match[str]) -> str:
        with_breaks = re.sub(r"(?<=[_/])(?=[^_/])", "<wbr>", name[0])
        return f'<span class="whole">{with_breaks}</span>'

    return Markup(_JOINED_WORDS.sub(mark, str(escape(text))))


_GLOBALS: dict[str, Any] = {
    "sentences": sentences,
    "counted": formatting.counted,
    "pen": charts.pen,
    "score_in": score_in,
}
_FILTERS: dict[str, Any] = {
    "breakable": breakable,
    "percent": formatting.percent,
    "whole_percent": formatting.whole_percent,
    "exact_percent": formatting.exact_percent,
    "rounded_percent": formatting.rounded_percent,
    "percent_of_rows": formatting.percent_of_rows,
    "percent_range": formatting.percent_range,
    "with_interval": formatting.with_interval,
    "confidence": formatting.confidence,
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
