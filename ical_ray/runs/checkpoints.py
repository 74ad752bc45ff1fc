"""A run's state as one safetensors file for each checkpoint."""

import json
import logging
from collections import defaultdict
from collections.abc import Mapping

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from ical_ray.runs.storage import Folder
from ical_ray.training.learner import Learner
from ical_ray.training.loop import State

KEPT = 2  # the one before the newest is there in case the newest is damaged
log = logging.getLogger(__name__)


def serialise(tensors: Mapping[str, Tensor]) -> bytes:
    """Each tensor is copied, since safetensors refuses two names for one memory, as tied weights have."""
    layout = torch.contiguous_format
    return safetensors.torch.save(
        {name: tensor.detach().to("cpu", memory_format=layout, copy=True) for name, tensor in tensors.items()}
    )


def save(folder: Folder, learner: Learner, state: State) -> None:
    counters = {name: value for name, value in vars(state).items() if name != "best_weights"}
    parts = learner.tensors() | {
        "best": state.best_weights,
        "state": {"json": torch.frombuffer(bytearray(json.dumps(counters).encode()), dtype=torch.uint8)},
    }
    tensors = {f"{part}/{name}": tensor for part, named in parts.items() for name, tensor in named.items()}
    newest = f"step-{state.step:012d}.safetensors"
    folder.write(newest, serialise(tensors))
    for name in [name for name in _names(folder) if name <= newest][:-KEPT]:
        folder.remove(name)


def restore(folder: Folder, learner: Learner) -> State:
    """Load the newest checkpoint that is whole. Without one, the state is that of a new run."""
    for name in reversed(_names(folder)):
        try:
            tensors = safetensors.torch.load(folder.read(name))
        except SafetensorError as error:
            log.warning("Passing over the damaged checkpoint %s: %s", name, error)
            continue
        parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for path, tensor in tensors.items():
            part, _, key = path.partition("/")
            parts[part][key] = tensor
        learner.restore(parts)
        return State(**json.loads(parts["state"]["json"].numpy().tobytes()), best_weights=parts["best"])
    return State()


def _names(folder: Folder) -> list[str]:
    return [name for name in folder.names() if name.endswith(".safetensors")]
