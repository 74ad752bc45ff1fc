"""A run's state as one safetensors file for each checkpoint."""

import json
import zlib
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor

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


class CheckpointWriter:
    """Writes checkpoints in another thread, so that the loop never waits for the storage.

    If the storage cannot keep up, a checkpoint that is still waiting gives way to the newer one. As a context manager,
    it ends its writes however the block ends, so that a restart finds the newest.
    """

    def __init__(self, folder: Location) -> None:
        self.folder = folder
        self._thread = ThreadPoolExecutor(1)
        self._waiting: deque[tuple[int, dict[str, Tensor]]] = deque(maxlen=1)
        self._writes: deque[Future[None]] = deque()

    def __enter__(self) -> "CheckpointWriter":
        return self

    def __exit__(self, *error: object) -> None:
        self._thread.shutdown()

    def save(self, learner: Learner, state: State) -> None:
        """Copy the state, to be written soon. Raises the error of an earlier write that has failed."""
        while self._writes and self._writes[0].done():
            self._writes.popleft().result()
        self._waiting.append((state.step, _tensors_of(learner, state)))
        self._writes.append(self._thread.submit(self._write_waiting))

    def wait(self) -> None:
        """Return once all is written, or raise the error of a write."""
        while self._writes:
            self._writes.popleft().result()

    def _write_waiting(self) -> None:
        """Write a checkpoint, and remove those that it makes too old to keep."""
        if not self._waiting:
            return
        step, tensors = self._waiting.pop()
        newest = _name(step)
        (self.folder / newest).write(safetensors.torch.save(tensors | {_CHECKSUM: _checksum(tensors)}))
        up_to_newest = [name for name in names_in(self.folder) if name <= newest]
        for name in up_to_newest[:-KEPT]:
            (self.folder / name).remove()


def _tensors_of(learner: Learner, state: State) -> dict[str, Tensor]:
    counters = {name: value for name, value in vars(state).items() if name not in ("best_weights", "snapshots")}
    parts = learner.tensors() | {
        "best": state.best_weights,
        "snapshots": state.snapshots,
        "state": {"json": torch.frombuffer(bytearray(json.dumps(counters).encode()), dtype=torch.uint8)},
    }
    return _copies({f"{part}/{name}": tensor for part, named in parts.items() for name, tensor in named.items()})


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
    counters = json.loads(parts["state"]["json"].numpy().tobytes())
    return State(**counters, best_weights=parts["best"], snapshots=parts["snapshots"])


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
