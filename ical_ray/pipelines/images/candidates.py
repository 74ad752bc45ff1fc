"""What a search without a space file tries for an image network."""

from dataclasses import replace

from ical_ray.config.job import Job
from ical_ray.pipelines.candidates import (
    Candidate,
    Candidates,
    choice,
    head_candidates,
    training_candidates,
    with_fine_tuning,
)

# For each default, timm's larger networks of its kind, and how many times its cost their features have.
LARGER_NETWORKS = {
    "timm:vit_small_patch14_dinov2.lvd142m": {"vit_base_patch14_dinov2.lvd142m": 3.8},
    "timm:resnet18.a1_in1k": {"resnet50.a1_in1k": 2.5},
}
AUGMENTATIONS = ("crop-flip", "crop-flip-erase")


def image_candidates(job: Job) -> Candidates:
    """Return other heads and backbones for a frozen network, and augmentation for one that is trained."""
    if job.model.freeze:
        return replace(head_candidates(job), costly=costly_backbones(job))
    training = training_candidates(job)
    return Candidates(
        settings=[*training.settings, *({"train.augment": name} for name in AUGMENTATIONS)],
        dimensions=training.dimensions | {"train.augment": choice(job.train.augment, *AUGMENTATIONS)},
    )


def costly_backbones(job: Job) -> list[Candidate]:
    """Return the larger networks and the fine-tuning that may replace a frozen network."""
    larger = [
        # A network that a job names would be fine-tuned.
        Candidate({"model.name": f"timm:{name}", "model.freeze": True}, feature_passes=cost, repository=f"timm/{name}")
        for name, cost in LARGER_NETWORKS.get(job.model.name, {}).items()
    ]
    return with_fine_tuning(larger)
