"""What surrounds a call from Python: the frames that it is given, and in a notebook what it shows."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from ical_ray.cli.display import ProgressView
from ical_ray.environment import in_notebook
from ical_ray.io.frames import Frames, lending_frames
from ical_ray.notebook.display import showing

Fields = TypeVar("Fields", bound=Mapping[str, Any])


@dataclass(frozen=True)
class Call:
    verb: str
    frames: Frames
    progress: ProgressView

    def result(self, fields: Fields) -> Fields:
        """Return the mapping, which in a notebook also displays as a summary."""
        if not in_notebook():
            return fields
        from ical_ray.notebook.results import Result

        return cast(Fields, Result(fields, self.verb))


@contextmanager
def calling(verb: str, level: int = logging.INFO) -> Iterator[Call]:
    """Give a call its frames and its view of progress. A notebook is also shown the notices from `level` up."""
    view = showing(level) if in_notebook() else nullcontext(ProgressView(has_bar=False))
    with lending_frames() as frames, view as progress:
        yield Call(verb, frames, progress)
