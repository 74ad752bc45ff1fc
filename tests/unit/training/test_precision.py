"""Which convolutions compute in bfloat16. The routing is checked anywhere; wrong gradients need native bfloat16."""

import copy

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

from ical_ray.models.classifier import CachedFeatures, Classifier, Head
from ical_ray.models.pixels import LayeredBackbone, Pixels, global_mean
from ical_ray.models.registry import factory_of
from ical_ray.pipelines.hcp.model import HypothesisClassifier, Scenes, Settings
from ical_ray.runs.learners import build_learner
from ical_ray.training.group import Group
from ical_ray.training.learner import Learner, Objective
from ical_ray.training.loader import Batch
from ical_ray.training.precision import SafeConvolutions
from tests.support.learners import CLASSES, SGD, SOFTMAX
from tests.support.samples import prepare_locally

PIXELS = Pixels(32, 32, [0.5] * 3, [0.25] * 3)
LABELS = torch.tensor([0, 1])


class Kernels(TorchDispatchMode):
    """Records what reaches the convolution kernels, below autocast: the narrower side of each map, and its type."""

    def __init__(self):
        super().__init__()
        self.forward, self.backward = [], []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func is torch.ops.aten.convolution.default:
            self.forward.append((min(args[0].shape[2:]), args[0].dtype))
        if func is torch.ops.aten.convolution_backward.default:
            self.backward.append((min(args[1].shape[2:]), args[1].dtype))
        return func(*args, **(kwargs or {}))

    def types(self, narrower_than=torch.inf):
        assert self.backward
        return {dtype for side, dtype in self.forward + self.backward if side < narrower_than}


def images(side):
    return torch.randint(256, (len(LABELS), side, side, 3), dtype=torch.uint8)


def learner_of(backbone, **settings):
    model = Classifier(backbone, Head(backbone.width, CLASSES))
    return Learner(Objective(model, SOFTMAX, bfloat16=True), SGD, Group(), **settings)


def kernels_of_a_step(learner, inputs):
    with Kernels() as kernels:
        learner.step(Batch(inputs, LABELS, len(LABELS)))
    return kernels


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=["planes", "channels last"])
@pytest.mark.parametrize(
    ("size", "settings", "expected"),
    [
        ((1, 1), {"kernel_size": 3, "stride": 2, "padding": 1}, torch.float32),
        ((16, 1), {"kernel_size": 3, "stride": 2, "padding": 1}, torch.float32),
        ((1, 16), {"kernel_size": 1, "stride": 2}, torch.float32),
        ((2, 2), {"kernel_size": 2}, torch.float32),
        ((9, 9), {"kernel_size": 9}, torch.float32),
        ((14, 4), {"kernel_size": 3, "stride": 3}, torch.float32),
        ((32, 32), {"kernel_size": 4, "stride": 4}, torch.float32),
        ((16, 16), {"kernel_size": 1, "stride": 2, "padding": 1}, torch.float32),
        ((5, 5), {"kernel_size": 3, "dilation": 3, "padding": "same"}, torch.float32),
        ((14, 14), {"kernel_size": 3, "stride": 2, "padding": 1}, torch.bfloat16),
        ((14, 14), {"kernel_size": 1, "stride": 2}, torch.bfloat16),
        ((7, 7), {"kernel_size": 7, "padding": "same", "groups": 16}, torch.bfloat16),
        ((7, 7), {"kernel_size": 3, "padding": "valid"}, torch.bfloat16),
    ],
    ids=str,
)
def test_each_shape_takes_its_precision_and_has_the_gradients_of_float32(size, settings, expected, layout):
    torch.manual_seed(0)
    layer = nn.Conv2d(16, 32, **settings).to(memory_format=layout)
    for _ in range(3):  # a faulty kernel is right in some runs
        maps = torch.randn(8, 16, *size).to(memory_format=layout).requires_grad_()
        exact = layer(maps)
        upstream = torch.randn_like(exact)
        wanted = exact, *torch.autograd.grad(exact, [maps, layer.weight], upstream)
        with Kernels() as kernels:
            with torch.autocast("cpu", torch.bfloat16), SafeConvolutions():
                output = layer(maps)
            found = output, *torch.autograd.grad(output, [maps, layer.weight], upstream)
        assert (kernels.types(), output.dtype) == ({expected}, torch.bfloat16)
        for ours, theirs in zip(found, wanted, strict=True):
            assert (ours - theirs).norm() < 0.03 * theirs.norm()


@pytest.mark.parametrize(
    ("convolve", "dimensions"), [(F.conv1d, 1), (F.conv2d, 2), (F.conv3d, 3), (F.conv_transpose2d, 2)]
)
def test_functions_are_guarded_as_modules_are(convolve, dimensions):
    maps = torch.randn(2, 4, *[2] * dimensions).bfloat16()
    weight = torch.randn(4, 4, *[2] * dimensions, requires_grad=True)
    with Kernels() as kernels, torch.autocast("cpu", torch.bfloat16), SafeConvolutions():
        convolve(input=maps, weight=weight, stride=[2]).sum().backward()
    assert kernels.types() == {torch.float32}


