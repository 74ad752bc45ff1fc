"""HCP's stored configuration, defaults and checks."""

from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
from pydantic import BaseModel

from ical_ray.config.job import Hypotheses, Job
from ical_ray.config.keys import Keys
from ical_ray.data.image.images import decode_whole
from ical_ray.errors import JobError
from ical_ray.pipelines import recipes
from ical_ray.pipelines.candidates import Candidates
from ical_ray.pipelines.hcp.candidates import hcp_candidates
from ical_ray.pipelines.hcp.proposals.grid import grid_boxes
from ical_ray.pipelines.images.spec import (
    DEFAULT_CONVOLUTIONAL,
    ImageConfig,
    ImageSpec,
    default_library_model,
    first_text_defaults,
    is_pretrained,
    pooling_defaults,
)
from ical_ray.pipelines.spec import NECK_KEYS

if TYPE_CHECKING:
    from ical_ray.pipelines.hcp.pipeline import HcpPipeline

# The families whose last layer keeps a token for each patch.
TRANSFORMERS = ("timm:vit_", "timm:deit", "timm:beit", "timm:eva", "timm:flexivit")
GRID_BOXES = 91  # up to 6 × 6
PROPOSED_BOXES = 500

_ADAMW: Keys = recipes.ADAMW | {"schedule": "one-cycle"}
FROZEN: Keys = _ADAMW | {"epochs": 15, "batch_size": 16, "learning_rate": 2e-3}
FROZEN_ON_WHOLE_IMAGES: Keys = _ADAMW | {"epochs": 30, "batch_size": 16, "learning_rate": 5e-3}
FROM_SCRATCH: Keys = _ADAMW | {"epochs": 15, "batch_size": 8, "learning_rate": 1e-3, "precision": "auto"}
FINE_TUNING: Keys = {
    **_ADAMW,
    "epochs": 5,
    "batch_size": 8,
    "learning_rate": 3e-3,
    "precision": "auto",
    "conv_rate_factor": 0.01,
    "fc_rate_factor": 0.02,
}


class HypothesisConfig(BaseModel):
    generator: str
    files_fingerprint: str | None  # of the generator's model
    count: int  # 0 is the whole image alone
    max_side: int
    warps: bool  # each box to the size of the `ImageInputs`; else they are pooled from one feature map
    patch_grid: bool = False  # that map is a transformer's, of the image at the size of the `ImageInputs`
    scale: float  # of the image, for a convolutional network's map
    normalise: bool
    pool: Literal["logits", "probabilities"]
    half_features: bool


class HcpConfig(ImageConfig):
    hypotheses: HypothesisConfig

    def pixels_of(self, source: Any) -> np.ndarray:
        image, _ = decode_whole(source, self.hypotheses.max_side, self.inputs.decoding)
        return self.network_input(image)

    def network_input(self, image: np.ndarray) -> np.ndarray:
        """Return a decoded image as the network takes it: squeezed into a square for a patch grid, else as it is."""
        return self.inputs.encode([image])[0] if self.hypotheses.patch_grid else image


