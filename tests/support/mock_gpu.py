"""A torch device that computes on the CPU, and is as strict as a GPU about where tensors lie.

Mixing its tensors with the CPU's fails, and so does `.numpy()` on them. It cannot be uninstalled, so it is for a
process of its own.
"""

import math
from dataclasses import dataclass, field
from functools import partial

import torch
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _DummyBackendModule, _setup_privateuseone_for_python_backend

from ical_ray.models import encoders
from ical_ray.pipelines.features import FeatureExtractor
from ical_ray.training import devices

NAME = "mock"
aten = torch.ops.aten
TAKE_CPU_TENSORS = (aten.copy_, aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)
FACTORIES = (
    *("empty.memory_format", "empty_strided", "zeros", "ones", "full", "scalar_tensor", "eye", "linspace"),
    *("arange", "arange.start", "arange.start_step", "rand", "randn", "randint", "randint.low"),
)
_libraries = []


@dataclass
class Card:
    most_rows: float = math.inf  # that a convolution can take before the memory runs out
    takes_only_decoded: bool = False  # images, for their features
    convolutions: int = 0
    operations: int = 0
    blocks: list = field(default_factory=list)  # the columns of each whose features were computed


card = Card()


class OnDevice(torch.Tensor):
    @staticmethod
    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset(), "dtype": values.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, values.shape, device=f"{NAME}:0", **layout)
        tensor.on_cpu = values
        return tensor

    __torch_function__ = torch._C._disabled_torch_function_impl

    def tolist(self):
        return self.on_cpu.tolist()

    def __deepcopy__(self, memo):
        return self.detach().clone()

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return _run(operation, *args, **kwargs or {})


def _run(operation, *args, **kwargs):
    card.operations += 1
    if operation is aten.convolution.default:
        card.convolutions += 1
        if len(args[0]) > card.most_rows:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")
    tensors = [value for value in tree_leaves((args, kwargs)) if isinstance(value, torch.Tensor)]
    strays = [tensor for tensor in tensors if not isinstance(tensor, OnDevice) and tensor.ndim]
    is_indexing = operation.overloadpacket in TAKE_CPU_TENSORS and isinstance(args[0], OnDevice)
    if strays and not is_indexing and operation.overloadpacket is not aten.copy_:
        raise RuntimeError(f"Expected all tensors to be on the same device, in {operation}")

    given = {id(getattr(tensor, "on_cpu", tensor)): tensor for tensor in tensors}
    goes_to_cpu = kwargs.get("device") == torch.device("cpu")
    if kwargs.get("device"):
        kwargs["device"] = torch.device("cpu")
    args, kwargs = tree_map(lambda value: value.on_cpu if isinstance(value, OnDevice) else value, (args, kwargs))
    result = operation(*args, **kwargs)

    def wrap(value):
        if not isinstance(value, torch.Tensor) or goes_to_cpu:
            return value
        return given[id(value)] if id(value) in given and operation._schema.is_mutable else OnDevice(value)

    return tree_map(wrap, result)


def _copy_from(source, target, non_blocking=False):
    """`torch.tensor` fills a new tensor by this."""
    target.on_cpu.copy_(source)
    return target


class _Module(_DummyBackendModule):
    def get_amp_supported_dtype(self):
        return [torch.bfloat16]


def install():
    """Make it the GPU of this process."""
    _setup_privateuseone_for_python_backend(NAME, _Module())
    library = torch.library.Library("aten", "IMPL")
    for name in FACTORIES:
        packet, _, overload = name.partition(".")
        library.impl(name, partial(_run, getattr(getattr(aten, packet), overload or "default")), "PrivateUse1")
    library.impl("_copy_from", _copy_from, "PrivateUse1")
    _libraries.append(library)

    extract = FeatureExtractor.__call__

    def on_this_device(self, block, device):
        card.blocks.append(block.column_names)
        assert not card.takes_only_decoded or (device == "cuda" and "decoded" in block.column_names)
        return extract(self, block, NAME if device == "cuda" else device)

    FeatureExtractor.__call__ = on_this_device
    torch.cuda.device_count = lambda: 1
    devices.GPU = NAME
    encoders.TOKENS_IN_A_PASS[NAME] = encoders.TOKENS_IN_A_PASS["cuda"]
