"""What a search without a space file tries for a pretrained text encoder."""

from dataclasses import replace

from ical_ray.config.job import Job
from ical_ray.pipelines.candidates import Candidate, Candidates, head_candidates, training_candidates, with_fine_tuning

# For each default, the hub's larger encoders for the same languages, and how many times its cost their features have.
LARGER_ENCODERS = {
    "hf:sentence-transformers/all-MiniLM-L6-v2": {
        "sentence-transformers/all-MiniLM-L12-v2": 2.0,
        "sentence-transformers/all-mpnet-base-v2": 7.0,
    },
    "hf:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": {
        "sentence-transformers/paraphrase-multilingual-mpnet-base-v2": 3.5,
    },
}


def encoder_candidates(job: Job) -> Candidates:
    """Return other heads, larger encoders and fine-tuning. A job that is fine-tuned has only its training varied."""
    if not job.model.freeze:
        return training_candidates(job)
    larger = [
        Candidate({"model.name": f"hf:{name}"}, feature_passes=cost, repository=name)
        for name, cost in LARGER_ENCODERS.get(job.model.name, {}).items()
    ]
    return replace(head_candidates(job), costly=with_fine_tuning(larger))
