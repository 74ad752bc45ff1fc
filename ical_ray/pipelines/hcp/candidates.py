"""What a search without a space file tries for HCP."""

from dataclasses import replace

from ical_ray.config.job import Job
from ical_ray.pipelines.candidates import Candidates, training_candidates
from ical_ray.pipelines.images.candidates import costly_backbones


def hcp_candidates(job: Job) -> Candidates:
    """Return the training's settings, and other backbones for a frozen one. The boxes stay as they are."""
    return replace(training_candidates(job), costly=costly_backbones(job) if job.model.freeze else [])
