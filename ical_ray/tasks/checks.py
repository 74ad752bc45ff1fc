"""What can be known about a job's model and loss before any data is prepared."""

from ical_ray.config.job import Hypotheses, Job
from ical_ray.errors import JobError, suggestion
from ical_ray.losses.base import Loss
from ical_ray.losses.table import ON_FEATURES, losses_for
from ical_ray.models.table import factory_of, known_names
from ical_ray.tasks.arguments import completed


def checked_job(job: Job, modality: str, multi_label: bool = False) -> Job:
    """The job with its `model.args` and `loss.args` complete."""
    model, loss = job.model, job.loss
    if model.name not in (known := known_names(model.name, modality)):
        raise JobError(f"model.name: no {modality} model is called {model.name}. {suggestion(model.name, known)}")
    factory = loss_called(loss.name, multi_label, "loss.name")
    model = model.model_copy(update={"args": completed(factory_of(model.name, modality), model.args, "model.args")})
    loss = loss.model_copy(update={"args": completed(factory, loss.args, "loss.args")})

    if job.hypotheses:
        _check_hypotheses(job, job.hypotheses)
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
            "train.precision have nothing to act on. Leave them out, or set model.freeze=false."
        )
    if model.freeze and loss.name in ON_FEATURES:
        raise JobError(f"loss.name={loss.name} shapes the features, which model.freeze fixes. Set model.freeze=false.")
    if (job.train.conv_rate_factor or job.train.fc_rate_factor) and modality == "text":
        raise JobError("train.conv_rate_factor and train.fc_rate_factor are for images. Leave them out.")
    if multi_label and loss.class_weights != "equal":
        raise JobError("loss.class_weights is for rows of one label. For rare labels, try loss.name=asymmetric.")
    return job.model_copy(update={"model": model, "loss": loss})


def loss_called(name: str, multi_label: bool, key: str) -> type[Loss]:
    if name in (losses := losses_for(multi_label)):
        return losses[name]
    if name in losses_for(not multi_label):
        theirs, ours = ("rows of one label", "label sets")[:: 1 if multi_label else -1]
        raise JobError(f"{key}: {name} is for {theirs}, and this data has {ours}. Choose from: {', '.join(losses)}.")
    raise JobError(f"{key}: no loss is called {name}. {suggestion(name, losses)}")


def _check_hypotheses(job: Job, settings: Hypotheses) -> None:
    if job.train.augment != "none" or job.train.compile:
        raise JobError("HCP takes neither train.augment nor train.compile. Leave them out.")
    if settings.mode == "whole" and settings.stages != "image":
        raise JobError("hypotheses.mode=whole has no hypotheses to fine-tune on. Leave hypotheses.stages out.")
    if settings.own_size and settings.mode != "whole":
        raise JobError(f"hypotheses.own_size is for hypotheses.mode=whole, not {settings.mode}. Leave it out.")
    if settings.mode == "crops" and settings.stages != "image" and not (settings.clusters or job.model.freeze):
        raise JobError("Fine-tuning on every crop would not fit in memory. Set hypotheses.clusters, as a rule to 10.")


def idle_keys(job: Job, loss: type[Loss]) -> set[str]:
    """Those that change nothing in this job. They are allowed, so that arms can share them."""
    idle = {"train.conv_rate_factor", "train.fc_rate_factor"} if job.model.freeze else set()
    if settings := job.hypotheses:
        applies = {
            ("generator", "count", "model_dir", "edge_model"): settings.mode != "whole",
            ("clusters", "rate_factor"): settings.stages != "image",
            ("model_dir",): settings.generator == "bing",
            ("edge_model",): settings.generator == "edgeboxes",
            ("scale",): settings.mode == "shared" or settings.own_size,
            ("pool",): loss.classes_compete and settings.mode != "whole",
        }
        idle |= {f"hypotheses.{key}" for keys, does in applies.items() if not does for key in keys}
        idle |= {"model.args.size"} if applies["scale",] else set()
    return idle
