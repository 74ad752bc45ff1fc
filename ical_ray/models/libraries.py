"""Any classifier of timm or torchvision, without its last layer and with its own preprocessing.

Building one downloads nothing. `download_weights` does, once, for the caller to hand to every copy.
"""

import math
import re
from collections.abc import Sequence
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ical_ray.models.classifier import Backbone
from ical_ray.models.limits import require_positive
from ical_ray.models.linear import set_fast_linears
from ical_ray.models.pixels import Pixels, Standardise
from ical_ray.models.pooling import class_and_mean


class LibraryBackbone(Backbone):
    """Resizes images to `resize`, takes their central `crop`, and normalises them as the network was trained.

    Both sizes are the same, so that nothing is cut off, unless `Pixels.centre_crop` is set.
    """

    squashes = False  # whether the library's own transform squeezes an oblong image into the square

    def __init__(
        self,
        network: nn.Module,
        resize: int,
        crop: int,
        interpolation: str,
        mean: Sequence[float],
        std: Sequence[float],
    ) -> None:
        super().__init__()
        self.network = network
        self.resize = resize
        self.crop = crop
        self.scoring_rows = min(max(2**21 // crop**2, 1), self.scoring_rows)  # 41 at 224 pixels
        self.rows_for_a_thread = max(2**18 // crop**2, 1)  # 5
        self.interpolation = "bicubic" if interpolation == "bicubic" else "bilinear"
        self.standardise = Standardise(Pixels(crop, crop, mean, std))  # which also spreads grey over the channels
        with torch.no_grad():
            self.width = network.eval()(torch.zeros(1, len(mean), crop, crop)).shape[1]
        network.train()
        set_fast_linears(network, True)

    def set_fast_path(self, enabled: bool) -> None:
        super().set_fast_path(enabled)
        set_fast_linears(self.network, enabled)

    def forward(self, images: Tensor) -> Tensor:
        # Here rather than when the data is prepared, so that small images are stored small.
        if images.shape[1:3] != (self.resize, self.resize):
            planes = images.permute(0, 3, 1, 2).float()
            planes = F.interpolate(planes, (self.resize, self.resize), mode=self.interpolation, antialias=True)
            images = planes.clamp(0, 255).permute(0, 2, 3, 1)
        start = round((self.resize - self.crop) / 2)
        return self.unresized(images[:, start : start + self.crop, start : start + self.crop])

    def unresized(self, inputs: Tensor) -> Tensor:
        return self.network(self.standardise(inputs))

    @staticmethod
    def names() -> list[str]:
        raise NotImplementedError

    def download_weights(self) -> dict[str, Tensor]:
        """Download the pretrained weights, named as in this module's state."""
        pretrained = self._pretrained_network().state_dict()
        return {f"network.{name}": pretrained[name] for name in self.network.state_dict()}

    def _pretrained_network(self) -> nn.Module:
        raise NotImplementedError


class Timm(LibraryBackbone):
    network: Any

    def __init__(
        self,
        name: str,
        pixels: Pixels,
        *,
        pretrained: bool = True,
        size: int | None = None,
        pooling: Literal["own", "class-and-mean"] = "own",
    ) -> None:
        import timm

        require_positive(size=size)
        if size and not pixels.centre_crop:
            size = _in_whole_patches(size, name)
        # A network with a fixed input size, such as a ViT, is built for the size, and its weights are resampled.
        settings = {"num_classes": 0}
        if size and timm.get_pretrained_cfg(name).fixed_input_size:
            settings["img_size"] = size
        network = timm.create_model(name, pretrained=False, **settings)
        config = timm.data.resolve_model_data_config(network)
        crop = size or config["input_size"][-1]
        resize = max(int(crop / config["crop_pct"]), crop) if pixels.centre_crop else crop
        super().__init__(network, resize, crop, config["interpolation"], config["mean"], config["std"])
        self.name = name
        self.settings = settings
        self.squashes = config["crop_mode"] == "squash"
        self.pooling = pooling
        # Reading the tokens goes around a network's own attention pooling.
        self.may_skip_parameters = getattr(network, "attn_pool", None) is not None
        if pooling == "class-and-mean":
            if getattr(network, "cls_token", None) is None or not hasattr(network, "num_prefix_tokens"):
                raise ValueError("pooling=class-and-mean is for vision transformers with a class token")
            with torch.no_grad():
                self.width = self.eval().unresized(torch.zeros(1, crop, crop, 1)).shape[1]
            self.train()

    def unresized(self, inputs: Tensor) -> Tensor:
        if self.pooling == "own":
            return super().unresized(inputs)
        tokens = self._tokens(inputs)
        return class_and_mean(tokens[:, 0], tokens[:, self.network.num_prefix_tokens :])

    def patch_grid(self, images: Tensor) -> Tensor:
        """Return a vision transformer's patch tokens as a feature map (B, d, side, side). The images are square."""
        patches = self._tokens(images)[:, self.network.num_prefix_tokens :]
        side = math.isqrt(patches.shape[1])
        return patches.transpose(1, 2).unflatten(2, (side, side))

    def _tokens(self, images: Tensor) -> Tensor:
        """Return the last layer's tokens (B, T, d), normalised. Class and register tokens come before the patches."""
        tokens = self.network.forward_features(self.standardise(images))
        # A network that averages its tokens has its last normalisation after that.
        return getattr(self.network, "fc_norm", nn.Identity())(tokens)

    @staticmethod
    def names() -> list[str]:
        import timm

        return timm.list_models() + timm.list_pretrained()

    def _pretrained_network(self) -> nn.Module:
        import timm

        return timm.create_model(self.name, pretrained=True, **self.settings)


def _in_whole_patches(size: int, name: str) -> int:
    """Round a size down to a multiple of the patch in timm's name. A transformer ignores the pixels beyond that."""
    named = re.search(r"_patch(\d+)", name)
    patch = int(named[1]) if named else 1
    return size // patch * patch or size


class Torchvision(LibraryBackbone):
    def __init__(self, name: str, pixels: Pixels, *, pretrained: bool = True, size: int | None = None) -> None:
        from torchvision import models

        require_positive(size=size)
        settings: dict[str, Any] = {}
        if name in ("googlenet", "inception_v3"):  # their weights expect the second setting
            settings = {"aux_logits": False, "transform_input": pretrained, "init_weights": True}
        preset = models.get_model_weights(name).DEFAULT.transforms()
        crop = size or preset.crop_size[0]
        if name.startswith("vit_"):  # its position embeddings are for one size
            if pretrained and crop != preset.crop_size[0]:
                raise ValueError(f"its pretrained weights are for a size of {preset.crop_size[0]}")
            settings = {"image_size": crop}
        network = models.get_model(name, weights=None, **settings)
        # The last layer is linear, but in SqueezeNet a convolution.
        last = [path for path, layer in network.named_modules() if isinstance(layer, nn.Linear | nn.Conv2d)][-1]
        network.set_submodule(last, nn.Identity())
        resize = preset.resize_size[0] * crop // preset.crop_size[0] if pixels.centre_crop else crop
        super().__init__(network, resize, crop, preset.interpolation.value, preset.mean, preset.std)
        self.name = name

    @staticmethod
    def names() -> list[str]:
        from torchvision import models

        return models.list_models(models)

    def _pretrained_network(self) -> nn.Module:
        from torchvision import models

        return models.get_model(self.name, weights="DEFAULT", progress=False)