@pytest.mark.parametrize("side", [28, 32])
def test_resnet_20_stays_in_bfloat16(side):
    learner = learner_of(factory_of("resnet-20", "image")(PIXELS, depth=8))
    assert kernels_of_a_step(learner, images(side)).types() == {torch.bfloat16}


def test_resnet_18_stays_in_bfloat16_at_its_own_size():
    backbone = factory_of("torchvision:resnet18", "image")(PIXELS, pretrained=False)
    with Kernels() as kernels, torch.autocast("cpu", torch.bfloat16), SafeConvolutions():
        backbone(images(224)[:1])
    assert {dtype for _, dtype in kernels.forward} == {torch.bfloat16}


@pytest.mark.parametrize("name", ["timm:resnet10t", "timm:tf_mobilenetv3_small_minimal_100"])
def test_a_library_network_on_tiny_images_has_no_narrow_map_in_bfloat16(name):
    learner = learner_of(factory_of(name, "image")(PIXELS, pretrained=False, size=12))
    kernels = kernels_of_a_step(learner, images(12))
    assert (kernels.types(narrower_than=4), kernels.types()) == ({torch.float32}, {torch.float32, torch.bfloat16})
    assert all(weight.isfinite().all() for weight in learner.model.parameters())


def test_hcp_is_guarded_at_each_images_own_size():
    backbone = LayeredBackbone(PIXELS, [nn.Conv2d(3, 8, 3, stride=2, padding=1), global_mean()], 8)
    model = HypothesisClassifier(backbone, Head(8, CLASSES), Settings(crop_size=None))
    scenes = Scenes([images(16)[0], images(16)[0, :, :1]], torch.tensor([[[0.0, 0, 1, 1]]] * 2))
    kernels = kernels_of_a_step(Learner(Objective(model, SOFTMAX, bfloat16=True), SGD, Group()), scenes)
    assert dict(kernels.backward) == {16: torch.bfloat16, 1: torch.float32}


class Recomputed(nn.Conv2d):
    def forward(self, maps):
        return checkpoint(super().forward, maps, use_reentrant=self.reentrant)


@pytest.mark.parametrize("reentrant", [True, False])
def test_a_layer_that_is_run_again_in_the_backward_pass_is_guarded(reentrant):
    layer = Recomputed(8, 8, 3, stride=2, padding=1)
    layer.reentrant = reentrant
    learner = learner_of(LayeredBackbone(PIXELS, [nn.Conv2d(3, 8, 1), layer, global_mean()], 8))
    assert kernels_of_a_step(learner, images(1)).types() == {torch.float32}


def test_a_compiled_network_is_guarded_at_every_size():
    from functorch.compile import make_boxed_func
    from torch._dynamo.backends.common import aot_autograd

    torch.compiler.reset()  # it remembers the sizes that earlier tests gave this class
    compiled_types = []

    def compiler(graph, inputs):
        convolutions = graph.graph.find_nodes(op="call_function", target=torch.ops.aten.convolution.default)
        compiled_types.extend(node.meta["val"].dtype for node in convolutions)
        return make_boxed_func(graph.forward)

    backbone = LayeredBackbone(PIXELS, [nn.Conv2d(3, 8, 3, stride=2, padding=1), global_mean()], 8)
    torch.manual_seed(0)
    plain = learner_of(backbone)
    compiled = copy.deepcopy(plain)
    compiled.model.backbone.compile(backend=aot_autograd(fw_compiler=compiler), fullgraph=True)
    for side in 16, 12, 3:  # the second makes the sizes symbolic, and the third must not reuse that graph
        batch = Batch(images(side), LABELS, len(LABELS))
        torch.testing.assert_close(compiled.step(batch), plain.step(batch))
    assert compiled_types == [torch.bfloat16, torch.bfloat16, torch.float32]


SCRIPTED = """
import torch
from torch import nn

def net(pixels):
    return torch.jit.script(nn.Sequential(nn.Conv2d(pixels.channels, 4, 8), nn.Flatten()))
"""


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this torch has no TorchScript")
def test_torchscript_trains_in_float32_on_a_cpu(tmp_path, monkeypatch):
    (tmp_path / "scripted.py").write_text(SCRIPTED)
    monkeypatch.syspath_prepend(tmp_path)
    keys = {"data.name": "digits", "model.name": "py:scripted:net", "train.precision": "bfloat16"}
    resolved, data = prepare_locally(keys)
    assert not build_learner(resolved.job, data, Group()).objective.in_bfloat16


def test_steps_within_a_disabled_autocast_meet_the_updated_weights():
    """The local backend puts such a block around a whole run."""

    def losses():
        torch.manual_seed(0)
        model = Classifier(CachedFeatures(8), Head(8, 2))
        model.neck = nn.Linear(8, 8)
        learner = Learner(Objective(model, SOFTMAX, bfloat16=True), SGD, Group())
        batch = Batch(torch.randn(4, 8), torch.tensor([0, 1, 0, 1]), 4)
        return [learner.step(batch).item() for _ in range(4)]

    with torch.autocast("cpu", enabled=False):
        within = losses()
    assert within == losses()
