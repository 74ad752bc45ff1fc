"""`model.name` → the backbone. A factory's keyword-only parameters are its `model.args`."""

from collections.abc import Callable
from functools import partial

from ical_ray.factories import is_own
from ical_ray.models.classifier import Backbone
from ical_ray.models.dcnn import DCNN
from ical_ray.models.densenet import DenseNet
from ical_ray.models.genpool import GenPool
from ical_ray.models.libraries import Timm, Torchvision
from ical_ray.models.lsoftmax_net import LSoftmaxNet
from ical_ray.models.lstm import LSTM, BiLSTM
from ical_ray.models.own import OwnBackbone
from ical_ray.models.rcnn import RCNN
from ical_ray.models.resnets import PreActResNet, ResNeXt, WideResNet
from ical_ray.models.small_cnn import SmallCNN
from ical_ray.models.text_cnn import StaticTextCNN, TextCNN

# A text backbone's first argument is `Words`, an image backbone's `Pixels`.
BACKBONES: dict[str, dict[str, Callable[..., Backbone]]] = {
    "text": {"cnn-rand": TextCNN, "cnn-static": StaticTextCNN, "dcnn": DCNN, "lstm": LSTM, "bilstm": BiLSTM},
    "image": {
        "small-cnn": SmallCNN,
        "resnet-20": partial(PreActResNet, depth=20),
        "resnet-110": PreActResNet,
        "resnet-164": partial(PreActResNet, depth=164, bottleneck=True),
        "densenet-bc-100-12": DenseNet,
        "resnext-29-8x64d": ResNeXt,
        "wrn-28-10": WideResNet,
        "lsoftmax-cifar10": LSoftmaxNet,
        "lsoftmax-cifar100": partial(LSoftmaxNet, widths=(96, 192, 384), hidden=512),
        "rcnn": RCNN,
        "genpool": GenPool,
    },
}
# For names of the form LIBRARY:NAME.
LIBRARIES: dict[str, dict[str, type[Timm] | type[Torchvision]]] = {
    "text": {},
    "image": {"timm": Timm, "torchvision": Torchvision},
}


def factory_of(name: str, modality: str) -> Callable[..., Backbone]:
    """Return what builds the backbone of this name."""
    if is_own(name):
        return partial(OwnBackbone, name)
    library, colon, model = name.partition(":")
    return partial(LIBRARIES[modality][library], model) if colon else BACKBONES[modality][name]


def known_names(like: str, modality: str) -> list[str]:
    """Return the models of the library that `like` names, or else the built-in ones. Some cannot be listed."""
    if is_own(like):
        return [like]
    library = like.partition(":")[0]
    if library in LIBRARIES[modality]:
        return [f"{library}:{name}" for name in LIBRARIES[modality][library].names()]
    return list(BACKBONES[modality])
