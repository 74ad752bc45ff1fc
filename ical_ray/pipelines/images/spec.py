"""The stored configuration, the defaults and the checks of image models."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
from pydantic import TypeAdapter, ValidationError

from ical_ray.config.job import Job
from ical_ray.config.keys import Keys, complaint, shown
from ical_ray.data.image import images
from ical_ray.data.image.decoding import FIRST_DECODING, Decoding
from ical_ray.errors import JobError
from ical_ray.factories import is_own
from ical_ray.pipelines import recipes
from ical_ray.pipelines.candidates import Candidates
from ical_ray.pipelines.images.candidates import image_candidates
from ical_ray.pipelines.model_config import InputConfig, ModelConfig
from ical_ray.pipelines.spec import PipelineSpec, check_frozen, has_first_defaults, refuse_encoder_keys
from ical_ray.tasks.config import TaskName

if TYPE_CHECKING:
    from ical_ray.pipelines.images.pipeline import ImagePipeline

DEFAULT_MODEL = "timm:vit_small_patch14_dinov2.lvd142m"
DEFAULT_CONVOLUTIONAL = "timm:resnet18.a1_in1k"  # where a transformer does not suit, and in jobs of format 1
DEFAULT_FROM_SCRATCH = "resnet-20"
LIBRARY_PREFIXES = ("timm:", "torchvision:")

NESTEROV: Keys = {"optimizer": "sgd", "momentum": 0.9, "weight_decay": 5e-4}
FROM_SCRATCH: Keys = recipes.ONE_CYCLE | NESTEROV | {"epochs": 30, "batch_size": 128, "learning_rate": 0.2}
FINE_TUNING: Keys = recipes.ONE_CYCLE | recipes.ADAMW | {"epochs": 5, "batch_size": 32, "learning_rate": 5e-4}
# DINOv2 loses its features at the learning rate that suits a convolutional network.
FINE_TUNING_DINOV2: Keys = FINE_TUNING | {"learning_rate": 5e-3, "conv_rate_factor": 0.002}
# A backbone that is not listed gets one of those above.
RECIPES: dict[str, Keys] = {
    "small-cnn": recipes.ADAMW | {"epochs": 20, "batch_size": 64, "learning_rate": 3e-3},
    # Without BatchNorm, SGD diverges at the others' learning rate.
    "rcnn": recipes.ONE_CYCLE | recipes.ADAMW | {"epochs": 30, "batch_size": 128},
}
# A mirror image may be another class in users' data, so only these sets are augmented unasked.
AUGMENT = {"fashion-mnist": "flip", "cifar10": "crop-flip", "cifar100": "crop-flip"}


class ImageInputs(InputConfig):
    modality: Literal["image"] = "image"
    height: int
    width: int
    interpolation: str = "bilinear"
    squash: bool = False  # an oblong image into the shape; else it is cut to it
    centre_crop: bool = True  # by a library's network, as in a model.json without the key
    decoding: Decoding = FIRST_DECODING  # what a model.json without the key was trained with
    mean: list[float]
    std: list[float]

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, len(self.mean)

    def encode(self, sources: Sequence[Any]) -> np.ndarray:
        """Return the images' pixels, uint8 (N, height, width, channels)."""
        return images.decode(sources, self.shape, self.interpolation, self.squash, self.decoding)

    def preview(self, item: Any, side: int, file_format: str) -> bytes:
        return images.thumbnail(item, side, self.decoding, file_format)


class ImageConfig(ModelConfig):
    inputs: ImageInputs

    def pixels_of(self, source: Any) -> np.ndarray:
        """Return one image as the network takes it, uint8 (height, width, channels)."""
        return self.inputs.encode([source])[0]


class ImageSpec(PipelineSpec):
    modality = "image"
    tasks: ClassVar[tuple[TaskName, ...]] = ("single-label",)
    config_type: ClassVar[type[ImageConfig]] = ImageConfig

    def pipeline_type(self) -> "type[ImagePipeline]":
        from ical_ray.pipelines.images.pipeline import ImagePipeline

        return ImagePipeline

    def default_model(self, given: Keys) -> str:
        """The built-in sets get a network that needs no download."""
        if "data.name" not in given:
            return default_library_model(given)
        return "small-cnn" if given["data.name"] == "digits" else DEFAULT_FROM_SCRATCH

    def model_defaults(self, given: Keys, is_default_model: bool) -> Keys:
        """A pretrained network is frozen where it is the default, and fine-tuned where the job names it."""
        freeze = is_default_model and is_pretrained(given)
        return {"model.freeze": freeze} | pooling_defaults(given) | first_text_defaults(given)

    def training_defaults(self, given: Keys) -> Keys:
        augment = "none" if given["model.freeze"] else AUGMENT.get(given.get("data.name", ""), "none")
        return {"train.augment": augment} | recipes.train_keys(self.recipe(given), given, sgd=NESTEROV)

    def recipe(self, given: Keys) -> Keys:
        if given["model.freeze"]:
            return recipes.FROZEN
        if is_pretrained(given):
            return FINE_TUNING_DINOV2 if has_dinov2_defaults(given) else FINE_TUNING
        if is_own(given["model.name"]):
            return recipes.USERS_NETWORK
        return RECIPES.get(given["model.name"], FROM_SCRATCH)

    def candidates(self, job: Job) -> Candidates:
        return image_candidates(job)

    def check(self, job: Job) -> None:
        model = job.model
        if model.vectors is not None:
            raise JobError("model.vectors is for text, and this data holds images. Leave it out.")
        check_frozen(job, is_pretrained=model.name.startswith(LIBRARY_PREFIXES) and model.args["pretrained"])
        refuse_encoder_keys(job)


def default_library_model(given: Keys) -> str:
    """Return DINOv2, but not without its weights: an untrained transformer learns little from a small dataset."""
    if has_first_defaults(given) or not is_pretrained(given | {"model.name": DEFAULT_MODEL}):
        return DEFAULT_CONVOLUTIONAL
    return DEFAULT_MODEL


def has_dinov2_defaults(given: Keys) -> bool:
    """Whether the job's network is a DINOv2 of any size, which gets its own pooling, input size and fine-tuning."""
    name = given["model.name"]
    return name.startswith("timm:") and "_dinov2" in name and not has_first_defaults(given)


def pooling_defaults(given: Keys) -> Keys:
    return {"model.args.pooling": "class-and-mean"} if has_dinov2_defaults(given) else {}


def first_text_defaults(given: Keys) -> Keys:
    """Return the token limit that format 1 gave to images too. A stored study resumes only with the same defaults."""
    return {"data.max_tokens": 40} if has_first_defaults(given) else {}


def is_pretrained(given: Keys) -> bool:
    """Whether the job's network starts from published weights."""
    if not given["model.name"].startswith(LIBRARY_PREFIXES):
        return False
    # `model.args` get their types only once the job is whole, so this one may still be a text such as "false".
    pretrained = given.get("model.args.pretrained", True)
    if has_first_defaults(given):
        return bool(pretrained)
    try:
        return TypeAdapter(bool).validate_python(pretrained)
    except ValidationError as error:
        raise JobError(f"model.args.pretrained cannot be {shown(pretrained)}: it {complaint(error)}.") from None
