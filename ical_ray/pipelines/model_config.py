"""All that is needed, beside its weights, to rebuild a model and loader it. It is stored as `model.json`."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import torch
from pydantic import BaseModel

from ical_ray.data.image import images
from ical_ray.data.image.decoding import FIRST_DECODING, Decoding
from ical_ray.data.text import subwords, tokens
from ical_ray.data.text.normalise import cleaned
from ical_ray.factories import make_importable
from ical_ray.metrics.average_precision import MapMethod
from ical_ray.models.classifier import CachedFeatures, Classifier, Head, HeadKind
from ical_ray.models.pixels import Pixels
from ical_ray.models.registry import factory_of
from ical_ray.models.reserved import FIRST_WORD
from ical_ray.models.words import Words
from ical_ray.pipelines.hcp import model as hcp
from ical_ray.training.seeds import derive

# Rows of the word table, and their vectors.
Pretrained = tuple[np.ndarray, np.ndarray]
# A pretrained backbone's state.
Weights = dict[str, np.ndarray]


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
        words = tokens.tokenize(map(cleaned, texts), self.tokenizer, self.max_tokens)
        return tokens.number(words, self.lexicon, self.max_tokens)

    def for_backbone(self, pretrained: Pretrained | None) -> Words:
        rows, vectors = map(torch.tensor, pretrained) if pretrained else (None, None)
        return Words(FIRST_WORD + len(self.vocabulary), self.vector_dim, rows, vectors, self.max_tokens)


class EncoderInputs(BaseModel):
    modality: Literal["text"] = "text"
    max_tokens: int
    config: dict[str, Any]  # the encoder's `config.json`
    tokenizer: str  # its `tokenizer.json`

    def encode(self, texts: Sequence[Any]) -> np.ndarray:
        return subwords.encode([cleaned(text) for text in texts], self.tokenizer, self.max_tokens)

    def for_backbone(self, pretrained: Pretrained | None) -> dict[str, Any]:
        return self.config


class ImageInputs(BaseModel):
    modality: Literal["image"] = "image"
    height: int
    width: int
    interpolation: str = "bilinear"
    squash: bool = False
    decoding: Decoding = FIRST_DECODING  # what a model.json without the key was trained with
    mean: list[float]
    std: list[float]

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, len(self.mean)

    def encode(self, sources: Sequence[Any]) -> np.ndarray:
        return images.decode(sources, self.shape, self.interpolation, self.squash, self.decoding)

    def for_backbone(self, pretrained: Pretrained | None) -> Pixels:
        return Pixels(self.height, self.width, self.mean, self.std)


Inputs = TextInputs | EncoderInputs | ImageInputs


class HypothesisInputs(BaseModel):
    generator: str
    files_fingerprint: str | None  # of the generator's model
    count: int  # 0 is the whole image alone
    max_side: int
    warps: bool  # each box to the size of the `ImageInputs`; else they are pooled from one feature map
    scale: float  # of the image, for that map
    normalise: bool
    pool: Literal["logits", "probabilities"]
    half_features: bool


class LabelSets(BaseModel):
    classes_compete: bool
    map_method: MapMethod
    thresholds: list[float] = []  # log-odds, once the model is trained


class Calibration(BaseModel):
    """Probabilities are made from `scale` · logits + `shift`."""

    scale: float = 1.0
    shift: float = 0.0

    def __call__(self, logits: np.ndarray) -> np.ndarray:
        return self.scale * logits.astype(np.float64) + self.shift


class ModelConfig(BaseModel):
    task: Literal["single-label", "multi-label"] = "single-label"  # for whoever reads model.json
    backbone: str
    args: dict[str, Any]
    head: HeadKind = "linear"
    head_scale: float = 30.0
    adapter: bool = False
    classes: list[str]
    calibration: Calibration = Calibration()
    code: dict[str, str] = {}  # a `py:` backbone's files
    inputs: Inputs
    label_sets: LabelSets | None = None
    hypotheses: HypothesisInputs | None = None

    @property
    def decoding(self) -> Decoding:
        """An image model's rule from files to 8-bit pixels."""
        assert isinstance(self.inputs, ImageInputs)
        return self.inputs.decoding

    def build(
        self,
        seed: int = 0,
        pretrained: Pretrained | None = None,
        weights: Weights | None = None,
        cached_width: int | None = None,
    ) -> Classifier:
        """A model with its starting weights. The caller's random generator is left as it was.

        With `cached_width`, its inputs are a frozen backbone's features, and that backbone is not built.
        """
        make_importable(self.code)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(derive(seed, "weights"))
            factory = factory_of(self.backbone, self.inputs.modality)
            backbone = (
                CachedFeatures(cached_width)
                if cached_width
                else factory(self.inputs.for_backbone(pretrained), **self.args)
            )
            head = Head(backbone.width, len(self.classes), self.head, self.head_scale)
            log_odds = bool(self.label_sets and self.label_sets.classes_compete)
            model = (
                hcp.HypothesisClassifier(backbone, head, own)
                if (own := self._hcp())
                else Classifier(backbone, head, self.adapter, log_odds)
            )
        if weights and not cached_width:
            backbone.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
        return model

    def _hcp(self) -> hcp.Settings | None:
        if not (self.hypotheses and self.label_sets and isinstance(self.inputs, ImageInputs)):
            return None
        return hcp.Settings(
            crop_size=self.inputs.height if self.hypotheses.warps else None,
            scale=self.hypotheses.scale,
            normalise=self.hypotheses.normalise,
            classes_compete=self.label_sets.classes_compete,
            pool_probabilities=self.label_sets.classes_compete and self.hypotheses.pool == "probabilities",
            pretrained=bool(self.args.get("pretrained")),
            half_features=self.hypotheses.half_features,
        )
