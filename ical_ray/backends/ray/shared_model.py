"""A finished model on Ray's workers. It travels through the object store, since they may not see its folder."""

import tempfile
from functools import lru_cache

import ray
import torch

from ical_ray.io.paths import locate
from ical_ray.runs.folder import Run
from ical_ray.runs.predictor import Predictor
from ical_ray.tasks.deciders import AcceptanceRule
from ical_ray.training.devices import device_for


@lru_cache(1)  # Ray reuses its processes from one window to the next, where actors would start anew
def load_predictor(
    files: ray.ObjectRef, rule: AcceptanceRule | None, use_gpu: bool, batch_size: int | None
) -> Predictor:
    """Return a worker's copy of the model, from its files in the object store."""
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory(prefix="ical-") as scratch:
        locate(scratch).write_all(ray.get(files))
        predictor = Predictor(Run(locate(scratch)), trust_code=True, rule=rule)
    predictor.run_on(device_for(use_gpu), batch_size)
    return predictor
