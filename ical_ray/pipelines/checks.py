"""What can be known about a job's model and loss before any data is prepared."""

from ical_ray.config.defaults import ON_FEATURES
from ical_ray.config.job import Hypotheses, Job
from ical_ray.errors import JobError, suggestion
from ical_ray.factories import factory_called, is_own
from ical_ray.losses.base import Loss
from ical_ray.losses.registry import loss_of, losses_for
from ical_ray.models.registry import factory_of, is_encoder, known_names
from ical_ray.pipelines.arguments import completed


def checked_job(job: Job, modality: str, multi_label: bool = False) -> Job:
    """The job with its `model.args` and `loss.args` complete."""
    model, loss = job.model, job.loss
    if model.name not in (known := known_names(model.name, modality)):
        others = "hf:NAME" if modality == "text" else "timm:NAME, torchvision:NAME"
        raise JobError(
            f"model.name: no {modality} model is called {model.name}. {suggestion(model.name, known)} "
            f"There are also {others} and py:MODULE:FACTORY."
        )
    check_loss_name(loss.name, multi_label, "loss.name")
    of_model = factory_called(model.name) if is_own(model.name) else factory_of(model.name, modality)
    of_loss = factory_called(loss.name) if is_own(loss.name) else loss_of(loss.name, multi_label)
    model = model.model_copy(update={"args": completed(of_model, model.args, "model.args")})
    loss = loss.model_copy(update={"args": completed(of_loss, loss.args, "loss.args")})
    job = job.model_copy(update={"model": model, "loss": loss})

    if job.hypotheses:
        _check_hypotheses(job, job.hypotheses)
    (_check_text if modality == "text" else _check_images)(job)
    if model.freeze:
        _check_frozen(job)
    if job.train.encoder_rate_factor and not is_encoder(model.name):
        raise JobError(f"train.encoder_rate_factor is for hf: encoders, not {model.name}. Leave it out.")
    if multi_label and loss.class_weights != "equal":
        raise JobError("loss.class_weights is for rows of one label. For rare labels, try loss.name=asymmetric.")
    return job


def _check_text(job: Job) -> None:
    model, train = job.model, job.train
    if model.name == "cnn-static" and model.vectors is None:
        raise JobError("cnn-static never trains its word vectors, so it needs pretrained ones. Set model.vectors.")
    if is_encoder(model.name) and model.vectors:
        raise JobError(f"{model.name} has vectors of its own. Leave model.vectors out, or set model.name=cnn-static.")
    if train.augment != "none" or train.compile or train.conv_rate_factor or train.fc_rate_factor:
        raise JobError(
            "train.augment, train.compile, train.conv_rate_factor and train.fc_rate_factor are for images. "
            "Leave them out."
        )
    if train.precision == "bfloat16" and not is_encoder(model.name):
        raise JobError("train.precision=bfloat16 is for images and hf: encoders. Leave it out.")


def _check_images(job: Job) -> None:
    if job.model.vectors is not None:
        raise JobError("model.vectors is for text, and this data holds images. Leave it out.")


def _check_frozen(job: Job) -> None:
    model, train = job.model, job.train
    if is_own(model.name) or not (model.args.get("pretrained") or is_encoder(model.name)):
        raise JobError("model.freeze needs a pretrained backbone of hf:, timm: or torchvision:.")
    if train.augment != "none" or train.compile or train.precision == "bfloat16":
        raise JobError(
            "model.freeze computes each row's features once, in float32, so train.augment, train.compile and "
            "train.precision have nothing to act on. Leave them out, or set model.freeze=false."
        )
    if job.loss.name in ON_FEATURES and not model.adapter:
        raise JobError(
            f"loss.name={job.loss.name} shapes the features, which model.freeze fixes. "
            "Set model.adapter=true or model.freeze=false."
        )


def check_loss_name(name: str, multi_label: bool, key: str) -> None:
    if name in (losses := losses_for(multi_label)) or is_own(name):
        return
    if name in losses_for(not multi_label):
        theirs, ours = ("rows of one label", "label sets")[:: 1 if multi_label else -1]
        raise JobError(f"{key}: {name} is for {theirs}, and this data has {ours}. Choose from: {', '.join(losses)}.")
    raise JobError(f"{key}: no loss is called {name}. {suggestion(name, losses)}")


def _check_hypotheses(job: Job, settings: Hypotheses) -> None:
    if job.train.augment != "none" or job.train.compile or job.model.adapter:
        raise JobError("HCP takes none of train.augment, train.compile and model.adapter. Leave them out.")
    if settings.mode == "whole" and settings.stages != "image":
        raise JobError("hypotheses.mode=whole has no hypotheses to fine-tune on. Leave hypotheses.stages out.")
    if settings.own_size and settings.mode != "whole":
        raise JobError(f"hypotheses.own_size is for hypotheses.mode=whole, not {settings.mode}. Leave it out.")
    if settings.mode == "crops" and settings.stages != "image" and not (settings.clusters or job.model.freeze):
        raise JobError("Fine-tuning on every crop would not fit in memory. Set hypotheses.clusters, as a rule to 10.")


def idle_keys(job: Job, loss: type[Loss]) -> set[str]:
    """Those that change nothing in this job. They are allowed, so that arms can share them."""
    idle = {f"train.{part}_rate_factor" for part in ("conv", "fc", "encoder")} if job.model.freeze else set()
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