class HcpSpec(ImageSpec):
    tasks = ("multi-label",)
    config_type = HcpConfig
    sections: ClassVar = {"hypotheses": "multi-label images, as in a VOC-style folder"}

    def pipeline_type(self) -> "type[HcpPipeline]":
        from ical_ray.pipelines.hcp.pipeline import HcpPipeline

        return HcpPipeline

    def default_model(self, given: Keys) -> str:
        """A transformer takes images of one size only, and is too slow for hundreds of crops of each."""
        if given.get("hypotheses.mode") == "crops" or given.get("hypotheses.own_size"):
            return DEFAULT_CONVOLUTIONAL
        return default_library_model(given)

    def model_defaults(self, given: Keys, is_default_model: bool) -> Keys:
        mode = given.get("hypotheses.mode", "shared")
        freeze = given.get("model.freeze", mode != "crops" and is_pretrained(given))
        on_patches = pools_patches(given["model.name"], mode)
        takes_grid = on_patches and "hypotheses.edge_model" not in given
        generator = given.get("hypotheses.generator", "grid" if takes_grid else "edgeboxes")
        return {
            **({} if on_patches else pooling_defaults(given)),
            **first_text_defaults(given),
            "model.freeze": freeze,
            "hypotheses.generator": generator,
            "hypotheses.count": GRID_BOXES if generator == "grid" else PROPOSED_BOXES,
            "hypotheses.clusters": 10 if mode == "crops" else 0,
            "hypotheses.stages": "image" if mode == "whole" else "both",
            "hypotheses.rate_factor": 1.0 if freeze else 0.1,
            "hypotheses.scale": 1.3 if freeze and mode == "shared" and not on_patches else 1.0,
        }

    def recipe(self, given: Keys) -> Keys:
        if given["model.freeze"]:
            return FROZEN_ON_WHOLE_IMAGES if given.get("hypotheses.mode") == "whole" else FROZEN
        return FINE_TUNING if is_pretrained(given) else FROM_SCRATCH

    def check(self, job: Job) -> None:
        settings = settings_of(job)
        if job.train.augment != "none" or job.train.compile or job.model.adapter:
            raise JobError("HCP takes none of train.augment, train.compile and model.adapter. Leave them out.")
        for key in NECK_KEYS:
            if getattr(job.model, key):
                raise JobError(f"HCP has a linear head under hypotheses.normalise, and no model.{key}. Leave it out.")
        if settings.mode == "whole" and settings.stages != "image":
            raise JobError("hypotheses.mode=whole has no hypotheses to fine-tune on. Leave hypotheses.stages out.")
        if settings.own_size and settings.mode != "whole":
            raise JobError(f"hypotheses.own_size is for hypotheses.mode=whole, not {settings.mode}. Leave it out.")
        if pools_patches(job.model.name, settings.mode) and job.model.args["pooling"] != "own":
            raise JobError("hypotheses.mode=shared takes the mean of each box's patches. Leave model.args.pooling out.")
        fine_tunes_on_crops = settings.mode == "crops" and settings.stages != "image" and not job.model.freeze
        if fine_tunes_on_crops and not settings.clusters:
            raise JobError(
                "Fine-tuning on every crop would not fit in memory. Set hypotheses.clusters, as a rule to 10."
            )
        super().check(job)

    def idle_keys(self, job: Job, classes_compete: bool) -> set[str]:
        settings = settings_of(job)
        has_boxes = settings.mode != "whole"
        trains_on_boxes = settings.stages != "image"
        on_patches = pools_patches(job.model.name, settings.mode)
        keeps_its_size = (settings.mode == "shared" and not on_patches) or settings.own_size
        applies = {
            "hypotheses.generator": has_boxes,
            "hypotheses.count": has_boxes,
            "hypotheses.model_dir": has_boxes and settings.generator == "bing",
            "hypotheses.edge_model": has_boxes and settings.generator == "edgeboxes",
            "hypotheses.pool": has_boxes and classes_compete,
            "hypotheses.clusters": trains_on_boxes,
            "hypotheses.rate_factor": trains_on_boxes,
            "hypotheses.scale": keeps_its_size,
            "model.args.size": not keeps_its_size,
            "model.centre_crop": False,
        }
        return super().idle_keys(job, classes_compete) | {key for key in applies if not applies[key]}

    def candidates(self, job: Job) -> Candidates:
        return hcp_candidates(job)

    def describe(self, keys: Keys) -> str:
        if keys["hypotheses.mode"] == "whole":
            shape = "in its own shape" if keys["hypotheses.own_size"] else "warped to a square"
            return f"HCP on the whole image, {shape}"
        edges = "structured" if keys.get("hypotheses.edge_model") else "gradient"
        sources = {
            "edgeboxes": f"EdgeBoxes on {edges} edges",
            "bing": "BING",
            "grid": "a fixed grid",
            "gaussian": "a Gaussian",
            "uniform": "a uniform draw",
        }
        how = "each cropped" if keys["hypotheses.mode"] == "crops" else "pooled from one feature map"
        generator = keys["hypotheses.generator"]
        return f"HCP on {box_count(generator, keys['hypotheses.count'])} boxes from {sources[generator]}, {how}"


def pools_patches(model: str, mode: str) -> bool:
    """Whether the boxes are pooled from a vision transformer's patch grid."""
    return mode == "shared" and model.startswith(TRANSFORMERS)


def box_count(generator: str, count: int) -> int:
    """Return the number of an image's boxes. A part of a grid would leave out a part of the image."""
    return len(grid_boxes(count)) if generator == "grid" else count


def settings_of(job: Job) -> Hypotheses:
    """Return the job's `hypotheses.*`, which every HCP job has."""
    assert job.hypotheses
    return job.hypotheses
