import pytest
import torch
from torch.nn import functional as F

from ical_ray.training.augment import Augment
from ical_ray.training.schedules import SCHEDULES

IMAGE = torch.randint(1, 100, (32, 32, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


def augmented(steps, count=3000):
    torch.manual_seed(0)
    return Augment(steps, [1.0, 0.8, 0.6])(IMAGE.expand(count, -1, -1, -1))


def distinct(images):
    return {image.contiguous().numpy().tobytes() for image in images}


def test_crop_flip_gives_every_crop_of_the_padded_image_and_its_mirror_and_nothing_else():
    padded = F.pad(IMAGE, (0, 0, 4, 4, 4, 4))
    crops = [padded[top : top + 32, left : left + 32] for top in range(9) for left in range(9)]
    assert distinct(augmented("crop-flip")) == distinct(crops + [crop.flip(1) for crop in crops])


def test_flip_mirrors_half():
    images = augmented("flip")
    assert distinct(images) == distinct([IMAGE, IMAGE.flip(1)])
    assert (images == IMAGE).flatten(1).all(dim=1).float().mean().item() == pytest.approx(0.5, abs=0.03)


def test_erasing_fills_one_box_with_the_mean_colour_in_half_the_images():
    images = augmented("erase")
    box = (images != IMAGE).any(dim=3)
    assert (images[box] == torch.tensor([255, 204, 153])).all()
    assert torch.equal(box, box.any(dim=2)[:, :, None] & box.any(dim=1)[:, None, :])
    areas = box.flatten(1).float().mean(dim=1)
    assert (areas > 0).float().mean().item() == pytest.approx(0.5, abs=0.03)
    assert (areas[areas > 0].min().item(), areas.max().item()) == pytest.approx((0.02, 0.4), abs=0.025)


def test_schedules():
    assert [SCHEDULES["step"](done) for done in (0, 0.49, 0.5, 0.74, 0.75)] == pytest.approx([1, 1, 0.1, 0.1, 0.01])
    assert [SCHEDULES["one-cycle"](done) for done in (0, 0.25, 0.625, 1)] == pytest.approx([0.04, 1, 0.5, 0])
