import pytest
import torch

from ical_ray.losses.registry import LOSSES
from ical_ray.models.classifier import Head
from ical_ray.pipelines.hcp.model import HypothesisClassifier, Scenes, Settings
from ical_ray.training.group import Group
from ical_ray.training.loader import BatchLoader, logits_of
from ical_ray.training.optimizers import OptimizerConfig
from ical_ray.training.optimizers.rowwise import RowwiseOptimizer
from tests.support import learners

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.mark.parametrize("name", learners.TEXT_BACKBONES)
def test_text_backbone_trains_on_cuda_as_on_the_cpu(name):
    gpu = Group(device=torch.device("cuda", 0))
    on_cpu, on_gpu = learners.learner(name), learners.learner(name, group=gpu)
    learners.take_steps(on_cpu.step, range(10))
    learners.take_steps(on_gpu.step, range(10), gpu)

    assert not any(isinstance(part, RowwiseOptimizer) for part in on_gpu.optimizers.parts)
    tokens, _ = learners.texts(21)
    trained = logits_of(on_gpu.model, tokens, learners.CLASSES, gpu)
    torch.testing.assert_close(trained, logits_of(on_cpu.model, tokens, learners.CLASSES, Group()))
    assert not torch.allclose(trained, logits_of(learners.classifier(name), tokens, learners.CLASSES, Group()))


@pytest.mark.parametrize("loss", [name for name in LOSSES["single-label"] if name not in ("contrastive", "triplet")])
def test_an_image_step_learns_in_bfloat16_and_never_waits_for_the_gpu(loss):
    gpu = Group(device=torch.device("cuda", 0))
    learner = learners.image_learner(
        "resnet-20", loss, OptimizerConfig("adamw", 0.01), gpu, "crop-flip-erase", bfloat16=True
    )
    (batch,) = BatchLoader(*learners.images(64), 64, 0, gpu).batches(1)
    first = learner.step(batch)
    torch.cuda.set_sync_debug_mode("error")
    try:
        losses = [learner.step(batch) for _ in range(40)]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert losses[-1] < first
    assert learner.model.head.weight.dtype == torch.float32


@pytest.mark.parametrize("crop_size", [None, 32])
@torch.no_grad()
def test_hcp_scores_on_cuda_as_on_the_cpu(crop_size):
    backbone = learners.image_learner("resnet-20", "softmax").model.backbone.float()
    model = HypothesisClassifier(backbone, Head(backbone.width, 3), Settings(crop_size, scale=1.3)).eval()
    corners = torch.rand(1, 50, 2) / 2
    scenes = Scenes([torch.randint(256, (70, 90, 3), dtype=torch.uint8)], torch.cat([corners, corners + 0.4], dim=2))
    expected = model(scenes)
    torch.testing.assert_close(model.cuda()(scenes.to("cuda")).cpu(), expected, atol=1e-2, rtol=0)
