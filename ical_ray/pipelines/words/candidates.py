"""What a search without a space file tries for a word model."""

from ical_ray.config.job import Job
from ical_ray.factories import is_own
from ical_ray.pipelines.candidates import Candidates, choice, training_candidates

DROPOUTS = (0.7, 0.3)


def word_candidates(job: Job) -> Candidates:
    """Return the dropout of a built-in network, and the training's settings."""
    training = training_candidates(job)
    dropout = job.model.args.get("dropout")
    if dropout is None or is_own(job.model.name):
        return training
    return Candidates(
        settings=[*({"model.args.dropout": value} for value in DROPOUTS), *training.settings],
        dimensions={"model.args.dropout": choice(dropout, *DROPOUTS), **training.dimensions},
    )
