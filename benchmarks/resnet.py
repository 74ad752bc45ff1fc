"""ResNet-20 on Fashion-MNIST, on the tuned path and as it is usually trained. Needs only torch and torchvision."""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, Dataset
from torchvision import datasets, transforms

from ical_ray.data.builtin.idx import read_idx
from ical_ray.environment import cache_dir
from ical_ray.losses.base import Setting
from ical_ray.losses.softmax import Softmax
from ical_ray.models.classifier import Classifier, Head
from ical_ray.models.pixels import Pixels
from ical_ray.models.resnets import PreActResNet
from ical_ray.training.augment import Augment
from ical_ray.training.group import Group
from ical_ray.training.learner import Learner, Objective
from ical_ray.training.loader import BatchLoader, logits_of
from ical_ray.training.optimizers import OptimizerConfig
from ical_ray.training.schedules import one_cycle

PIXELS = Pixels(28, 28, [0.286], [0.353])
RULE = OptimizerConfig("sgd", 0.1, weight_decay=5e-4, momentum=0.9)
BATCH, CLASSES = 128, 10
Rows = tuple[Tensor, Tensor]


def fashion_mnist(folder: Path | None) -> Rows:
    """The training file's images (N, 28, 28, 1) and labels."""
    folder = folder or Path(datasets.FashionMNIST(cache_dir() / "downloads/fashion-mnist", download=True).raw_folder)
    files = [next(folder.glob(f"train-{kind}-idx*"), None) for kind in ("images", "labels")]
    if None in files:
        raise SystemExit(f"{folder} lacks Fashion-MNIST's train-images-idx3-ubyte.gz or train-labels-idx1-ubyte.gz")
    images, labels = map(read_idx, files)
    return torch.tensor(images)[..., None], torch.tensor(labels).long()


def network() -> Classifier:
    torch.manual_seed(0)
    return Classifier(PreActResNet(PIXELS, depth=20), Head(64, CLASSES))


def tuned(rows: Rows, steps: int, group: Group, bfloat16: bool) -> tuple[Classifier, Iterator[object]]:
    """The model, and an iterator that takes one training step for each item."""
    model, loss = network(), Softmax(Setting(CLASSES, 64, steps))
    objective = Objective(model, loss, augment=Augment("crop-flip", PIXELS.mean), bfloat16=bfloat16)
    learner, loader = Learner(objective, RULE, group, schedule="one-cycle"), BatchLoader(*rows, BATCH, 0, group)
    batches = itertools.chain.from_iterable(map(loader.batches, itertools.count()))
    return model, (learner.step(batch, step / steps) for step, batch in enumerate(batches))


class _Pictures(Dataset):
    def __init__(self, rows: Rows) -> None:
        self.images, self.labels = rows[0][..., 0].numpy(), rows[1].tolist()
        augment = [transforms.RandomCrop(28, padding=4), transforms.RandomHorizontalFlip()]
        self.transform = transforms.Compose(
            [*augment, transforms.ToTensor(), transforms.Normalize(PIXELS.mean, PIXELS.std)]
        )

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, row: int) -> tuple[Tensor, int]:
        return self.transform(Image.fromarray(self.images[row])), self.labels[row]


def usual(rows: Rows, steps: int, device: torch.device) -> tuple[Classifier, Iterator[object]]:
    """PIL transforms, a DataLoader and float32, on the same network from the same weights."""
    model = network().to(device)
    layers = nn.Sequential(*model.backbone.layers[1:], model.head)  # the transforms have standardised the images
    optimizer = torch.optim.SGD(
        layers.parameters(), RULE.learning_rate, RULE.momentum, weight_decay=RULE.weight_decay, nesterov=True
    )
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: one_cycle(step / steps))
    # On a CPU, a loader process would take a core from training.
    helpers = {"num_workers": 4, "pin_memory": True, "persistent_workers": True} if device.type == "cuda" else {}
    loader = DataLoader(_Pictures(rows), BATCH, shuffle=True, **helpers)

    def train() -> Iterator[object]:
        for images, labels in itertools.chain.from_iterable(itertools.repeat(loader)):
            optimizer.zero_grad()
            F.cross_entropy(layers(images.to(device)), labels.to(device)).backward()
            optimizer.step()
            yield schedule.step()

    return model, train()


def advance(training: Iterator[object], steps: int, device: torch.device) -> Callable[[], None]:
    def call() -> None:
        for _ in itertools.islice(training, steps):
            pass
        if device.type == "cuda":
            torch.cuda.synchronize()

    return call


def accuracy(model: Classifier, rows: Rows, group: Group) -> float:
    return (logits_of(model, rows[0], CLASSES, group).argmax(dim=1) == rows[1]).float().mean().item()
