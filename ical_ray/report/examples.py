"""Test rows as a report quotes them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ical_ray.data.dataset import Dataset
from ical_ray.pipelines.model_config import InputConfig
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
        text, image = preview_of(scored.config.inputs, inputs[row])
        return Example(dataset.id_of(row), scores, text, image)

    return quote


def preview_of(config: InputConfig, item: Any, file_format: str = "PNG") -> tuple[str | None, str | None]:
    """Return an input as a page shows it: a text and None, or None and an image's data URI."""
    preview = config.preview(item, IMAGE_PIXELS, file_format)
    if isinstance(preview, bytes):
        return None, charts.data_uri(f"image/{file_format.lower()}", preview)
    return _shorten(preview), None


def _shorten(text: str) -> str:
    return text if len(text) <= TEXT_CHARACTERS else f"{text[:TEXT_CHARACTERS]}…"
