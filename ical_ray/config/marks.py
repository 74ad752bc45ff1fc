"""The properties that a key of a job can have. Its field in `job.py` lists them, as in `Annotated[str, Mark.PATH]`."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any


class Mark(Enum):
    """A property of one key. On a section's field, such as `Job.scaling`, it holds for all the section's keys."""

    PATH = auto()
    """It is a path or a URI. A path is made absolute as soon as it is given."""
    PATH_OR_NAME = auto()
    """It is treated as a path if such a file exists, and else as the name of a download."""
    DATA_FILES = auto()
    """It locates data. A resumed run compares the data's fingerprint."""
    MODEL_FILES = auto()
    """It locates pretrained files. A resumed run compares their fingerprint."""
    MAY_DIFFER = auto()
    """It may change when a run or a study is resumed."""
    SHARED_BY_TRIALS = auto()
    """All trials of a study have one value, so no arm or search space may set it."""
    READING = auto()
    """It says how a table or an image is read, so `predict` and `evaluate` take it too."""
    NAMES_CELLS = auto()
    """It names classes or columns. Those may look like URIs, and must not be scrubbed of credentials."""


@dataclass(frozen=True)
class WhenAbsent:
    """The value that a stored job means by lacking the key, because it was written before the key existed."""

    value: Any
