"""Finds the files that a generator needs, and refuses those on which OpenCV would crash or silently find nothing."""

import gzip
import zlib
from collections.abc import Sequence
from pathlib import Path

from ical_ray.config.job import Hypotheses
from ical_ray.errors import JobError
from ical_ray.pipelines.hcp.proposals import bing
from ical_ray.pipelines.hcp.proposals.proposer import EDGE_MODEL, Files

_FOREST_KEYS = ("options", "childs", "featureIds", "thresholds", "edgeBoundaries", "edgeBins")


def model_files(settings: Hypotheses) -> Files:
    """Return the content of the files that the job's generator needs, by name."""
    if settings.generator == "bing":
        folder = Path(settings.model_dir) if settings.model_dir else bing.download()
        remedy = (
            "hypotheses.model_dir should hold BING's nine ObjNessB2W8*.yml.gz files. Without it they are downloaded."
        )
        return {name: _read_model_file(folder / name, ["opencv-matrix"], remedy) for name in bing.CHECKSUMS}
    if settings.generator == "edgeboxes" and settings.edge_model:
        remedy = "hypotheses.edge_model should be OpenCV's structured-edge model.yml.gz. Gradient edges need no file."
        return {EDGE_MODEL: _read_model_file(Path(settings.edge_model), _FOREST_KEYS, remedy)}
    return {}


def _read_model_file(path: Path, expected_words: Sequence[str], remedy: str) -> bytes:
    try:
        content = path.read_bytes()
        text = gzip.decompress(content)
    except (OSError, EOFError, zlib.error) as error:
        raise JobError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}. {remedy}") from None
    if not all(word.encode() in text for word in expected_words):
        raise JobError(f"{path} holds something else than the model. {remedy}")
    return content
