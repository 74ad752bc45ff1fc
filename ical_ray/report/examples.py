"""Test rows as a report quotes them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ical_ray.data.dataset import Dataset
from ical_ray.report import charts
from ical_ray.report.scored_run import ScoredRun

TEXT_CHARACTERS = 400
IMAGE_PIXELS = 160


class ClassProbability(NamedTuple):
    name: str
    probability: float
    style: str = ""  # a class of style.css
    remark: str = ""  # follows the name


@dataclass(frozen=True)
class Example:
    """A test row. It has either a text or an image."""

    id: str
    scores: list[ClassProbability]
    text: str | None = None
    image: str | None = None  # a data URI


Quote = Callable[[int, list[ClassProbability]], Example]


def quoter(scored: ScoredRun, dataset: Dataset, places: Sequence[int]) -> Quote:
    """Read the inputs at these places among the test rows, and return a function that quotes one with its scores."""
    rows = scored.run.rows("test").tolist()
    inputs = dataset.inputs_of([rows[place] for place in places])

    def quote(place: int, scores: list[ClassProbability]) -> Example:
        row = rows[place]
        preview = scored.config.inputs.preview(inputs[row], IMAGE_PIXELS, "PNG")
        if isinstance(preview, bytes):
            return Example(dataset.id_of(row), scores, image=charts.data_uri("image/png", preview))
        return Example(dataset.id_of(row), scores, text=_shorten(preview))

    return quote


def _shorten(text: str) -> str:
    return text if len(text) <= TEXT_CHARACTERS else f"{text[:TEXT_CHARACTERS]}…"
