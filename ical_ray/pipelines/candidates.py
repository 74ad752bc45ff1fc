"""What a kind of model offers to a search that has no space file, and the parts that several kinds share."""

from dataclasses import dataclass, field

from ical_ray.config.job import Job
from ical_ray.config.keys import Keys
from ical_ray.config.space import Choice, Dimensions, Range

PASSES_IN_AN_EPOCH = 3.0  # of fine-tuning: the backward pass costs twice the forward one


@dataclass(frozen=True)
class Candidate:
    """Keys to try. Costs are in passes: one is what the job's own frozen backbone takes for all rows' features."""

    keys: Keys
    feature_passes: float = 0.0  # to compute its own features
    epoch_passes: float = 0.0  # for each epoch in which it trains a backbone that the job leaves frozen
    repository: str | None = None  # on the Hugging Face hub, if it needs other weights than the job

    @property
    def is_costly(self) -> bool:
        return bool(self.feature_passes or self.epoch_passes)


@dataclass(frozen=True)
class Candidates:
    """Each list has the likeliest gain first. The search adds the losses, and drops what changes a given key."""

    settings: list[Keys]  # that cost about as much as the job itself
    dimensions: Dimensions  # for the sampler, once all else has been tried
    costly: list[Candidate] = field(default_factory=list)


def training_candidates(job: Job) -> Candidates:
    """Return other learning rates and lengths of training, which suit any model."""
    learning_rate = job.train.learning_rate
    epochs = job.train.epochs
    return Candidates(
        settings=[
            {"train.learning_rate": _rounded(3 * learning_rate)},
            {"train.learning_rate": _rounded(learning_rate / 3)},
            {"train.epochs": 2 * epochs},
        ],
        dimensions={
            "train.learning_rate": Range(kind="log_uniform", low=learning_rate / 5, high=5 * learning_rate),
            "train.epochs": choice(epochs, max(epochs // 2, 1), 2 * epochs),
        },
    )


def head_candidates(job: Job) -> Candidates:
    """Return other heads for frozen features, and then the training's settings."""
    model = job.model
    heads: list[Keys] = [{"model.standardise": True}]
    if model.hidden:
        heads += [{"model.hidden": 2 * model.hidden}, {"model.hidden": 0}]
    else:
        heads += [{"model.hidden": 512, "model.dropout": 0.4}]
    heads += [{"model.dropout": 0.2}, {"model.dropout": 0.6}]
    # Choices and not ranges, since the trials of one head share what is learnt from the training rows.
    dimensions: Dimensions = {
        "model.standardise": choice(model.standardise, True),
        "model.hidden": choice(model.hidden, 0, 512, 1024),
        "model.dropout": choice(model.dropout, 0.2, 0.4, 0.6),
        "train.weight_decay": choice(job.train.weight_decay, 0.01, 0.3, 1.0),
    }
    training = training_candidates(job)
    return Candidates([*heads, *training.settings], dimensions | training.dimensions)


def with_fine_tuning(larger: list[Candidate]) -> list[Candidate]:
    """Return the larger frozen backbones, then the fine-tuning of the job's own, and last that of the largest."""
    candidates = [*larger, Candidate({"model.freeze": False}, epoch_passes=PASSES_IN_AN_EPOCH)]
    if larger:
        largest = larger[-1]
        keys = largest.keys | {"model.freeze": False}
        passes = PASSES_IN_AN_EPOCH * largest.feature_passes
        candidates.append(Candidate(keys, epoch_passes=passes, repository=largest.repository))
    return candidates


def choice(*values: object) -> Choice:
    """Return a dimension of these values, without repeats."""
    distinct = list(dict.fromkeys(values))
    return Choice(kind="choice", values=distinct, branches=[{} for _ in distinct])


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")
