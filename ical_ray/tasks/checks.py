"""What can be known about a job's model and loss before any data is prepared."""

from ical_ray.config.job import Job
from ical_ray.errors import JobError, suggestion
from ical_ray.losses.table import LOSSES, ON_FEATURES
from ical_ray.models.table import factory_of, known_names
from ical_ray.tasks.arguments import completed


def checked_job(job: Job, modality: str) -> Job:
    """The job with its `model.args` and `loss.args` complete."""
    model, loss = job.model, job.loss
    if model.name not in (known := known_names(model.name, modality)):
        raise JobError(f"model.name: no {modality} model is called {model.name}. {suggestion(model.name, known)}")
    if loss.name not in LOSSES:
        raise JobError(f"loss.name: no loss is called {loss.name}. {suggestion(loss.name, LOSSES)}")
    model = model.model_copy(update={"args": completed(factory_of(model.name, modality), model.args, "model.args")})
    loss = loss.model_copy(update={"args": completed(LOSSES[loss.name], loss.args, "loss.args")})

    if model.name == "cnn-static" and model.vectors is None:
        raise JobError("cnn-static never trains its word vectors, so it needs pretrained ones. Set model.vectors.")
    if modality != "text" and model.vectors is not None:
        raise JobError("model.vectors is for text, and this data holds images. Leave it out.")
    if modality == "text" and (job.train.augment != "none" or job.train.compile or job.train.precision == "bfloat16"):
        raise JobError("train.augment, train.compile and train.precision=bfloat16 are for images. Leave them out.")
    if model.freeze and not model.args.get("pretrained"):
        raise JobError("model.freeze needs a pretrained backbone, such as model.name=timm:resnet18.a1_in1k.")
    if model.freeze and (job.train.augment != "none" or job.train.compile or job.train.precision == "bfloat16"):
        raise JobError(
            "model.freeze computes each image's features once, in float32, so train.augment, train.compile and "
            "train.precision have nothing to act on. Leave them out."
        )
    if model.freeze and loss.name in ON_FEATURES:
        raise JobError(f"loss.name={loss.name} shapes the features, which model.freeze fixes. Set model.freeze=false.")
    return job.model_copy(update={"model": model, "loss": loss})
