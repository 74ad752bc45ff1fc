"""What can be known about a job's model and loss before any data is prepared."""

from ical_ray.config.job import Job
from ical_ray.data.corpus import Corpus
from ical_ray.data.vectors import Vectors
from ical_ray.errors import JobError, suggestion
from ical_ray.losses.table import LOSSES
from ical_ray.models.table import BACKBONES
from ical_ray.tasks.arguments import completed
from ical_ray.tasks.blueprint import Blueprint, ImageInputs, TextInputs


def checked_job(job: Job, modality: str) -> Job:
    """The job with its `model.args` and `loss.args` complete."""
    model, loss, backbones = job.model, job.loss, BACKBONES[modality]
    if model.name not in backbones:
        raise JobError(f"model.name: no {modality} model is called {model.name}. {suggestion(model.name, backbones)}")
    if loss.name not in LOSSES:
        raise JobError(f"loss.name: no loss is called {loss.name}. {suggestion(loss.name, LOSSES)}")
    if model.name == "cnn-static" and model.vectors is None:
        raise JobError(
            "cnn-static never trains its word vectors, so it needs pretrained ones. Set model.vectors, or use cnn-rand."
        )
    if modality != "text" and model.vectors is not None:
        raise JobError("model.vectors is for text, and this data holds images. Leave it out.")
    return job.model_copy(
        update={
            "model": model.model_copy(update={"args": completed(backbones[model.name], model.args, "model.args")}),
            "loss": loss.model_copy(update={"args": completed(LOSSES[loss.name], loss.args, "loss.args")}),
        }
    )


def check_builds(job: Job, corpus: Corpus, vectors: Vectors | None) -> None:
    """Build the model over an empty vocabulary, so that settings which do not fit together are refused now."""
    inputs: TextInputs | ImageInputs
    if corpus.modality == "text":
        dim = vectors.matrix.shape[1] if vectors else None
        inputs = TextInputs(tokenizer=corpus.tokenizer, max_tokens=job.data.max_tokens, vector_dim=dim, vocabulary=[])
    else:
        height, width, channels = corpus.image_shape
        inputs = ImageInputs(height=height, width=width, mean=[0] * channels, std=[1] * channels)
    try:
        Blueprint(backbone=job.model.name, args=job.model.args, classes=corpus.classes, inputs=inputs).build()
    except (ValueError, RuntimeError) as error:
        raise JobError(f"model.args do not suit {job.model.name}: {error}.") from None
