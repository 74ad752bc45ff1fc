"""An exported image model's way from images to outputs."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ical_ray.data.image import images
from ical_ray.data.image.decoding import Decoding
from ical_ray.pipelines.runner import Arrays, Runner, row_of


class ImageRunner(Runner):
    def prepare(self, settings: Mapping[str, Any], folder: Path) -> None:
        self.settings = settings
        self.decoding = Decoding(**settings["decoding"])

    def pixels_of(self, source: Any) -> np.ndarray:
        """Return one image at the network's size, uint8 (1, height, width, channels)."""
        settings = self.settings
        return images.decode([source], settings["shape"], settings["interpolation"], settings["squash"], self.decoding)

    def __call__(self, inputs: Sequence[Any]) -> list[Arrays]:
        return [row_of(self.graph({"pixels": self.pixels_of(source)})) for source in inputs]
