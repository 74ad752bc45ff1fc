"""Finds the files that a generator needs, and refuses those on which OpenCV would crash or silently find nothing."""

import gzip
import zlib
from collections.abc import Sequence
from pathlib import Path

from ical_ray.config.job import Hypotheses
from ical_ray.errors import JobError
from ical_ray.pipelines.hcp.proposals import bing
from ical_ray.pipelines.hcp.proposals.proposer import EDGE_MODEL, Files

_FOREST = ("options", "childs", "featureIds", "thresholds", "edgeBoundaries", "edgeBins")


def model_files(settings: Hypotheses) -> Files:
    if settings.generator == "bing":
        folder = Path(settings.model_dir) if settings.model_dir else bing.download()
        remedy = (
            "hypotheses.model_dir should hold BING's nine ObjNessB2W8*.yml.gz files. Without it they are downloaded."
        )
        return {name: _read(folder / name, ["opencv-matrix"], remedy) for name in bing.CHECKSUMS}
    if settings.generator == "edgeboxes" and settings.edge_model:
        remedy = "hypotheses.edge_model should be OpenCV's structured-edge model.yml.gz. Gradient edges need no file."
        return {EDGE_MODEL: _read(Path(settings.edge_model), _FOREST, remedy)}
    return {}


def _read(path: Path, words: Sequence[str], remedy: str) -> bytes:
    try:
        text = gzip.decompress(content := path.read_bytes())
    except (OSError, EOFError, zlib.error) as error:
        raise JobError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}. {remedy}") from None
    if not all(word.encode() in text for word in words):
        raise JobError(f"{path} holds something else than the model. {remedy}")
    return content
