"""A job's stages, and what the model is shown of a row in each: all of it, or for HCP some of its boxes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ical_ray.config.job import Job
from ical_ray.data.dataset import PRESENT
from ical_ray.data.image.images import decode_whole
from ical_ray.pipelines.hcp.model import Scenes
from ical_ray.pipelines.streamed import Held, Streamed, picked
from ical_ray.pipelines.train_data import TrainData
from ical_ray.training.group import Group
from ical_ray.training.loader import BatchLoader, Inputs, Stream
from ical_ray.training.loop import Stage
from ical_ray.training.streamed_loader import StreamedLoader

# Row numbers → the model's inputs.
View = Callable[[np.ndarray], Inputs]
# TrainData, some rows, and places among their boxes → likewise.
_Fetch = Callable[[TrainData, np.ndarray, np.ndarray], Scenes | Tensor]


@dataclass(frozen=True)
class StageViews:
    name: str | None
    training: View
    validation: View
    rate_factor: float = 1.0

    def stage(self, job: Job, examples: TrainData, group: Group) -> Stage:
        labels = examples.labels[rows := examples.split.train]
        targets = torch.from_numpy(labels if labels.ndim == 1 else labels == PRESENT)
        inputs: Any = self.training(rows)
        kind = StreamedLoader if isinstance(inputs, Stream) else BatchLoader
        loader = kind(inputs, targets, job.train.batch_size, job.train.seed, group)
        return Stage(loader, job.train.epochs, self.name, self.rate_factor)


def views_of(job: Job, examples: TrainData) -> tuple[list[StageViews], View]:
    """Those of each stage, and that on which the kept model is scored."""

    def view(held: Held, *parts: str) -> View:
        return partial(Streamed, examples, held, parts) if examples.streams else partial(held, examples)

    if not (settings := job.hypotheses):
        as_prepared = view(lambda held, rows: torch.from_numpy(held.inputs_of(rows)), "inputs")
        return [StageViews(None, as_prepared, as_prepared)], as_prepared

    def scenes(places: np.ndarray | None) -> View:
        gathered = partial(_gathered, partial(_scenes, settings.max_side), places)
        return view(gathered, "images", "boxes", *["chosen"] * (places is None))

    def cached(places: np.ndarray | None) -> View:
        return view(partial(_gathered, _cached, places), "inputs", *["chosen"] * (places is None))

    # The same places in every row, or None for each row's own.
    first, scored = np.array([0]), scored_places(examples)
    chosen = None if len(examples.chosen) else scored
    if job.model.freeze:  # every box's features are cached
        whole, training, scoring = cached(first), cached(chosen), cached(scored)
        validation = scoring
    elif len(examples.inputs):  # the chosen crops are, and serve between epochs too: all crops would take far longer
        whole, scoring = cached(first), scenes(scored)
        training = validation = cached(np.arange(1, examples.inputs.shape[1]))
    else:  # the feature map changes at every step
        whole, training, scoring = scenes(first), scenes(chosen), scenes(scored)
        validation = scoring
    stages = [StageViews("image", whole, whole), StageViews("hypothesis", training, validation, settings.rate_factor)]
    return [stage for stage in stages if settings.stages in ("both", stage.name)], scoring


def scored_places(examples: TrainData) -> np.ndarray:
    """Every proposal, or the whole image where there are to be none."""
    return np.arange(1, examples.boxes.shape[1]) if examples.boxes.shape[1] > 1 else np.array([0])


def _gathered(fetch: _Fetch, places: np.ndarray | None, examples: TrainData, rows: np.ndarray) -> "_Gathered":
    return _Gathered(lambda own: fetch(examples, own, examples.chosen[own] if places is None else places), rows)


def _cached(examples: TrainData, rows: np.ndarray, places: np.ndarray) -> Tensor:
    return torch.from_numpy(picked(examples.inputs, rows, places))


def _scenes(max_side: int, examples: TrainData, rows: np.ndarray, places: np.ndarray) -> Scenes:
    files, decoding = (examples.images[row].as_py() for row in rows.tolist()), examples.model_config.decoding
    images = [torch.from_numpy(decode_whole(file, max_side, decoding)[0]) for file in files]
    return Scenes(images, torch.from_numpy(picked(examples.boxes, rows, places)))


@dataclass(frozen=True)
class _Gathered:
    """Rows that are fetched a batch at a time, since all their hypotheses together would not fit on a device."""

    fetch: Callable[[np.ndarray], Scenes | Tensor]
    rows: np.ndarray
    device: torch.device | str = "cpu"

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, places: Tensor) -> Scenes | Tensor:
        return self.fetch(self.rows[places.cpu().numpy()]).to(self.device)

    def to(self, device: torch.device) -> "_Gathered":
        return replace(self, device=device)
