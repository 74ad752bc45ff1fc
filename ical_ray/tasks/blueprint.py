"""All that is needed, beside its weights, to rebuild a model and feed it. It is stored as `model.json`."""

from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
import pyarrow as pa
import torch
from pydantic import BaseModel, Field

from ical_ray.data import images, tokens
from ical_ray.errors import JobError
from ical_ray.models.classifier import Classifier
from ical_ray.models.pixels import Pixels
from ical_ray.models.reserved import FIRST_WORD
from ical_ray.models.table import BACKBONES
from ical_ray.models.words import Words
from ical_ray.training.seeds import derive

# Rows of the word table, and their vectors.
Pretrained = tuple[np.ndarray, np.ndarray]


class TextInputs(BaseModel):
    modality: Literal["text"] = "text"
    tokenizer: str
    max_tokens: int
    vector_dim: int | None
    vocabulary: list[str]

    @cached_property
    def lexicon(self) -> pa.Array:
        return pa.array(self.vocabulary, pa.string())

    def encode(self, texts: Sequence[Any]) -> np.ndarray:
        for text in texts:
            if not isinstance(text, str):
                raise JobError(f"This model reads texts, and was given {text!r:.60} ({type(text).__name__}).")
        return tokens.number(tokens.tokenize(texts, self.tokenizer, self.max_tokens), self.lexicon, self.max_tokens)

    def for_backbone(self, pretrained: Pretrained | None) -> Words:
        return Words(FIRST_WORD + len(self.vocabulary), self.vector_dim, *map(torch.tensor, pretrained or ()))


class ImageInputs(BaseModel):
    modality: Literal["image"] = "image"
    height: int
    width: int
    mean: list[float]
    std: list[float]

    def encode(self, sources: Sequence[Any]) -> np.ndarray:
        return images.decode(sources, (self.height, self.width, len(self.mean)))

    def for_backbone(self, pretrained: Pretrained | None) -> Pixels:
        return Pixels(self.height, self.width, self.mean, self.std)


class Blueprint(BaseModel):
    task: Literal["single-label"] = "single-label"
    backbone: str
    args: dict[str, Any]
    classes: list[str]
    inputs: Annotated[TextInputs | ImageInputs, Field(discriminator="modality")]

    def build(self, seed: int = 0, pretrained: Pretrained | None = None) -> Classifier:
        """A model with its starting weights. The caller's random generator is left as it was."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(derive(seed, "weights"))
            factory = BACKBONES[self.inputs.modality][self.backbone]
            return Classifier(factory(self.inputs.for_backbone(pretrained), **self.args), len(self.classes))
