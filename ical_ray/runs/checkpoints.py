"""A run's state as one safetensors file for each checkpoint."""

import json
import zlib
from collections import defaultdict
from collections.abc import Callable, Mapping

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from ical_ray.io.paths import Location
from ical_ray.training.learner import Learner
from ical_ray.training.loop import State

KEPT = 2  # the one before the newest is there in case the newest is damaged
_CHECKSUM = "state/crc32"


def serialise(tensors: Mapping[str, Tensor]) -> bytes:
    return safetensors.torch.save(_copies(tensors))


def _copies(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """safetensors refuses two names for one memory, as tied weights have."""
    layout = torch.contiguous_format
    return {name: tensor.detach().to("cpu", memory_format=layout, copy=True) for name, tensor in tensors.items()}


def save(folder: Location, learner: Learner, state: State) -> None:
    """Write a checkpoint, and remove those that it makes too old to keep."""
    counters = {name: value for name, value in vars(state).items() if name != "best_weights"}
    parts = learner.tensors() | {
        "best": state.best_weights,
        "state": {"json": torch.frombuffer(bytearray(json.dumps(counters).encode()), dtype=torch.uint8)},
    }
    tensors = _copies({f"{part}/{name}": tensor for part, named in parts.items() for name, tensor in named.items()})
    newest = _name(state.step)
    (folder / newest).write(safetensors.torch.save(tensors | {_CHECKSUM: _checksum(tensors)}))
    up_to_newest = [name for name in names_in(folder) if name <= newest]
    for name in up_to_newest[:-KEPT]:
        (folder / name).remove()


def restore(folder: Location, learner: Learner, warn: Callable[[str], object]) -> State:
    """Load the newest checkpoint that is whole. Without one, the state is that of a new run.

    The main worker chooses it, since the ranks' views of a network folder may lag each other.
    """
    state = State()
    group = learner.group
    for name in reversed(names_in(folder) if group.is_main else []):
        try:
            state = _load(folder, name, learner)
            break
        except SafetensorError as error:
            warn(f"Skipping the damaged checkpoint {folder / name}: {error}")
    step = torch.tensor(state.step, device=group.device)
    group.broadcast(step)
    return state if step == state.step else _load(folder, _name(int(step)), learner)


def _load(folder: Location, name: str, learner: Learner) -> State:
    tensors = safetensors.torch.load((folder / name).read())
    checksum = tensors.pop(_CHECKSUM, None)
    if checksum is not None and checksum != _checksum(tensors):
        raise SafetensorError("its content does not match its checksum")
    parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for path, tensor in tensors.items():
        part, _, key = path.partition("/")
        parts[part][key] = tensor
    learner.restore(parts)
    return State(**json.loads(parts["state"]["json"].numpy().tobytes()), best_weights=parts["best"])


def _checksum(tensors: Mapping[str, Tensor]) -> Tensor:
    """A file that was cut short is refused by its header, but one whose end is still zeros is not."""
    checksum = 0
    for name in sorted(tensors):
        checksum = zlib.crc32(tensors[name].flatten().view(torch.uint8).numpy().data, checksum)
    return torch.tensor(checksum)


def _name(step: int) -> str:
    return f"step-{step:012d}.safetensors"


def names_in(folder: Location) -> list[str]:
    """Return the checkpoints' names, oldest first."""
    return [name for name in folder.names() if name.endswith(".safetensors")]
