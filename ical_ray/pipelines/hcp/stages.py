"""Which of an image's boxes the model is shown in each stage of HCP, and where it gets them from.

A box is named by its place among the image's boxes. Places are the same for every image, or None for the chosen ones.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ical_ray.config.job import Job
from ical_ray.data.image.images import decode_whole
from ical_ray.pipelines.hcp.model import EMBEDDED_CROPS, Scenes
from ical_ray.pipelines.hcp.spec import HcpConfig, settings_of
from ical_ray.pipelines.shards import Shards
from ical_ray.pipelines.train_data import TrainData
from ical_ray.pipelines.views import StageViews, View, make_view

WHOLE_IMAGE = np.array([0])
# The data, some rows, and places among their boxes → the model's inputs.
_Fetch = Callable[[TrainData, np.ndarray, np.ndarray], Scenes | Tensor]


def training_stages(job: Job, data: TrainData) -> list[StageViews]:
    """Return image fine-tuning, hypothesis fine-tuning, or both."""
    training_places = None if "chosen" in data.arrays else scored_places(data)
    if job.model.freeze:
        # Every box's features are cached.
        whole_image = _cached_view(data, WHOLE_IMAGE)
        training = _cached_view(data, training_places)
        validation = scoring_view(job, data)
    elif "inputs" in data.arrays:
        # The chosen crops are cached. They validate too, since all crops would take far longer.
        whole_image = _cached_view(data, WHOLE_IMAGE)
        training = _cached_view(data, np.arange(1, data.arrays["inputs"].shape[1]))
        validation = training
    else:
        # The feature map changes at every step, so nothing is cached.
        whole_image = _image_view(data, WHOLE_IMAGE)
        training = _image_view(data, training_places)
        validation = scoring_view(job, data)

    settings = settings_of(job)
    stages = [
        StageViews("image", whole_image, whole_image),
        StageViews("hypothesis", training, validation, settings.rate_factor),
    ]
    return [stage for stage in stages if settings.stages in ("both", stage.name)]


def scoring_view(job: Job, data: TrainData) -> View:
    """Return the view on which the trained model is scored."""
    make = _cached_view if job.model.freeze else _image_view
    return make(data, scored_places(data))


def embedded_crops_view(job: Job, data: TrainData) -> View:
    """Return the scoring view without the crops that `HypothesisClassifier.image_features` ignores."""
    make = _cached_view if job.model.freeze else _image_view
    return make(data, scored_places(data)[:EMBEDDED_CROPS])


def scored_places(data: TrainData) -> np.ndarray:
    """Return every proposal's place, or the whole image's where there are no proposals."""
    boxes_per_image = data.arrays["boxes"].shape[1]
    return np.arange(1, boxes_per_image) if boxes_per_image > 1 else WHOLE_IMAGE


def pick(array: np.ndarray | Shards, rows: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Return, of each of these rows, the entries at its `places` (n, H)."""
    if not isinstance(array, Shards):
        return array[rows[:, None], places]
    picked = [
        pick(array[window], np.arange(len(window)), window_places)
        for window, window_places in zip(array.windows(rows), array.windows(places), strict=True)
    ]
    return np.concatenate(picked)


def _cached_view(data: TrainData, places: np.ndarray | None) -> View:
    """Return a view of the boxes' cached features or crops."""
    return _view(data, _fetch_cached, ["inputs"], places)


def _image_view(data: TrainData, places: np.ndarray | None) -> View:
    """Return a view of the decoded images with their boxes."""
    return _view(data, _fetch_scenes, ["images", "boxes"], places)


def _view(data: TrainData, fetch: _Fetch, names: list[str], places: np.ndarray | None) -> View:
    if places is None:
        names = [*names, "chosen"]
    return make_view(data, partial(_LazyRows, fetch, places), names)


def _fetch_cached(data: TrainData, rows: np.ndarray, places: np.ndarray) -> Tensor:
    return torch.from_numpy(pick(data.arrays["inputs"], rows, places))


def _fetch_scenes(data: TrainData, rows: np.ndarray, places: np.ndarray) -> Scenes:
    config = data.config
    assert isinstance(config, HcpConfig)
    images = []
    for row in rows.tolist():
        image, _ = decode_whole(data.arrays["images"][row].as_py(), config.hypotheses.max_side, config.inputs.decoding)
        images.append(torch.from_numpy(config.network_input(image)))
    return Scenes(images, torch.from_numpy(pick(data.arrays["boxes"], rows, places)))


@dataclass(frozen=True)
class _LazyRows:
    """Rows that are fetched a batch at a time, since all their hypotheses together would not fit on a device."""

    fetch: _Fetch
    places: np.ndarray | None
    data: TrainData
    rows: np.ndarray
    device: torch.device | str = "cpu"

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, batch: Tensor) -> Scenes | Tensor:
        rows = self.rows[batch.cpu().numpy()]
        places = self.data.arrays["chosen"][rows] if self.places is None else self.places
        return self.fetch(self.data, rows, places).to(self.device)

    def to(self, device: torch.device) -> "_LazyRows":
        return replace(self, device=device)
