"""Fills a template, and stores the page. Every value is escaped, and the page's policy lets no script run."""

from typing import Any

import jinja2

from ical_ray.report import charts, sentences
from ical_ray.runs.stored import REPORT, Stored
from ical_ray.tasks.metrics import score_in


def write_page(owner: Stored, template: str, **values: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ical_ray.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"words": sentences, "pen": charts.pen, "score_in": score_in}
    environment.filters |= {name: getattr(sentences, name) for name in ("percent", "degrees", "points", "interval")}
    page = environment.get_template(template).render(name=owner.folder.name, **values)
    (owner.folder / REPORT).write(page.encode(errors="replace"))
